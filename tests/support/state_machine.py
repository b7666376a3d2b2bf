"""What can happen to a simulated cluster, as rules for Hypothesis, and the promises that must hold."""

import contextlib
import itertools
import sqlite3
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

from slurm_tpu.admin.cleanup import clean, survey
from slurm_tpu.state.database import Database
from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support import chips
from tests.support.memory import directory_in_memory
from tests.support.world import A, B, Crash, World

KINDS = [
    {"accelerator": "v6e-16"},
    {"accelerator": "v6e-8", "capacity": "spot"},
    {"accelerator": "v6e-16", "wait_for_capacity": "10m"},
    {"accelerator": "v6e-16", "static_slices": 1},
    {"accelerator": "v6e-16", "slices_per_job": 2},
]
STOPPING = {"accelerator": "v6e-8", "when_idle": "stop"}
# The other reading of each guess about Google, in a cloud where nothing is instant.
CONTRARY = {
    "project_number_in_names": True,
    "self_link_root": "",
    "wrong_state_status": 409,
    "delete_while_deleting": False,
    "delete_unsettled_requests": True,
    "in_use_fails_at_once": True,
    "no_guest_attributes_is_404": True,
    "lost_group_state": "INCOMPLETE",
    "boot_lead_seconds": 25,
    "queue_seconds": 12,
    "operation_seconds": 4,
    "failing_seconds": 40,
}
FAULTS = [
    *({"mode": mode} for mode in ("lost_reply", "late_error", "missing_part", "operation", "error")),
    {"mode": "provisioning"},
    {"mode": "proxy", "status": 403},
    {"mode": "silence"},
    {"mode": "trickle"},
    {"mode": "endless_pages"},
    {"status": 429, "message": "Quota exceeded for CreateNode requests per minute"},
    {"status": 429, "message": "Quota exceeded for CreateNode requests per minute", "retry_after": 86400},
    {"status": 503, "message": "ZONE_RESOURCE_POOL_EXHAUSTED"},
    {"status": 403, "message": "Permission 'tpu.nodes.create' denied"},
    {"status": 400, "message": "Something new went wrong: \ud800"},
]
CALLS = ["*", "create|insert|createInstances", "delete", "list", "get", "batch"]

zones = st.sampled_from([A, B])
numbers = st.integers(0, 7)


def pick(things, number):
    things = list(things)
    return things[number % len(things)] if things else None


class Cluster(RuleBasedStateMachine):
    api = "tpu"

    def __init__(self):
        super().__init__()
        self.cleanups = contextlib.ExitStack()
        self.dir = self.cleanups.enter_context(directory_in_memory())
        self.world = None
        self.drained = set()
        self.forgotten, self.dropped_zones = set(), set()
        self.unrecorded, self.unlisted_zones = set(), set()
        self.broken = False
        self.quota, self.small_pool, self.purchases_when_closed = None, {}, None

    @initialize(
        kind=st.sampled_from([*KINDS, STOPPING]),
        warm=st.booleans(),
        scarce=st.booleans(),
        conflicts=st.booleans(),
        contrary=st.booleans(),
        page_size=st.sampled_from([500, 3]),
        limited=st.booleans(),
    )
    def begin(self, kind, warm, scarce, conflicts, contrary, page_size, limited):
        kind = KINDS[0] if kind is STOPPING and self.api != "tpu" else kind
        self.pool = {"api": self.api, "slices": 2, "zones": [A, B], "boot_timeout": "5m", **kind}
        emulator = {"delete_while_creating": not conflicts, "page_size": page_size}
        emulator |= CONTRARY if contrary else {}
        self.world = world = World(self.dir, {"a": self.pool}, emulator=emulator)
        if limited:
            self.share_a_quota_with_a_pool_of_small_slices()
        self.foreign = {
            "lab-a-7": {"owner": "colleague"},
            "lab-a-8": world.labels("a-8", controller="0123456789abcdef"),
            "lab-2-a-0": world.labels("a-0", cluster="lab-2"),
        }
        for name, labels in self.foreign.items():
            world.google.plant(A, name, labels, api=self.api)
        self.planted = world.google.resources()
        if scarce:
            world.google.stockout(A)
        job = world.slurm.submit("a", slices=self.pool.get("slices_per_job", 1))
        if warm:
            world.until(lambda: job.state == "RUNNING" or world.duplicates(), every=30)

    def share_a_quota_with_a_pool_of_small_slices(self):
        self.pool["price_per_chip_hour"] = 1
        small = {
            "api": self.api,
            "accelerator": "v6e-4",
            "slices": 3,
            "zones": [A, B],
            "price_per_chip_hour": 1,
        }
        self.small_pool = {"b": small}
        self.quota = {
            "generation": "v6e",
            "zones": [A, B],
            "chips": 16 * self.pool.get("slices_per_job", 1) + 4,
        }
        self.the_limits_are_lifted()

    def configure(self, **top):
        self.world.configure({"a": self.pool, **self.small_pool}, **top)

    # Our processes.

    @rule(sync=st.booleans(), after=st.sampled_from([0, 2, 10, 30]), lag=st.sampled_from([0, 0, 3]))
    def a_reconcile(self, sync, after, lag):
        """With `lag`, Slurm and the cloud move on between any two of its steps."""
        self.world.tick(after)
        self.world.between_steps = lambda: self.world.tick(lag) if lag else None
        self.world.sync() if sync else self.world.reconcile()
        self.world.between_steps = lambda: None

    @rule(after=st.sampled_from([0, 5, 30]), step=st.integers(0, 24))
    def a_reconcile_that_is_killed(self, after, step):
        steps = itertools.count()

        def kill():
            if next(steps) == step:
                raise Crash

        self.world.tick(after)
        self.world.between_steps = kill
        with contextlib.suppress(Crash):
            self.world.reconcile()
        self.world.between_steps = lambda: None
        self.world.restart()

    @rule(every=st.sampled_from([2, 10, 25]))
    def a_few_passes(self, every):
        self.world.run(3 * every, every)

    @rule(seconds=st.sampled_from([5, 60, 130, 400]))
    def time_passes_with_nothing_of_ours_running(self, seconds):
        self.world.tick(seconds)

    @rule()
    def the_state_database_is_deleted(self):
        self.forget_what_only_the_database_knows()
        self.world.lose_state_database()

    # Researchers and admins.

    @rule(batch=st.booleans(), may_requeue=st.booleans())
    def a_job_is_submitted(self, batch, may_requeue):
        self.world.slurm.submit("a", batch=batch, may_requeue=may_requeue)
        self.world.tick()

    @rule(which=numbers, state=st.sampled_from(["COMPLETED", "FAILED", "CANCELLED"]))
    def a_job_ends(self, which, state):
        if job := pick((job for job in self.world.slurm.jobs.values() if job.active), which):
            self.world.slurm.end(job, state if job.state == "RUNNING" else "CANCELLED")

    @rule(which=numbers, state=st.sampled_from(["power_up", "power_down_asap", "down"]))
    def an_admin_changes_one_node(self, which, state):
        node = pick(self.world.slurm.nodes.values(), which)
        if node.name not in self.drained and not (state == "power_up" and "powering_up" in node.flags):
            reason = "Not responding" if state == "down" else "POWER_DOWN_ASAP"
            self.world.admin(node.name, state=state, reason=reason)

    @rule(which=numbers)
    def an_admin_drains_a_node(self, which):
        node = pick(self.world.slurm.nodes.values(), which)
        # Slurm itself wipes the drain of a node that it has been told to power down.
        if "power_down" not in node.flags:
            self.world.admin(node.name, state="drain", reason="bad fan")
            self.drained.add(node.name)

    @rule(
        change=st.sampled_from(
            [{"zones": [B]}, {"zones": [B, A]}, {}, {"labels": {"v": "2"}}, {"wait_for_capacity": "5m"}]
        ),
        shrink=st.booleans(),
    )
    def the_config_changes(self, change, shrink):
        if "wait_for_capacity" in change and "when_idle" in self.pool:
            return
        self.pool |= change | {"slices": 1 if shrink and "slices_per_job" not in self.pool else 2}
        self.configure()
        self.dropped_zones |= {A, B} - {*self.pool["zones"]}

    @precondition(lambda self: self.quota)
    @rule(how_many=st.integers(1, 3))
    def small_jobs_are_submitted(self, how_many):
        for _ in range(how_many):
            self.world.slurm.submit("b")
        self.world.tick()

    @precondition(lambda self: self.quota and self.purchases_when_closed is None)
    @rule(expires=st.booleans())
    def the_quota_expires_or_the_budget_is_cut_to_nothing(self, expires):
        if expires:
            self.configure(quotas={"grant": self.quota | {"expires": "2027-01-01"}})
        else:
            self.configure(budget={"monthly": 0})
        self.purchases_when_closed = chips.purchases(self.world.google, "ab")

    @precondition(lambda self: self.purchases_when_closed is not None)
    @rule()
    def the_limits_are_lifted(self):
        self.configure(quotas={"grant": self.quota}, budget={"monthly": 10**6})
        self.purchases_when_closed = None

    # Faults.

    @rule(which=numbers, loss=st.sampled_from(["preempt", "terminate", "vanish", "repair"]))
    def a_slice_is_lost(self, which, loss):
        world = self.world
        if it := pick((it for it in world.google.slices() if it.name not in self.foreign), which):
            with world.outside_force(), contextlib.suppress(ValueError):
                getattr(world.google, loss)(it.zone, it.name, *([90] if loss == "repair" else []))

    @rule(which=numbers, workers=st.sampled_from([None, [0]]))
    def a_slice_gets_a_preemption_notice(self, which, workers):
        world = self.world
        if it := pick((it for it in world.google.slices() if it.name not in self.foreign), which):
            with world.outside_force(), contextlib.suppress(ValueError, LookupError):
                world.google.give_notice(it.zone, it.name, workers)

    @rule(which=numbers)
    def a_worker_with_a_notice_goes_down(self, which):
        warned = (it for it in self.world.slurm.nodes.values() if it.reason.startswith(PREEMPTION_NOTICE))
        if node := pick((it for it in warned if it.up), which):
            self.world.admin(node.name, state="down", reason=PREEMPTION_NOTICE)

    @rule(call=st.sampled_from(CALLS), fault=st.sampled_from(FAULTS), times=st.integers(1, 3))
    def requests_fail(self, call, fault, times):
        self.world.google.fail(call, times=times, **fault)

    @rule(zone=zones)
    def a_zone_fails_every_create(self, zone):
        self.world.google.fail("create|insert|createInstances", zone=zone, status=503, times=None)

    @rule(limit=st.sampled_from([0, 16, None]))
    def googles_quota_changes(self, limit):
        self.world.google.configure(**{f"{self.api}_chip_quota": limit})

    @rule(which=numbers)
    def a_slice_turns_unhealthy(self, which):
        google = self.world.google
        if it := pick((it for it in google.slices() if it.name not in self.foreign), which):
            with contextlib.suppress(ValueError, LookupError):
                google.set_health(it.zone, it.name, "UNHEALTHY_MAINTENANCE")

    @rule()
    def the_clock_steps_back(self):
        self.world.step_clock_back(200)

    @rule(every=st.sampled_from([5, 70]))
    def the_disk_is_read_only_for_a_while(self, every):
        def read_only(database):
            return sqlite3.connect(f"file:{database.path}?mode=ro", uri=True)

        # Our deadlines start again with each process, so Slurm's ResumeTimeout may come, and wipe a drain.
        self.drained -= {it.name for it in self.world.slurm.nodes.values() if "powering_up" in it.flags}
        before = self.existing()
        with mock.patch.object(Database, "_connect", read_only):
            for _ in range(3):
                self.forget_what_only_the_database_knows()
                self.world.restart()
                self.world.run(every, every)
            self.forget_what_only_the_database_knows()
        self.unrecorded |= self.existing() - before
        self.world.restart()

    @rule(zone=zones, out=st.booleans())
    def a_zone_runs_out_or_is_restocked(self, zone, out):
        (self.world.google.stockout if out else self.world.google.restock)(zone)

    @rule(zone=zones, unreachable=st.booleans())
    def a_zone_is_unreachable_or_back(self, zone, unreachable):
        self.world.google.set_unreachable(zone, unreachable)
        self.unlisted_zones |= {zone} if unreachable else set()

    @rule()
    def slurmctld_is_reconfigured(self):
        self.world.slurm.scontrol("reconfigure")

    @rule()
    def slurmctld_misses_a_pass(self):
        self.world.slurm.answers = False
        self.world.sync()
        self.world.slurm.answers = True

    # The promises.

    @invariant()
    def nothing_foreign_or_busy_is_deleted_and_no_slice_exists_twice(self):
        self.broken = True
        world = self.world
        world.check()
        assert not [it for it in world.google.deletions() if it.name in self.foreign]
        assert not world.duplicates(ignoring=self.out_of_sight()), world
        self.broken = False

    @invariant()
    def no_quota_is_exceeded_and_nothing_is_bought_past_a_limit(self):
        if self.quota is None:
            return
        world, self.broken = self.world, True
        sizes = {name: pool.shape.chips for name, pool in world.config.pools.items()}
        held = chips.by_zone(world.google, sizes, {(A, name) for name in self.foreign})
        assert max(held.values(), default=0) <= self.quota["chips"], world
        assert self.purchases_when_closed in (None, chips.purchases(world.google, "ab")), world
        self.broken = False

    def forget_what_only_the_database_knows(self):
        self.drained -= self.noted_drains()
        self.forgotten |= self.existing()

    def existing(self):
        return {(it.zone, it.name) for it in self.world.google.slices()}

    def noted_drains(self):
        records = self.world.cluster.store.state().slices.values()
        return {it.host for record in records for it in record.admin_drains}

    def out_of_sight(self):
        """Slices that the database lacks, in a zone that has left the config or could not be listed."""
        self.forgotten &= self.existing()
        self.unrecorded &= self.existing()
        dropped = {(zone, name) for zone, name in self.forgotten if zone in self.dropped_zones}
        return dropped | {(zone, name) for zone, name in self.unrecorded if zone in self.unlisted_zones}

    def teardown(self):
        with self.cleanups:
            if self.world and not self.broken:
                self.once_faults_stop_the_cloud_holds_what_slurm_wants()

    def once_faults_stop_the_cloud_holds_what_slurm_wants(self):
        world = self.world
        world.between_steps = lambda: None
        world.google.clear_faults()
        self.googles_quota_changes(None)
        if self.quota:
            self.the_limits_are_lifted()
        for name in self.drained:
            assert self.drain_comes_back(name), f"{name} lost its drain\n{world}"
        world.slurm.scontrol("reconfigure")
        last = world.slurm.submit("a", slices=self.pool.get("slices_per_job", 1))

        for _ in range(200):
            for node in world.slurm.nodes.values() if not self.noted_drains() else ():
                if node.reason == "bad fan" and (
                    "drain" in node.flags or (node.base == "down" and not node.up)
                ):
                    world.admin(node.name, state="undrain" if "drain" in node.flags else "resume")
            world.run(45, every=45)
            self.nothing_foreign_or_busy_is_deleted_and_no_slice_exists_twice()
            self.no_quota_is_exceeded_and_nothing_is_bought_past_a_limit()
            for job in world.slurm.jobs.values():
                if job.state == "RUNNING":
                    world.slurm.end(job)
                elif job.reason == "JobHeldUser":
                    world.slurm.scontrol("release", str(job.id))
            with world.running() as current:
                if self.out_of_sight() and last.state == "COMPLETED":
                    found = survey(current(), lambda it: it.number < 2, orphans_only=True, force=True)
                    clean(current, found, lambda _: None)
            assert not any(world.pool(name).stuck for name in world.pools), world
            if self.at_rest():
                return
        raise AssertionError(f"it never came to rest:\n{world}")

    def drain_comes_back(self, name):
        """It is put back once Slurm has powered the node down, which waits for the node's job."""
        node = self.world.slurm.nodes[name]
        for _ in range(10):
            about_to_be_wiped = "power_down" in node.flags and "powering_down" not in node.flags
            if node.reason == "bad fan" and not node.free and not about_to_be_wiped:
                return True
            for job in self.world.slurm.jobs.values():
                if job.active and node in job.nodes:
                    self.world.slurm.end(job, "CANCELLED")
            self.world.run(1, every=1)
        return False

    def at_rest(self):
        world = self.world
        static = ["a-0"] if "static_slices" in self.pool else []
        idle = [f"a-{number}" for number in range(self.pool["slices"]) if f"a-{number}" not in static]
        stopped = [
            f"lab-{name}"
            for name in idle
            if "when_idle" in self.pool and world.slices().get(name) == "STOPPED"
        ]
        kept = (*(f"lab-{name}" for name in static), *stopped)
        return (
            not any(job.active or job.state == "PENDING" for job in world.slurm.jobs.values())
            and all(map(world.free, idle))
            and all(
                world.workers.alive(it.worker) and it.free
                for name in static
                for it in world.slurm.hosts_of(name)
            )
            and [it for it in world.google.resources() if not it.name.startswith(kept)] == self.planted
        )
