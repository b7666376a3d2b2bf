"""Slurm must hear of a preemption before jobs do: one that exits 0 on SIGTERM would count as done."""

import logging
import signal
import time
from contextlib import suppress

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.node import Node

REASON = "slurm-tpu: preemption notice"
_ATTEMPTS = 3


def watch(metadata: Metadata, node: Node) -> None:
    """Returns after a notice, or after SIGTERM."""
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        metadata.wait_for("preempted", "TRUE")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except KeyboardInterrupt:
        # systemd holds the jobs' SIGTERM back until we exit.
        if not (_has_notice(metadata) or _shuts_down_under_a_job(node)):
            return
    logging.info("preemption notice: taking %s down", node.name)
    for left in reversed(range(_ATTEMPTS)):
        try:
            node.ask("scontrol", "update", f"nodename={node.name}", "state=down", f"reason={REASON}")
            return
        except Failure:
            if not left:
                raise
            time.sleep(0.5)


def _has_notice(metadata: Metadata) -> bool:
    """The shutdown can overtake the notice."""
    with suppress(Failure):
        return metadata.get("preempted") == "TRUE"
    return False


def _shuts_down_under_a_job(node: Node) -> bool:
    """Host maintenance, and the end of a flex-start run or a reservation, need not set `preempted`."""
    with suppress(Failure):
        state = node.machine.run("systemctl", "show", "--property=SystemState", "--value", timeout=5)
        return state == "stopping" and bool(node.jobs(here=True))
    return False
