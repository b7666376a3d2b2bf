"""The researchers of the soak, and the record of what their jobs did."""

import time
from collections import Counter

REQUEUE_TIMEOUT = 90
JUST_ENDED = 5
"""A job that exits 0 just before a preemption notice cannot be told from one that the notice ended."""
_UNIX_TIME = {"SLURM_TIME_FORMAT": "%s"}

# A slice that is lost between a job's last line and slurmd's report of it makes any scheduler run the job
# again. So the jobs and the preemptions take turns at that moment: see `Jobs.none_is_ending`.
_SCRIPT = """
me=${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}
step() {{
    # On any cluster, srun fails if slurmctld is away when it asks for its step. Nothing has run then.
    away="reset by peer|Zero Bytes|Unable to contact|timed out"
    until said=$(srun "$@" 2>&1); do
        echo "$said"
        echo "$said" | grep -Eq "Unable to (confirm allocation|create step).*($away)" || exit 1
    done
}}
rm -f ending-$me
echo $me >> starts
step --gres=tpu:4 sleep {seconds}
touch ending-$me
while [ -e preempting ]; do sleep 0.2; done
step true
echo $me >> ends
"""


class Jobs:
    def __init__(self, lab, chance):
        self._lab, self._chance = lab, chance
        self.states, self.cancelled, self.counts = {}, set(), Counter()
        self._depended_on, self._failed_since = set(), {}

    def submit(self, pool, nodes):
        kind = self._chance.choice(["plain", "plain", "array", "dependency"])
        args = ["-p", pool, f"-N{nodes}"]
        earlier = [it for it in self.unfinished if it not in self.cancelled]
        if kind == "dependency" and earlier:
            parent = self._chance.choice(earlier)
            self._depended_on.add(parent)
            args += [
                f"--dependency=afterok:{parent}",
                f"--kill-on-invalid-dep={self._chance.choice(['yes', 'no'])}",
            ]
            self.counts["dependent jobs"] += 1
        elif kind == "array":
            args.append("--array=0-2")
            self.counts["arrays"] += 1
        job = self._lab.sbatch(*args, script=_SCRIPT.format(seconds=self._chance.randint(1, 30)))
        names = [f"{job}_{task}" for task in range(3)] if kind == "array" else [str(job)]
        self.states |= dict.fromkeys(names, "PENDING")

    def cancel_one(self):
        if choices := [it for it in self.unfinished if it not in self._depended_on]:
            job = self._chance.choice(choices)
            self.cancelled.add(job)
            self._lab.attempt("scancel", job)

    def refresh(self):
        """Slurm forgets a job after MinJobAge, so this keeps the last state that it showed."""
        listed = self._lab.attempt("squeue", "-hr", "-tall", "-o", "%i %T")
        shown = dict(map(str.split, listed.stdout.splitlines()))
        # An array's task that is cancelled before it starts leaves no record.
        self.states |= dict.fromkeys(self.cancelled if listed.returncode == 0 else (), "CANCELLED")
        self.states |= {job: state for job, state in shown.items() if job in self.states}
        for job, state in self.states.items():
            if state not in ("FAILED", "NODE_FAIL", "CANCELLED") or job in self.cancelled:
                self._failed_since.pop(job, None)
            elif time.monotonic() > self._failed_since.setdefault(job, time.monotonic()) + REQUEUE_TIMEOUT:
                raise AssertionError(f"job {job} is {state}, and has not been requeued")

    @property
    def unfinished(self):
        def is_over(job, state):
            return state == "COMPLETED" or (job in self.cancelled and state not in ("PENDING", "RUNNING"))

        return [job for job, state in self.states.items() if not is_over(job, state)]

    def none_is_ending(self, hosts):
        """Call it while the file `preempting` exists, which keeps any other job from its last lines."""
        layout = ("-o", "%i %T %e")
        listed = self._lab.attempt("squeue", "-hr", "-tall", "-w", ",".join(hosts), *layout, env=_UNIX_TIME)
        return listed.returncode == 0 and not any(
            state in ("RUNNING", "COMPLETING") or (end.isdecimal() and int(end) > time.time() - JUST_ENDED)
            for job, state, end in map(str.split, listed.stdout.splitlines())
            if (self._lab.work / f"ending-{job}").exists()
        )

    def check(self):
        """Every job has run to its end exactly once, or was cancelled."""
        ends = Counter(self._lines("ends"))
        wrong = {
            job: (state, f"{ends[job]} ends")
            for job, state in self.states.items()
            if not (ends[job] <= 1 if job in self.cancelled else (state, ends[job]) == ("COMPLETED", 1))
        }
        assert not wrong, wrong

    def summary(self):
        starts = self._lines("starts")
        return {
            "jobs": len(self.states),
            "completed": sum(state == "COMPLETED" for state in self.states.values()),
            "cancels": len(self.cancelled),
            "repeated starts": len(starts) - len(set(starts)),
            **self.counts,
        }

    def _lines(self, name):
        path = self._lab.work / name
        return path.read_text().split() if path.exists() else []
