"""The jobs on sizes that share the quota, through the real planner, state database and Google layer."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from benchmarks.sharing.backfill import Booking, startable
from benchmarks.sharing.workload import CHIPS, DAY, Job, Starts
from tests.support.memory import directory_in_memory
from tests.support.world import A, World

CREATE_SECONDS, DELETE_SECONDS, IDLE_TIME = 240, 90, 600
STEP = 10
"""The interval of `sync --watch`."""
LONGEST_REST = 600


def replay(jobs: Sequence[Job]) -> Starts:
    pool = {"accelerator": "v6e", "sizes": sorted({job.chips for job in jobs}), "idle_time": IDLE_TIME}
    quotas = {"grant": {"generation": "v6e", "zones": [A], "chips": CHIPS}}
    cloud = {"create_seconds": CREATE_SECONDS, "delete_seconds": DELETE_SECONDS, "tpu_chip_quota": CHIPS}
    with directory_in_memory() as state_dir:
        return _Day(World(state_dir, {"v6e": pool}, quotas=quotas, emulator=cloud), jobs).run()


class _Day:
    def __init__(self, world: World, jobs: Sequence[Job]) -> None:
        self._world, self._dawn = world, world.clock.now
        self._coming = deque(jobs)
        self._pending: list[Job] = []
        self._licensed: dict[Job, tuple[float, Any]] = {}
        """Since when, and the job as the simulated Slurm has it."""
        self._starts: Starts = {}

    def run(self) -> Starts:
        seen, synced_at = None, 0.0
        while self._coming or self._pending or self._licensed:
            now = self._world.clock.now - self._dawn
            if now > 10 * DAY:
                raise RuntimeError(f"some jobs never ran:\n{self._world}")
            if self._end_jobs(now) | self._take_submissions(now):
                self._hand_out_licenses(now)
            self._world.tick()
            # The planner is called when anything has changed, by its own doing too.
            if (state := self._state()) != seen or now >= synced_at + LONGEST_REST:
                seen, synced_at = state, now
                self._world.sync()
                self._world.check()
            self._world.clock.now += STEP
        return self._starts

    def _end_jobs(self, now: float) -> bool:
        before = len(self._licensed)
        for job, (_, in_slurm) in list(self._licensed.items()):
            if in_slurm.restarts:
                raise RuntimeError(f"job {in_slurm.id} was requeued:\n{self._world}")
            if in_slurm.state == "RUNNING":
                self._starts[job] = in_slurm.started_at - self._dawn
                if now >= self._starts[job] + job.seconds:
                    self._world.slurm.end(in_slurm)
                    del self._licensed[job]
        return len(self._licensed) < before

    def _take_submissions(self, now: float) -> bool:
        before = len(self._pending)
        while self._coming and self._coming[0].submitted <= now:
            self._pending.append(self._coming.popleft())
        return len(self._pending) > before

    def _hand_out_licenses(self, now: float) -> None:
        """A job holds its license while its slice is made, and its time limit counts from when it runs."""
        running = [
            Booking(now, max(self._starts.get(job, since) + job.time_limit, now + STEP), job.chips)
            for job, (since, _) in self._licensed.items()
        ]
        for job in list(startable(self._pending, running, now)):
            self._pending.remove(job)
            self._licensed[job] = (now, self._world.slurm.submit(f"v6e-{job.chips}"))

    def _state(self) -> object:
        nodes = [(it.base, frozenset(it.flags), it.address) for it in self._world.slurm.nodes.values()]
        return nodes, self._world.slices(), [in_slurm.state for _, in_slurm in self._licensed.values()]
