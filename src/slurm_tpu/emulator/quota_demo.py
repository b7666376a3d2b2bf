"""Two sizes share one quota: a large job waits for two small ones, whose idle slices then make room."""

from typing import Any

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from slurm_tpu.emulator.demo import TASK, ZONE, Demo

CHIPS = 16
_UNTIL_TOLD = "until [ -e small-jobs-may-end ]; do sleep 0.2; done"


class QuotaDemo(Demo):
    def _config(self, idle_time: str) -> dict[str, Any]:
        """Idle slices would stay for an hour, so any that goes is making room."""
        pool = {"accelerator": "v6e", "sizes": [8, 16], "zones": [ZONE], "idle_time": "1h"}
        return {
            "quotas": {"grant": {"generation": "v6e", "zones": [ZONE], "chips": CHIPS, "free": True}},
            "budget": {"monthly": 0},
            "pools": {"v6e": pool | {"partition": {"MaxTime": 10}}},
        }

    def play(self, scenario: str | None) -> None:
        self._tell(f"The partitions v6e-8 and v6e-16 share {CHIPS} chips. Submitting two jobs to v6e-8.")
        small = [self._submit("v6e-8", _UNTIL_TOLD) for _ in range(2)]
        self._follow(small[0], "both to start", lambda: all(self._is(job, "RUNNING") for job in small))

        self._tell("They run, on all the chips. Submitting a job to v6e-16.")
        large = self._submit("v6e-16", f"srun sh -c '{TASK}'")
        self._follow(large, "the job to be told why it waits", lambda: "in use" in self._why(large))
        self._tell(f"$ slurm-tpu why {large}", *self._why(large).splitlines())

        self._tell("The small jobs end. Their slices would stay for an hour, but their chips are needed.")
        (self.sandbox.cluster.dir / "work/small-jobs-may-end").touch()
        self._follow(large, "the large job to complete", lambda: self._is(large, "COMPLETED"))
        deleted = ", ".join(sorted({each.name for each in self.sandbox.cloud.deletions()}))
        self._tell(f"Deleted to make room: {deleted}.")
        requeues = self._job(large, "RestartCnt")
        self._tell(
            f"The large job has completed, with {requeues} requeues. Its output:", *self._output(large)
        )

    def _submit(self, pool: str, script: str) -> str:
        return self._run("sbatch", "--parsable", "-p", pool, "--wrap", script).strip()

    def _is(self, job: str, state: str) -> bool:
        return self._job(job, "State") == state

    def _why(self, job: str) -> str:
        return self._run(*SLURM_TPU, "why", job, check=False)
