"""The config changes under slices that exist."""

from dataclasses import replace

import pytest

from slurm_tpu.core.accelerators import GENERATIONS
from tests.support.world import A, B


def test_a_shape_that_slurm_does_not_have_yet_drains_the_nodes_and_fails_one_attempt(
    world_of, api, monkeypatch
):
    world = world_of()
    monkeypatch.setattr(world.slurm, "add_nodes", lambda config: None)
    world.configure({"a": {"api": api, "accelerator": "v6e-32"}})
    job = world.slurm.submit("a")
    world.run(60, every=2)
    assert (job.restarts, world.google.resources()) == (1, [])
    assert "it has 8 hosts, but Slurm shows 4" in job.comment


def test_a_job_on_a_slice_in_a_zone_that_state_database_and_config_have_both_forgotten_is_not_harmed(
    world_with,
):
    pool = {"api": "compute", "wait_for_capacity": "1h"}
    world = world_with({"a": pool})
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(60)
    world.lose_state_database()
    world.configure({"a": pool | {"zones": [B]}})
    world.google.set_unreachable(A)
    world.google.stockout(B)
    world.run(30)
    world.google.clear_faults()
    world.google.stockout(B)
    world.until(lambda: job.state == "RUNNING")
    world.until(lambda: world.zones_of("a-0") == [A], within=400)
    assert (job.state, job.restarts) == ("RUNNING", 0)


def test_a_pool_and_its_zone_that_leave_the_config_lose_the_idle_slice_now_and_the_busy_one_later(
    world_with, api
):
    world = world_with({"a": {"api": api, "slices": 2, "idle_time": "9h"}})
    busy, done = world.running_job("a"), world.running_job("a")
    world.slurm.end(done)
    world.configure({"b": {"api": api, "zones": [B]}})
    world.run(100)
    assert (list(world.slices()), busy.state) == (["a-0"], "RUNNING")
    world.slurm.end(busy)
    late = world.slurm.submit("a")
    world.run(100)
    assert (world.google.resources(), late.state) == ([], "PENDING")


@pytest.mark.parametrize("accelerator", ["v6e-8", "v6e-16"])
@pytest.mark.parametrize("change", ["zone", "api"])
def test_a_waiting_job_follows_its_pool_to_another_zone_or_api(world_of, api, accelerator, change):
    world = world_of(wait_for_capacity="6h", accelerator=accelerator, cooldown="1m")
    world.google.stockout(A)
    job = world.slurm.submit("a")
    world.run(60)
    zone, api = (B, api) if change == "zone" else (A, "compute" if api == "tpu" else "tpu")
    world.configure({"a": world.pools["a"] | {"zones": [zone], "api": api}})
    world.run(60)
    world.google.restock(A)
    world.until(lambda: job.state == "RUNNING", within=200)
    assert (job.restarts, [(it.zone, it.api) for it in world.google.slices()]) == (0, [(zone, api)])


def test_new_settings_retire_a_slice_only_after_its_job(world_of, api):
    world = world_of(idle_time="9h")
    job = world.running_job("a")
    world.configure({"a": {"api": api, "idle_time": "9h", "capacity": "spot"}})
    world.run(100)
    assert job.state == "RUNNING"
    world.slurm.end(job)
    world.until(lambda: not world.google.resources(), within=100)


def test_a_spec_hash_of_another_release_retires_nothing(world_of, monkeypatch):
    world = world_of(idle_time="9h")
    world.slurm.end(world.running_job("a"))
    pools = world.cluster.fleet.pools
    monkeypatch.setitem(pools, "a", replace(pools["a"], spec="2-abcdef"))
    world.run(100)
    assert world.google.deletions() == []


def test_a_stopped_slice_whose_zone_is_dropped_as_it_starts_is_made_in_another(world_with):
    pool = {"accelerator": "v6e-4", "when_idle": "stop", "zones": [A, B]}
    world = world_with({"a": pool})
    world.idle_out(world.running_job("a"))
    world.until(lambda: world.slices() == {"a-0": "STOPPED"} and world.free("a-0"))
    world.google.fail("*start")
    job = world.slurm.submit("a")
    world.until(lambda: world.calls("start"), every=1)
    world.configure({"a": pool | {"zones": [B]}})
    world.until(lambda: job.state == "RUNNING", within=300)
    assert (job.restarts, world.zones_of("a-0")) == (0, [B])


def test_static_slices_with_old_settings_are_replaced_a_few_at_a_time(world_with):
    pool = {"accelerator": "v6e-4", "slices": 8, "static_slices": 8}
    world = world_with({"a": pool})

    def serving():
        return sum(node.up and node.free for node in world.slurm.nodes.values())

    world.until(lambda: serving() == 8)
    world.configure({"a": pool | {"labels": {"team": "vision"}}})
    counts = []
    world.until(
        lambda: counts.append(serving()) or (len(world.google.deletions()), serving()) == (8, 8), every=15
    )
    assert min(counts) == 6


def test_a_release_with_another_default_runtime_replaces_no_slice(world_with, monkeypatch):
    pools = {"a": {"static_slices": 1}, "pinned": {"static_slices": 1, "runtime": "v3-tpuv6e"}}
    world = world_with(pools)
    world.until(lambda: all(node.up for node in world.slurm.nodes.values()))
    monkeypatch.setitem(GENERATIONS["v6e"].runtimes, "tpu", "v3-tpuv6e")
    world.configure(pools)
    world.run(300, every=60)
    assert (world.config.pools["a"].runtime, world.google.deletions()) == ("v3-tpuv6e", [])


def test_a_job_that_is_given_a_slice_just_as_it_leaves_the_config_is_requeued_to_another(world_of):
    world = world_of(slices=2)
    first, second = world.running_job("a"), world.slurm.submit("a")
    world.tick()
    assert second.state == "CONFIGURING"
    world.configure({"a": world.pools["a"] | {"slices": 1}})
    world.slurm.end(first)
    world.until(lambda: second.state == "RUNNING", within=300)
    assert (second.restarts, list(world.slices())) == (1, ["a-0"])
