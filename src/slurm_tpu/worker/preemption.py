"""Slurm must hear of a preemption before jobs do: one that exits 0 on SIGTERM would count as done."""

import logging
import signal
import time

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
        # The shutdown can overtake the notice. systemd holds the jobs' SIGTERM back until we exit.
        if metadata.get("preempted") != "TRUE":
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
