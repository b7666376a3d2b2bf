"""Choosing a slice, and following the job through its stages. The hooks do the work, as for any job."""

import pwd
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from slurm_tpu.admin.smoke import job
from slurm_tpu.admin.smoke.evidence import Evidence
from slurm_tpu.admin.smoke.guesses import probe_slice
from slurm_tpu.admin.smoke.removal import remove
from slurm_tpu.admin.smoke.stages import Result, Stage, Status, diagnose
from slurm_tpu.core.cloud import CloudSlice, Phase
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.reasons import from_slurm
from slurm_tpu.core.records import NO_RECORD, SliceRecord
from slurm_tpu.core.text import count, span
from slurm_tpu.planner.slice import Slice
from slurm_tpu.reconciler.cluster import Cluster, Current
from slurm_tpu.reconciler.reconcile import reconcile
from slurm_tpu.slurm.programs import SlurmError

SLURM_TIMEOUT = 180
"""For a step that is Slurm's alone. Its scheduler and its power saving each run at least once a minute."""
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 3
_SYNC_IS_ABSENT = 15
"""After this long without a reconcile. By default the service makes one every 10 s."""


def choose_slice(cluster: Cluster, pool: str) -> Slice:
    """One that does not exist yet, if there is any. Nothing is changed."""
    cluster.insist_on_control()
    seen = reconcile(cluster, dry_run=True)
    if seen.slurm_problem:
        raise Error(f"{seen.slurm_problem}; nothing was bought")
    unreadable = seen.snapshot.listing.unreadable
    if all(location in unreadable for location in cluster.fleet.pools[pool].locations):
        raise Error(
            *seen.snapshot.listing.problems, "nothing was bought; `slurm-tpu doctor` says what to fix"
        )
    if (record := seen.snapshot.state.pools.get(pool)) and record.closed:
        raise Error(f"pool {pool} is {record.closed}; `slurm-tpu unpause {pool}` ends that")
    slices = [s for s in seen.plan.slices if s.id.pool == pool and s.pool and s.hosts]
    if not slices:
        raise Error(f"Slurm has no nodes of pool {pool}; run `slurm-tpu apply`")
    free = [s for s in slices if all(host.free for host in s.hosts) and not s.busy]
    usable = [s for s in free if is_new(s)] or [s for s in free if s.up or s.kept_stopped]
    if not usable:
        raise Error(f"no slice of pool {pool} is free; see `slurm-tpu status`, and try again when one is")
    return usable[-1]


def is_new(s: Slice) -> bool:
    """Only such a slice is the test's own to delete."""
    return not (s.found or s.active or s.static)


@dataclass(frozen=True)
class _Look:
    job: Job
    hosts: list[Host]
    found: CloudSlice | None
    record: SliceRecord

    @property
    def failure(self) -> str:
        if ours := from_slurm(self.job.admin_comment):
            return ours.text
        held = self.job.pending and "held" in self.job.reason.lower()
        if not (held or self.job.restarts or (self.job.ended and self.job.state != "COMPLETED")):
            return ""
        drained = next((f"; {host.name}: {host.reason}" for host in self.hosts if host.reason), "")
        return str(self.record.failure or f"the job is {self.job.state} ({self.job.reason}){drained}")

    @property
    def stage(self) -> Stage:
        """The one that is under way."""
        if self.job.state == "COMPLETED":
            return Stage.DELETE
        if self.job.pending:
            return Stage.ALLOCATE
        if self.job.state == "RUNNING" or all(host.up for host in self.hosts):
            return Stage.JOB
        if any(host.up for host in self.hosts) or (self.found and self.found.phase is Phase.READY):
            return Stage.BOOT
        return Stage.CREATE if self.found else Stage.REQUEST


class Trial:
    """Call `submit`, and then `finish` whatever happens. `show` gets each stage as it ends."""

    def __init__(self, current: Current, s: Slice, show: Callable[[Result], None]) -> None:
        self._current, self._slice, self._show = current, s, show
        self._clock, self._pool = current().clock, current().fleet.pools[s.id.pool]
        self._stage, self._since = Stage.SUBMIT, self._clock.time()
        self.job_id: str | None = None
        self.results: list[Result] = []
        self.evidence = Evidence(current().config.pools[s.id.pool])

    def submit(self, user: pwd.struct_passwd | None, options: Sequence[str]) -> None:
        try:
            self.job_id = job.submit(self._current(), self._slice, user, options)
        except SlurmError as error:
            self._fail(str(error))
        else:
            self._end("ok", f"job {self.job_id}")

    def finish(self, interrupted: Callable[[], bool]) -> None:
        try:
            if self.job_id:
                self._follow(self.job_id, interrupted)
        except Error as error:
            self._fail(str(error))
        finally:
            while self._stage is not Stage.DELETE:
                self._end("skipped")
            self._delete()

    def _follow(self, job_id: str, interrupted: Callable[[], bool]) -> None:
        waiting_for = ""
        while not interrupted():
            self._stand_in_for_sync()
            try:
                look = self._look(job_id)
            except SlurmError as error:
                waiting_for = str(error)
            else:
                if look.failure:
                    return self._fail(" ".join(filter(None, (look.failure, self._output(job_id).text))))
                self._advance_to(look.stage, job_id)
                if self._stage is Stage.DELETE:
                    return probe_slice(self._current().cloud.project, self.evidence)
                waiting_for = self._waiting_for(look)
            if (waited := self._clock.time() - self._since) > self._timeout():
                return self._fail(f"it took over {span(self._timeout())}; {waiting_for}")
            self._clock.sleep(min(max(waited / 20, SHORTEST_PAUSE), LONGEST_PAUSE))
        return self._end("interrupted")

    def _stand_in_for_sync(self) -> None:
        """The hook ends once the slice exists, so without `sync` nothing would notice a failed boot."""
        cluster = self._current()
        quiet_for = self._clock.time() - cluster.store.last_summary().started_at
        if self._stage in (Stage.BOOT, Stage.JOB) and quiet_for > _SYNC_IS_ABSENT:
            with suppress(Error), cluster.lock.held():
                reconcile(self._current(), all_zones=True)  # Only such a one reads the boots' reports.

    def _look(self, job_id: str) -> _Look:
        cluster, s = self._current(), self._slice
        name = s.id.cloud_name(cluster.fleet.cluster)
        found = next((it for it in cluster.cloud.list(self._pool.locations).slices if it.name == name), None)
        record = cluster.store.state().slices.get(s.id, NO_RECORD)
        self.evidence.see(found, record)
        hosts, jobs = cluster.hosts(), cluster.slurm.tasks(job_id)
        if not jobs or not all(host.name in hosts for host in s.hosts):
            raise Error("Slurm no longer knows the job or its nodes")
        return _Look(jobs[0], [hosts[host.name] for host in s.hosts], found, record)

    def _waiting_for(self, look: _Look) -> str:
        if look.job.pending:
            return f"the job is pending ({look.job.reason})"
        if look.record.last_call and look.record.last_call.fault:
            return f"the last request ended with {look.record.last_call.fault}"
        return (
            f"the job is {look.job.state}, and the slice {look.found.shown_state if look.found else 'absent'}"
        )

    def _timeout(self) -> float:
        """While a slice is on its way, the planner's own deadlines come first and give a better reason."""
        if self._stage in (Stage.CREATE, Stage.BOOT):
            return self._pool.launch_timeout
        return SLURM_TIMEOUT + (job.TIME_LIMIT if self._stage is Stage.JOB else 0)

    def _advance_to(self, stage: Stage, job_id: str) -> None:
        order, s = list(Stage), self._slice
        while order.index(self._stage) < order.index(stage):
            if self._stage in (Stage.REQUEST, Stage.CREATE, Stage.BOOT) and s.up:
                self._end("skipped")
            else:
                self._end("ok", self._detail(job_id))

    def _detail(self, job_id: str) -> str:
        evidence, hosts = self.evidence, count(len(self._slice.hosts), "host")
        if self._stage is Stage.ALLOCATE:
            return hosts
        if self._stage is Stage.CREATE and evidence.sightings:
            return f"in {evidence.sightings[-1].zone}"
        if self._stage is Stage.BOOT:
            return f"{hosts} registered"
        if self._stage is Stage.JOB and (output := self._output(job_id)).hosts:
            devices = " or ".join(map(str, sorted(output.devices)))
            return f"a step ran on {count(output.hosts, 'host')}, with {devices} TPU devices each"
        return ""

    def _output(self, job_id: str) -> job.Output:
        with suppress(SlurmError):
            self.evidence.output = job.output(self._current(), job_id)
        return self.evidence.output

    def _delete(self) -> None:
        if not self.job_id:
            self._end("skipped")
            return
        try:
            kept = remove(self._current, self._slice.id, self.job_id, self.evidence, ours=is_new(self._slice))
        except Error as error:
            self._fail(str(error))
        else:
            self._end("skipped" if kept else "ok", kept or "Google no longer has it")

    def _fail(self, why: str) -> None:
        stage, fix = diagnose(self._stage, why)
        self._advance_to(stage, self.job_id or "")
        self.evidence.failure = self.evidence.failure or why
        self._end("failed", why, fix)

    def _end(self, status: Status, detail: str = "", fix: str = "") -> None:
        now, order = self._clock.time(), list(Stage)
        seconds = None if status == "skipped" else round(now - self._since, 1)
        self.results.append(Result(self._stage.value, status, seconds, detail, fix))
        if status == "ok":
            self.evidence.passed.add(self._stage)
        self._stage, self._since = order[min(order.index(self._stage) + 1, len(order) - 1)], now
        self._show(self.results[-1])
