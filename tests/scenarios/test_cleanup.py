"""`cleanup`, `destroy_nodes.py` and `reimage`."""

import json
from dataclasses import replace

import pytest

from slurm_tpu.admin.cleanup import clean, survey
from slurm_tpu.cli import wiring
from slurm_tpu.cli.slurm_gcp import destroy_nodes
from slurm_tpu.core.site import Site
from tests.support.admin import Admin
from tests.support.world import A, B, C

DELETE = "nodes.delete|instances.delete"
LIST = "nodes.list|instances.list"


@pytest.fixture
def world(world_with, api):
    return world_with(
        {"a": {"api": api, "slices": 3, "idle_time": "1h"}, "b": {"api": api, "idle_time": "1h"}}
    )


@pytest.fixture
def admin(world, monkeypatch):
    return Admin(world, monkeypatch)


@pytest.fixture
def plant(world, api):
    def plant(name, zone=A, *, cloud_name=None, on=api, **changes):
        pool, _, number = name.rpartition("-")
        labels = world.labels("a-0", pool=pool, slice=number, **changes)
        world.google.plant(zone, cloud_name or f"lab-{name}", labels, api=on)

    return plant


def idle_slice(world, pool):
    world.slurm.end(world.running_job(pool))
    world.run(10)


def test_orphans_go_in_any_zone_and_api_and_nothing_else_does(world, admin, plant):
    idle_slice(world, "a")
    plant("a-1")
    plant("gone-0", C, on="tpu")
    plant("gone-1", B, on="compute")
    plant("a-5", cluster="lab-2", cloud_name="lab-2-a-5")
    plant("a-6", cluster="la")
    plant("a-7", cloud_name="copy-of-lab-a-7")
    plant("a-8", controller="clone")
    world.google.plant(A, "lab-a-9", {})
    before = set(world.slices())

    listed = admin("cleanup", "--dry-run", "--json")
    assert {it["name"]: it["reason"] for it in listed["items"]} == {
        "lab-a-1": "an orphan: Slurm has it powered down",
        "lab-gone-0": "an orphan: Slurm does not know it",
        "lab-gone-1": "an orphan: Slurm does not know it",
    }
    assert not world.google.deletions()
    assert "Deleted 3 slices" in admin("cleanup", "--yes")
    assert before - set(world.slices()) == {"a-1", "gone-0", "gone-1"}
    assert admin("cleanup") == "Nothing to delete.\n"


@pytest.mark.parametrize(("answer", "deleted"), [("y\n", True), ("\n", False), ("no\n", False), ("", False)])
def test_only_a_yes_deletes(world, admin, plant, answer, deleted):
    plant("a-1")
    status, out, err = admin.attempt("cleanup", answer=answer)
    assert "lab-a-1" in out
    assert "Delete 1 slice? [y/N]" in err
    assert (status, bool(world.slices())) == ((0, False) if deleted else (1, True))


def test_a_pool_is_torn_down_except_under_a_job_until_that_is_forced(world, admin):
    job = world.running_job("a")
    idle_slice(world, "a")
    idle_slice(world, "b")
    status, _, err = admin.attempt("cleanup", "--pool", "a", "--yes")
    assert (status, set(world.slices()), job.state) == (1, {"a-0", "b-0"}, "RUNNING")
    assert f"lab-a-0 in {A} is skipped: it runs job {job.id}" in err
    assert world.free("a-1")

    with world.outside_force():
        done = admin("cleanup", "--all", "--force", "--yes", "--json")
    assert (done["paused"], done["problems"], job.state) == (["a"], [], "PENDING")
    world.run(600, 60)
    assert world.google.resources() == []
    admin("unpause", "a")
    world.until(lambda: job.state == "RUNNING")


def test_a_job_that_starts_while_the_admin_reads_the_prompt_is_skipped(world, admin, monkeypatch):
    idle_slice(world, "a")
    jobs = []
    monkeypatch.setattr(
        "slurm_tpu.cli.cleanup_dialog.confirm", lambda *_: jobs.append(world.running_job("a"))
    )
    status, _, err = admin.attempt("cleanup", "--all")
    assert (status, jobs[0].state) == (1, "RUNNING")
    assert "lab-a-0 remains" in err


def test_a_static_pool_stays_down_until_it_is_unpaused(world_of, monkeypatch):
    world = world_of(static_slices=1)
    admin = Admin(world, monkeypatch)
    idle_slice(world, "a")
    assert "slurm-tpu unpause a" in admin("cleanup", "--all", "--yes")
    world.run(600, 60)
    assert world.google.resources() == []
    admin("unpause")
    world.until(world.slices)


def test_a_request_in_the_queue_is_cancelled(world_of, monkeypatch):
    world = world_of(wait_for_capacity="2h")
    admin = Admin(world, monkeypatch)
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(60)
    assert world.google.resources()
    with world.outside_force():
        admin("cleanup", "--all", "--force", "--yes")
    assert (world.google.resources(), job.state) == ([], "PENDING")


def test_a_template_and_policy_without_a_group_are_orphans_too(world_with, monkeypatch):
    world = world_with({"a": {"api": "compute", "zones": [B]}})
    world.slurm.submit("a")
    world.run(1, 1)
    world.slurm.lose_state()
    world.lose_state_database()
    world.configure({"b": {}})
    world.tick(5)
    assert len(world.google.resources()) == 2
    assert "NO_GROUP" in Admin(world, monkeypatch)("cleanup", "--yes")
    assert world.google.resources() == []


def test_another_controllers_slice_takes_force(world, admin, plant):
    plant("a-1", controller="clone")
    status, _, err = admin.attempt("cleanup", "--all", "--yes")
    assert (status, "another controller" in err, list(world.slices())) == (1, True, ["a-1"])
    assert "forced, though another controller" in admin("cleanup", "--all", "--force", "--yes")
    assert not world.slices()


def test_an_orphan_whose_slurmd_answers_takes_force(world, admin):
    idle_slice(world, "a")
    world.slurm.lose_state()
    status, _, err = admin.attempt("cleanup", "--yes")
    assert (status, "a slurmd answers" in err, list(world.slices())) == (1, True, ["a-0"])
    admin("cleanup", "--force", "--yes")
    assert world.google.resources() == []


def test_an_unreadable_zone_fails_the_run_and_stops_no_other_delete(world, admin, plant):
    plant("a-1")
    plant("a-2", C)
    world.google.set_unreachable(C)
    status, _, err = admin.attempt("cleanup", "--all", "--yes")
    assert (status, f"cannot list {C}" in err, list(world.slices())) == (1, True, ["a-2"])


@pytest.mark.parametrize("call", ["queuedResources.list|zones.list", LIST])
def test_a_listing_that_fails_for_a_moment_does_not_fail_the_survey(world, admin, plant, call):
    plant("a-1", C)
    world.google.fail(call, times=2)
    assert "Deleted 1 slice" in admin("cleanup", "--yes")


@pytest.mark.parametrize("times", [1, 3, None])
def test_a_zone_that_stops_answering_after_the_prompt_is_tried_again(world, admin, plant, monkeypatch, times):
    plant("a-1", C)
    monkeypatch.setattr(
        "slurm_tpu.cli.cleanup_dialog.confirm", lambda *_: world.google.fail(LIST, times=times)
    )
    status, _, err = admin.attempt("cleanup")
    assert (status, bool(world.slices()), "cannot list" in err) == (
        (0, False, False) if times else (1, True, True)
    )


def test_a_zone_that_the_project_may_not_use_does_not_fail_the_run(world, admin, plant):
    plant("a-1")
    world.google.configure(forbidden_zones=(C,))
    world.google.fail("*", zone=C, status=403, times=None)
    assert "Deleted 1 slice" in admin("cleanup", "--all", "--yes")


def test_an_unused_zone_that_never_answers_fails_the_run_only_for_a_while(world, admin):
    world.google.set_unreachable(C)
    world.run(600, every=300)
    assert admin.attempt("cleanup", "--yes")[0] == 1
    world.run(3600, every=300)
    status, _, err = admin.attempt("cleanup", "--yes")
    assert (status, f"passing over {C}" in err) == (0, True)


def test_a_zone_of_the_config_that_refuses_always_fails_the_run(world, admin):
    world.google.fail("*", zone=A, status=403, times=None)
    world.run(7200, every=3600)
    status, _, err = admin.attempt("cleanup", "--yes")
    assert (status, f"cannot list {A}" in err) == (1, True)


def test_the_listing_that_proves_them_gone_is_tried_again(world, plant):
    plant("a-1")
    with world.running() as current:
        found = survey(current(), lambda _: True, orphans_only=True, force=False)
        assert clean(current, found, lambda waits: waits or world.google.fail(LIST)) == []


def test_an_api_that_the_cluster_never_used_may_be_off(world, admin, plant, api):
    plant("a-1")
    world.google.configure(disabled_apis=({"tpu": "compute", "compute": "tpu"}[api],))
    admin("cleanup", "--all", "--yes")
    assert not world.slices()


@pytest.mark.parametrize("failure", [{"status": 403}, {"status": 503}, {"mode": "operation"}])
def test_a_failing_delete_is_named_and_a_rerun_finishes(world, admin, plant, failure):
    plant("a-1")
    plant("a-2")
    world.google.fail(DELETE, "lab-a-2", message="no\x1b[2J\nDeleted all", times=None, **failure)
    status, out, err = admin.attempt("cleanup", "--yes", "--json")
    assert (status, list(world.slices())) == (1, ["a-2"])
    (problem,) = json.loads(out)["problems"]
    assert problem.startswith(f"lab-a-2 remains in {A}: cannot delete it")
    assert "\x1b" not in err
    assert "\nDeleted" not in err
    world.google.clear_faults()
    world.tick(1)
    admin("cleanup", "--yes")
    assert not world.slices()


def test_without_slurmctld_only_a_teardown_works_and_skips_what_may_run_a_job(world, admin, plant):
    world.running_job("a")
    plant("a-1")
    world.slurm.answers = False
    status, _, err = admin.attempt("cleanup", "--yes")
    assert (status, "--pool or --all" in err, len(world.slices())) == (1, True, 2)
    assert (admin.attempt("cleanup", "--all", "--yes")[0], list(world.slices())) == (1, ["a-0"])
    with world.outside_force():
        admin("cleanup", "--all", "--force", "--yes")
    assert world.google.resources() == []


def test_a_misspelt_pool_deletes_nothing_and_one_that_left_the_config_is_still_a_pool(world, admin, plant):
    plant("gone-0")
    assert admin.attempt("cleanup", "--pool", "gone", "--pool", "aa", "--yes")[0] == 2
    assert admin.attempt("cleanup", "--pool", "gone", "--all", "--yes")[0] == 2
    assert world.slices()
    admin("cleanup", "--pool", "gone", "--yes")
    assert not world.slices()


@pytest.fixture
def destroy(world, admin, monkeypatch, tmp_path):
    """The script on a host with neither a config nor Slurm."""

    def build(config, **_):
        assert config.project == "my-project"
        return replace(world.cluster, config=config, site=Site())

    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.setattr(wiring, "build", build)
    monkeypatch.setattr(destroy_nodes.logs, "start", lambda *_, **__: None)
    return lambda *args: admin.attempt(*args, command=destroy_nodes.command)


def test_destroy_nodes_needs_only_a_project(world, destroy, plant):
    for name in ("a-0", "a-1", "a-10", "x-0"):
        plant(name, C)
    plant("a-0", cluster="lab-2", cloud_name="lab-2-a-0")
    project = ("--project_id", "my-project")
    assert destroy("lab")[0] == destroy("lab", *project, "--target", "")[0] == destroy("", *project)[0] == 2
    assert destroy("lab", *project, "--dry-run")[0] == 0
    assert len(world.slices()) == 5

    assert destroy("lab", *project, "--target", "lab-a-1,a-0-[0-3]", "--exclude", "a-0-2")[0] == 0
    assert set(world.slices()) == {"a-0", "a-10", "x-0", "2-a-0"}
    assert destroy("lab", *project)[0] == 0
    assert set(world.slices()) == {"2-a-0"}


def test_every_exclusion_counts_however_it_is_written(world, destroy, plant):
    for name in ("a-0", "a-1", "a-2", "x-0", "x-1"):
        plant(name)
    exclusions = ("--exclude", "a-0", "--exclude", "A-1", "--exclude", "x")
    assert destroy("LAB", "--project_id", "my-project")[0] == 2
    assert destroy("lab", "--project_id", "my-project", *exclusions)[0] == 0
    assert set(world.slices()) == {"a-0", "a-1", "x-0", "x-1"}


def test_a_target_is_one_slice_even_where_names_could_be_read_two_ways(world, destroy, plant):
    for name in ("x-1", "x-1-0", "lab-x-1"):
        plant(name)
    status, _, err = destroy("lab", "--project_id", "my-project", "--target", "x-1-0,lab-lab-x-1,typo")
    assert (status, list(world.slices())) == (0, ["x-1"])
    assert "typo" in err


def test_reimage_replaces_an_idle_slice_now_and_a_busy_one_after_its_job(world, admin):
    job = world.running_job("a")
    idle_slice(world, "a")
    idle_slice(world, "b")
    assert admin("reimage", "a").splitlines() == [
        f"a-0 will be deleted when job {job.id} has ended",
        "a-1 is being deleted",
    ]
    world.run(200, 20)
    assert (set(world.slices()), job.state) == ({"a-0", "b-0"}, "RUNNING")
    world.slurm.end(job)
    world.until(lambda: world.free("a-0"), within=200)
    assert set(world.slices()) == {"b-0"}
    assert "nothing to replace" in admin("reimage", "a-0")
    assert admin.attempt("reimage", "a-9")[0] == 2
    world.running_job("a")


def test_a_reimaged_static_slice_comes_back(world_of, monkeypatch):
    world = world_of(static_slices=1)
    idle_slice(world, "a")
    Admin(world, monkeypatch)("reimage", "lab-a-0")
    world.until(world.google.deletions, within=100)
    world.until(lambda: all(node.up and node.free for node in world.slurm.nodes.values()), within=300)
    world.google.clear_logs()
    world.run(200, 50)
    assert not world.google.deletions()


def test_a_reimaged_stopped_slice_is_deleted(world_with, monkeypatch):
    world = world_with({"a": {"accelerator": "v6e-4", "when_idle": "stop"}})
    idle_slice(world, "a")
    world.until(lambda: world.slices() == {"a-0": "STOPPED"})
    Admin(world, monkeypatch)("reimage", "a")
    world.until(lambda: not world.slices(), within=60)


def test_a_cleanup_waits_as_long_as_a_throttled_listing_asks(world, plant):
    plant("a-2")
    world.workers.broken |= {f"a-2-{host}" for host in range(4)}
    with world.running() as current:
        found, until = survey(current(), lambda _: True, orphans_only=True, force=True), world.clock.now + 20
        world.google.fail("*list", status=429, retry_after=20, times=None)
        world.clock.on_sleep = lambda: (world.clock.now < until or world.google.clear_faults(), world.tick())
        assert (clean(current, found, lambda _: None), world.slices()) == ([], {})
