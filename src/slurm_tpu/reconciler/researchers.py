"""What a reconcile does for researchers once the slices are seen to. No slice depends on any of it."""

import logging
from itertools import chain, islice

from slurm_tpu.core.actions import OnJob
from slurm_tpu.core.batches import batched
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.jobs import Job
from slurm_tpu.planner.moves import Move, moves
from slurm_tpu.planner.plan import Plan
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.programs import NoAnswer, Programs, SlurmError
from slurm_tpu.slurm.writing import PER_COMMAND
from slurm_tpu.usage.publishing import outdated

log = logging.getLogger(__name__)

MOST_UPDATES = 100
"""Of jobs, and of nodes, in one reconcile. Each is a command, and the hooks may be waiting for the lock."""
_NO_VERDICT = ("no longer pending", "temporarily unavailable", "Interrupted system call")
"""The last two are a stale errno, with which newer releases may answer if they have no slurmdbd."""


def serve(cluster: Cluster, snapshot: Snapshot, plan: Plan) -> None:
    """Publishes what `pools` and `why` show, and moves jobs between sizes. The next reconcile retries."""
    programs, now = cluster.slurm.programs, cluster.clock.time()
    # A move writes the job's whole comment, which the plan may just have changed.
    changed = {action.job.id for action in plan.actions if isinstance(action, OnJob)}
    jobs = (job for job in snapshot.jobs.values() if job.id not in changed)
    try:
        for move in islice(moves(jobs, plan.slices, cluster.fleet, now), MOST_UPDATES):
            _move(programs, move)
        for extra, names in islice(outdated(plan, cluster.fleet, now).items(), MOST_UPDATES):
            for batch in batched(names, PER_COMMAND):
                programs.run("scontrol", "update", f"nodename={fold(batch)}", f"extra={extra}")
    except SlurmError as error:
        log.warning("`slurm-tpu pools` may be out of date for now: %s", error)


def _move(programs: Programs, move: Move) -> None:
    """The submit filter sets the nodes and licenses. Slurm refuses all of it if the job has just started."""
    job, old, new = move.job, ",".join(move.job.partitions), ",".join(move.pools)
    refusal = _update(programs, job, f"partition={new}", f"admincomment={move.admin_comment}")
    if not refusal:
        log.info("job %s was moved from %s to %s", job.id, old, new)
    elif any(words in refusal for words in _NO_VERDICT):
        log.info("job %s was not moved to %s: %s", job.id, new, refusal)
    else:
        log.info("job %s stays in %s, and gives up %s: %s", job.id, old, new, refusal)
        # Slurm finds some faults only after it has made the change. A site's script may refuse any partition.
        note = f"admincomment={move.comment_if_refused}"
        if _update(programs, job, f"partition={old}", note):
            _update(programs, job, note)


def _update(programs: Programs, job: Job, *changes: str) -> str:
    """Slurm's refusal, if any."""
    try:
        programs.run("scontrol", "update", f"jobid={_for_scontrol(job)}", *changes)
    except NoAnswer:
        raise
    except SlurmError as error:
        return str(error)
    return ""


def _for_scontrol(job: Job) -> str:
    """It takes no step in a range of tasks, as in 7_[0-8:2]."""
    if ":" not in job.id:
        return job.id
    tasks = islice(chain.from_iterable(job.task_ranges), PER_COMMAND)
    return f"{job.id.partition('_')[0]}_[{','.join(map(str, tasks))}]"
