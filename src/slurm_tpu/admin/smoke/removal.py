"""Ending the job and deleting its slice, by the same rules as `cleanup`, and never under another job."""

from dataclasses import dataclass
from functools import partial

from slurm_tpu.admin.cleanup import TIMEOUT
from slurm_tpu.admin.smoke.evidence import Evidence
from slurm_tpu.core.actions import Action
from slurm_tpu.core.errors import Error
from slurm_tpu.core.faults import PERMANENT
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import NO_RECORD
from slurm_tpu.core.text import span
from slurm_tpu.planner import launch, running
from slurm_tpu.planner.slice import Slice
from slurm_tpu.planner.teardown import Teardown
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.loop import repeat
from slurm_tpu.reconciler.reconcile import Reconciliation, reconcile
from slurm_tpu.slurm.programs import SlurmError

_WHY = "the smoke test has ended"
STALL_TIMEOUT = 60
"""How long Slurm or Google may stay out of reach, or refuse, before the rest is left to the admin."""


def remove(current: Current, slice_id: SliceId, job_id: str, evidence: Evidence, *, ours: bool) -> str:
    """Why the slice is kept, if it is. Raises Error if it may remain against our will."""
    clock = current().clock
    removal = _Removal(slice_id, job_id, evidence, ours, clock.time())
    working_at = clock.time()
    for _ in repeat(current, removal.step, TIMEOUT, [str(slice_id)]):
        if removal.finished:
            return removal.kept
        if not removal.obstacle:
            working_at = clock.time()
        elif clock.time() > working_at + STALL_TIMEOUT:
            break
    why = removal.obstacle or f"it is still there after {span(TIMEOUT)}"
    raise Error(why if removal.cancelled else f"job {job_id} could not be cancelled: {why}")


@dataclass
class _Removal:
    slice_id: SliceId
    job_id: str
    evidence: Evidence
    ours: bool
    started_at: float
    cancelled: bool = False
    finished: bool = False
    kept: str = ""
    obstacle: str = ""

    def step(self, cluster: Cluster) -> Reconciliation:
        seen = reconcile(cluster, dry_run=True)
        self.obstacle = seen.slurm_problem
        if self.obstacle:
            return seen
        s = self._slice_in(seen)
        if others := [it for it in s.job_ids if it != self.job_id]:
            self.kept = f"job {others[0]} has the slice now"
        elif not self.ours:
            self.kept = "the slice was there before, and stays"
        try:
            if not self.cancelled or self.job_id in s.job_ids:
                self.cancelled = self._cancel(cluster, s)
                self.obstacle = "" if self.cancelled else "Slurm does not end it"
        except SlurmError as error:
            self.obstacle = str(error)
        if self.kept or not self.cancelled:
            self.finished = self.cancelled
            return seen
        return self._delete(cluster, s)

    def _cancel(self, cluster: Cluster, s: Slice) -> bool:
        """Whether the job has ended. One that has only just got its hosts is left to the next step."""
        # scancel fails for a job that has ended, so the job's state says whether it has worked.
        scancel = partial(cluster.slurm.programs.run, "scancel", check=False)
        scancel("--state=PENDING", self.job_id)
        # slurmctld freezes when it ends a job whose nodes have no address.
        actions: list[Action] = [*launch.placeholders(s)]
        if not self.kept:
            # From now on no other job takes the hosts, and the slice goes even if this process is killed.
            actions += running.power_down_asap(s, Reason(Code.ADMIN, _WHY))
        if errors := cluster.slurm.perform(actions):
            raise SlurmError(next(iter(errors.values())))
        if self.job_id in s.job_ids and s.active:
            scancel(self.job_id)
        return all(job.ended or job.state == "COMPLETING" for job in cluster.slurm.tasks(self.job_id))

    def _delete(self, cluster: Cluster, s: Slice) -> Reconciliation:
        # Hosts that do not answer would hold the cancelled job for a long time.
        overdue = cluster.clock.time() > self.started_at + running.COMPLETING_TIME
        force = overdue and s.job_ids == [self.job_id] and all(host.leaving for host in s.hosts)
        teardown = Teardown(
            frozenset([s.id]), orphans_only=False, force=force, started_at=self.started_at, why=_WHY
        )
        # A teardown gives up after a few refusals. Once Slurm has let go, the usual handlers keep trying.
        done = reconcile(cluster, teardown=None if s.released and not s.active else teardown)
        s, record = self._slice_in(done), cluster.store.state().slices.get(s.id, NO_RECORD)
        self.evidence.see(s.found, record)
        fault = record.last_call.fault if record.last_call and s.found else None
        refusal = fault if fault and fault.cause in PERMANENT else None
        self.obstacle = done.slurm_problem or str(s.unknown or refusal or "")
        # Only a 404 clears the record's zone, and only once no create can still land there.
        self.finished = not (self.obstacle or s.found or s.active or s.busy or record.location)
        return done

    def _slice_in(self, seen: Reconciliation) -> Slice:
        for s in seen.plan.slices:
            if s.id == self.slice_id:
                return s
        raise Error("the slice has left the config")
