"""Controllers that are silent, forgetful, cloned, renamed or not in charge."""

from dataclasses import replace

import pytest

from slurm_tpu.admin.apply.drain import drain_and_delete
from slurm_tpu.core.errors import Error
from slurm_tpu.core.names import SliceId
from slurm_tpu.reconciler.cluster import NotInControl
from tests.support.world import SITE, A, B


def test_a_slurmctld_that_lost_its_state_loses_no_slice(world_of):
    world = world_of()
    world.running_job("a")
    world.slurm.lose_state()
    world.run(1000, every=100)
    assert world.google.deletions() == []
    assert "a slurmd answers on it" in world.sync().all_problems[0]


def test_a_live_orphan_outlives_a_probe_that_goes_unanswered(world_of):
    world = world_of()
    world.running_job("a")
    world.slurm.lose_state()
    world.run(400, every=100)
    world.workers.broken.update(world.slurm.nodes)
    world.run(20)
    assert world.google.deletions() == []
    world.until(lambda: not world.google.resources(), within=400)


def test_with_slurms_state_and_the_state_database_lost_neither_of_two_live_namesakes_is_deleted(
    world_of, api
):
    world = world_of(zones=[A, B])
    world.running_job("a")
    world.google.plant(B, "lab-a-0", world.labels("a-0"), api=api, age=9999)
    world.slurm.lose_state()
    world.lose_state_database()
    world.run(600, every=100)
    assert world.google.deletions() == []
    world.workers.broken.update(world.slurm.nodes)
    world.until(lambda: not world.google.resources(), within=500, every=20)


def test_a_live_orphan_that_is_listed_without_addresses_is_not_taken_for_silent(world_with, monkeypatch):
    world = world_with({"a": {}})
    world.running_job("a")
    world.slurm.lose_state()
    world.run(400, every=100)
    monkeypatch.setattr("slurm_tpu.gcp.tpu.slices._addresses", lambda *_: ())
    world.run(20)
    assert world.google.deletions() == []


def test_a_hook_stops_when_another_controller_takes_over(world_of):
    world = world_of()
    world.site = replace(SITE, controllers=("primary.example", "localhost"))
    world.restart()
    world.slurm.submit("a")
    world.tick(1)
    world.between_steps = lambda: world.google.resources() and setattr(world.slurm, "in_control", "primary")
    assert world.hook("a-0") == ["primary has taken control, and its `slurm-tpu sync` takes over"]


def test_a_cloned_controller_deletes_nothing(world_of):
    world = world_of(orphan_grace=0)
    world.running_job("a")
    world.workers.broken.update(world.slurm.nodes)
    world.slurm.lose_state()
    world.site = replace(SITE, controllers=("clone",))
    world.restart()
    world.slurm.submit("a")
    world.run(1000, every=100)
    assert world.google.deletions() == []


def test_renaming_the_controller_harms_no_running_job(world_of):
    world = world_of()
    job = world.running_job("a")
    world.site = replace(SITE, controllers=("renamed",))
    world.restart()
    world.run(600, every=100)
    assert (job.state, job.restarts) == ("RUNNING", 0)
    assert "lacks this controller's labels" in world.sync().all_problems[0]


def test_a_backup_controller_stands_by(world_of):
    world = world_of()
    world.site = replace(SITE, controllers=("primary.example", "localhost"))
    world.restart()
    world.slurm.in_control = "primary.example"
    with pytest.raises(NotInControl):
        world.sync()
    assert world.google.calls() == []
    world.slurm.in_control = "localhost"
    world.running_job("a")


def test_nothing_is_deleted_while_slurm_does_not_answer(world_of):
    world = world_of(orphan_grace=0)
    world.idle_out(world.running_job("a"))
    world.slurm.answers = False
    world.run(600, every=60)
    assert world.google.deletions() == []
    assert "cannot read Slurm" in world.sync().all_problems[0]


def test_a_change_applied_on_a_controller_that_stands_by_clears_no_slice(world_of):
    world = world_of(idle_time="1h")
    world.site = replace(SITE, controllers=("primary.example", "localhost"))
    world.restart()
    world.slurm.end(world.running_job("a"))
    world.slurm.in_control = "primary.example"

    with world.running(), pytest.raises(Error, match="is the controller in charge; run this there"):
        drain_and_delete(world.cluster, {f"a-0-{host}": SliceId.parse("a-0") for host in range(4)}, 0, print)
    assert world.google.deletions() == []
