"""`list`, `describe`, `wait`, `status` and the metrics."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from slurm_tpu.reconciler import metrics
from tests.support.admin import Admin
from tests.support.monitoring import samples
from tests.support.world import A, B, C

HOSTILE = "bad\x1b[2J\nFORGED \u202e$(id) [red]"


@pytest.fixture
def world(world_of):
    return world_of(slices=2)


@pytest.fixture
def admin(world, monkeypatch):
    return Admin(world, monkeypatch)


def is_only_text(output):
    return all(line.isprintable() and not line.startswith("FORGED") for line in output.split("\n"))


def test_list_shows_whose_each_tpu_is_in_both_apis(world_with, monkeypatch):
    world = world_with({"a": {"wait_for_capacity": "1h"}, "b": {"api": "compute", "zones": [B]}})
    admin = Admin(world, monkeypatch)
    world.google.stockout(A)
    world.slurm.submit("a")
    world.running_job("b")
    world.google.plant(A, "alone", {})
    world.google.plant(A, "lab-a-7", world.labels("a-7", controller="clone"), api="compute")
    world.google.plant(B, "lab-2-a-0", world.labels("a-0", cluster="lab-2"))
    world.google.plant(C, "far", {})

    rows = [(it["name"], it["api"], it["phase"], it["owner"]) for it in admin("list", "--json")["tpus"]]
    assert rows == [
        ("lab-a-0", "tpu", "queued", "this cluster"),
        ("lab-b-0", "compute", "ready", "this cluster"),
        ("alone", "tpu", "ready", "someone else"),
        ("lab-2-a-0", "tpu", "ready", "cluster lab-2"),
        ("lab-a-7", "compute", "ready", "another controller"),
    ]
    assert [line.split()[0] for line in admin("list", "--limit", "1").splitlines()] == ["NAME", "lab-a-0"]
    assert [it["name"] for it in admin("list", "--zone", C, "--json")["tpus"]] == ["far"]
    assert admin.attempt("list", "--zone", "../x")[0] == 2

    world.google.set_unreachable(A)
    status, out, err = admin.attempt("list")
    assert (status, "lab-b-0" in out, f"cannot list {A}" in err) == (1, True, True)


def test_describe_pairs_workers_with_nodes_and_leaves_the_script_out(world, admin):
    job = world.running_job("a")
    found = admin("describe", "a-0-2", "--json")
    assert found == admin("describe", "lab-a-0", "--json")
    assert found["status"]["jobs"] == [str(job.id)]
    assert [(it["node"], it["address"]) for it in found["workers"]] == [
        (f"a-0-{worker.number}", worker.address) for worker in world.google.workers(A, "lab-a-0")
    ]
    records = json.dumps(found["records"])
    assert "characters left out" in records
    assert "base64" not in records
    assert "every slurmd has registered" in admin("describe", "a-0")


def test_the_history_outlives_the_slice_and_its_pool(world, admin):
    world.slurm.end(world.running_job("a"))
    world.until(lambda: world.free("a-0"))
    world.configure({"b": {}})
    world.run(10)
    text = admin("describe", "lab-a-0")
    assert "does not exist" in text
    assert f"gone from {A}" in text
    for name, advice in (("a-9", "slurm-tpu status"), ("b", "try b-0")):
        status, _, err = admin.attempt("describe", name)
        assert (status, advice in err) == (2, True)


def test_describe_shows_a_tpu_that_is_not_ours(world, admin, api):
    world.google.plant(A, "theirs", {}, api=api, description=HOSTILE)
    text = admin("describe", "theirs")
    assert "owned by someone else" in text
    assert "FORGED" in text
    assert is_only_text(text)


def test_a_workers_warning_is_shown_and_harms_no_job(world, admin):
    job = world.running_job("a")
    world.google.set_guest_attribute(job.nodes[2].worker, "slurm-tpu/warning", "the VMs are in another order")
    world.run(20)
    assert "warning: the VMs are in another order (worker 2)" in admin("describe", "a-0")
    assert job.state == "RUNNING"


def test_a_failed_boot_stage_is_shown_and_stays_text(world, admin, monkeypatch):
    monkeypatch.setattr(world.workers, "with_slurmd", list)
    world.slurm.submit("a")
    world.run(80)
    world.google.set_guest_attribute(
        world.google.workers(A, "lab-a-0")[1], "slurm-tpu/failed", f"mounts: {HOSTILE}"
    )
    assert admin("describe", "a-0", "--json")["boot_failure"] == f"mounts: {HOSTILE} (worker 1)"
    for _ in ("while it exists", "from the history"):
        text = admin("describe", "a-0")
        assert "mounts: bad" in text
        assert is_only_text(text)
        world.run(60)


def test_wait_takes_an_id_a_name_or_a_self_link(world, admin, api):
    world.configure({"a": {"api": api, "accelerator": "v6e-4"}, "b": {"api": api, "accelerator": "v6e-4"}})
    world.slurm.submit("b")
    world.run(1, 1)
    (name,) = next(record.last_call for record in world.cluster.store.state().slices.values()).operations

    status, out, err = admin.attempt("wait", name, "--timeout", "2s", "--json")
    assert (status, json.loads(out)["operations"][0]["state"], "2s" in err) == (1, "running", True)
    assert admin("wait", name.rpartition("/")[2]) == f"{name} is done\n"
    assert world.slices()["b-0"] in ("READY", "RUNNING")
    assert admin("wait", f"https://example.invalid/v1/{name}") == f"{name} is done\n"
    assert admin.attempt("wait", "operation-none")[0] == 1
    assert admin.attempt("wait", f"{name}-none")[0] == 1
    assert admin.attempt("wait", "a b")[0] == admin.attempt("wait", name, "--timeout", "soon")[0] == 2


def test_wait_says_so_when_the_api_refuses_to_be_asked(world, admin, api):
    world.google.configure(disabled_apis=(api,))
    status, _, err = admin.attempt("wait", "operation-1", "--timeout", "5")
    assert (status, "cannot follow the operation: access denied" in err) == (1, True)


def test_wait_fails_with_the_operations_error(world, admin, api):
    world.configure({"b": {"api": api, "accelerator": "v6e-4"}})
    world.google.fail("nodes.create|instances.insert", mode="operation", message=HOSTILE)
    world.slurm.submit("b")
    world.run(1, 1)
    (name,) = next(record.last_call for record in world.cluster.store.state().slices.values()).operations
    status, _, err = admin.attempt("wait", name)
    assert (status, "FORGED" in err, is_only_text(err)) == (1, True, True)


def test_status_notes_cooldowns_and_pauses_and_unpause_ends_them(world, admin):
    assert "Last sync: never" in admin("status")
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.until(lambda: world.pool("a").cooling if job.restarts else False)
    world.tick(7)
    text = admin("status")
    assert "Pool a is cooling down until" in text
    assert "Last sync: 7s ago" in text

    world.google.restock(A)
    world.google.fail("nodes.create|insert", status=403, message=HOSTILE, times=None)
    assert "a is open again; it was cooling down" in admin("unpause")
    world.until(lambda: world.pool("a").paused)
    text = admin("status")
    assert "slurm-tpu unpause a" in text
    assert is_only_text(text)
    assert "FORGED" in admin("status", "--json")["closed_pools"]["a"]

    world.google.clear_faults()
    assert is_only_text(admin("unpause", "a"))
    world.until(lambda: job.state == "RUNNING", within=300)
    assert admin("unpause", "a") == "a was not paused\n"
    assert admin.attempt("unpause", "aa")[0] == 2


def test_status_without_slurm_still_shows_the_cloud(world, admin):
    world.running_job("a")
    world.slurm.answers = False
    status, out, _ = admin.attempt("status", "--json")
    first = json.loads(out)["slices"][0]
    assert (status, first["slurm_state"], first["zone"]) == (1, "unknown", A)


def test_the_metrics_follow_the_pools_and_the_example_alerts_name_only_real_ones(world, api):
    grant = {"generation": "v6e", "zones": [A], "chips": 64, "free": True, "expires": "2027-12-31"}
    world.configure(world.pools, quotas={"grant": grant}, budget={"monthly": 0})
    world.running_job("a")
    world.google.plant(A, "lab-a-1", world.labels("a-1"), api=api)
    found = samples(metrics.exposition(world.cluster.fleet, world.sync()))
    assert found["slurm_tpu_slices", "lab", "ready", "a"] == 2
    assert found["slurm_tpu_chips", "lab", "a", "job"] == 16
    assert found["slurm_tpu_chips", "lab", "a", "idle"] == 4
    assert found["slurm_tpu_orphan_slices", "lab", "a"] == 1

    root = Path(__file__).parents[2]
    (group,) = yaml.safe_load((root / "etc" / "alerts.yml").read_text())["groups"]
    real = {name for name, *_ in found}
    for rule in group["rules"]:
        assert set() < set(re.findall(r"slurm_tpu_\w+", rule["expr"])) <= real, rule["alert"]
    assert set(re.findall(r"slurm_tpu_\w+", (root / "docs" / "operating.md").read_text())) == real

    world.slurm.answers = False
    world.google.set_unreachable(A)
    found = samples(metrics.exposition(world.cluster.fleet, world.sync()))
    assert found["slurm_tpu_slurm_readable", "lab"] == found["slurm_tpu_zone_readable", api, "lab", A] == 0


def test_an_unwritable_metrics_file_is_logged_once_and_written_when_it_can_be(
    world_with, tmp_path, monkeypatch
):
    path, logged = tmp_path / "textfiles" / "tpu.prom", []
    world, write = world_with({"a": {}}, sync={"metrics_file": str(path)}), metrics.Textfile()
    monkeypatch.setattr(metrics.log, "warning", lambda _, text: logged.append(text))
    path.parent.touch()
    for _ in range(2):
        write(world.cluster, world.sync())
    assert [str(path) in line for line in logged] == [True]

    path.parent.unlink()
    umask = os.umask(0o077)
    try:
        write(world.cluster, world.sync())
    finally:
        os.umask(umask)
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o644
