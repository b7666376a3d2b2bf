"""A job's time to checkpoint. The host that runs its batch script signals it, and waits until it has saved.

The job is requeued only by taking down a node that has a notice. However often and however late that is done,
it ends no run but the one on that node.
"""

import logging
import signal
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial

from slurm_tpu.worker import exit_hold, job_signal, tasks
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.job_signal import Request
from slurm_tpu.worker.node import Node
from slurm_tpu.worker.retry import persist
from slurm_tpu.worker.runs import REASON, Run, runs_here, with_notice
from slurm_tpu.worker.tasks import Process

_LONGEST_OUTAGE = 600
"""How long a host that outlives the notice keeps a script's exit from a controller that does not answer."""
_POLL = 1


def give(node: Node, run: Run, ends: float) -> None:
    """Returns when the run is over."""
    processes = tasks.of_script(node, run.number)
    if run.batch and not processes:  # It is still being launched, or has just ended.
        persist(partial(_end, node, run), ends)
        return
    with exit_hold.held(processes[0].pid) if processes else nullcontext():
        saving = _signal(node, run, processes, ends)
        if _await_saving(node, run, saving, ends):
            persist(partial(_end, node, run), ends + _LONGEST_OUTAGE)
            return
    # It has requeued itself, or was cancelled. Slurm before 24.11 would never finish that on a down node.
    while time.time() < ends and _state(node, run) == "COMPLETING":
        time.sleep(_POLL / 4)
    persist(partial(_end, node, run), ends)


def _end(node: Node, run: Run) -> None:
    # Without an id, this is the host with the notice, though it could not tell Slurm.
    if doomed := with_notice(node, run.hosts) if run.id else [node.name]:
        logging.info("taking down %s", ",".join(doomed))
        node.ask("scontrol", "update", f"nodename={','.join(doomed)}", "state=down", f"reason={REASON}")


def _signal(node: Node, run: Run, processes: Sequence[Process], ends: float) -> Sequence[Process]:
    """Returns the processes whose exit shows that the job has saved."""
    script, sruns = processes[:1], [it for it in processes if it.name == "srun"]
    request = _request(node, run, script or tasks.of_steps(node, run.number))
    number = request.number if request else signal.SIGTERM
    logging.info("sending signal %d to job %s", number, run.id)
    if request and request.script_only and script:
        direct, steps = script, False
    elif sruns:
        # As at any other end of a job, SIGTERM keeps the script from going on. srun would kill its tasks.
        direct, steps = [it for it in script if not request and it not in sruns], True
    else:
        direct, steps = processes, True
    for process in direct:
        process.signal(number)
    if steps:
        _signal_steps(node, run, number, until=(time.time() + ends) / 2)
    with suppress(Failure):
        left = max(ends - time.time(), 0)
        node.ask("scontrol", "notify", str(run.number), f"{REASON}: the job has {left:.0f} s to save")
    return [*script, *direct, *(sruns if steps else ())]


def _signal_steps(node: Node, run: Run, number: int, until: float) -> None:
    def send() -> None:
        # A second try must not reach the job's next run.
        if any((it.number, it.state) == (run.number, "RUNNING") for it in runs_here(node)):
            node.ask("scancel", "--quiet", f"--signal={number}", run.id)

    with suppress(Failure):
        if run.id:
            persist(send, until)
            return
    logging.warning("without the controller, only the tasks on this host get the signal")
    for process in tasks.of_steps(node, run.number):
        process.signal(number)


def _request(node: Node, run: Run, processes: Sequence[Process]) -> Request | None:
    environ = processes[0].environ if processes else {}
    script = tasks.script_text(node, run.number)
    submit_line, command = _submission(node, run) if run.id else ("", "")
    return job_signal.requested(submit_line, command, environ, script)


def _submission(node: Node, run: Run) -> tuple[str, str]:
    """The command line, and the program or script that it names.

    Recent releases show the line. In older ones only the accounting database has it, if there is one.
    """
    with suppress(Failure):
        shown = node.ask("scontrol", "show", "job", run.id, timeout=2)
        command = shown.partition("\n   Command=")[2].partition("\n")[0]
        if line := shown.partition("\n   SubmitLine=")[2]:
            return line.partition("\n   WorkDir=")[0], command
        return node.ask("sacct", "-XnP", f"--jobs={run.id}", "--format=SubmitLine", timeout=2), command
    return "", ""


def _await_saving(node: Node, run: Run, saving: Sequence[Process], ends: float) -> bool:
    """Whether the job is still running."""
    while True:
        look_at = min(time.time() + _POLL, ends)
        while not (saved := bool(saving) and not any(it.alive for it in saving)) and time.time() < look_at:
            time.sleep(0.05)
        running = _state(node, run) in ("RUNNING", None)
        if saved or not running or time.time() >= ends:
            return running


def _state(node: Node, run: Run) -> str | None:
    """Empty once it has left this node, and None if the controller does not answer."""
    with suppress(Failure):
        return next((it.state for it in runs_here(node) if it.number == run.number), "")
    return None
