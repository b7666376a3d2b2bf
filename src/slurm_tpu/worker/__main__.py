"""The worker's commands.

The startup script runs `boot`; systemd runs `watch`, `userdb` and `chips`;
and Slurm runs `step` and `task-ended`.
"""

import logging
import os
import signal
import sys
from pathlib import Path

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.node import Node

_COMMANDS = ("boot", "watch", "userdb", "chips", "step", "task-ended")


def main(command: str, machine: Machine) -> None:
    # Imported late, since `step` delays every job step and needs no HTTP.
    if command == "step":
        from slurm_tpu.worker import step

        step.prepare(Node.load(machine), lambda pid: os.kill(pid, signal.SIGKILL))
        return
    if command in ("chips", "task-ended"):
        from slurm_tpu.worker import chip_check

        if command == "chips":
            chip_check.Service(Node.load(machine)).serve_forever()
        else:
            job, stepd = int(os.environ["SLURM_JOB_ID"]), int(os.environ["STEPD_PID"])
            chip_check.after_task(Node.load(machine), job, stepd)
        return
    if command == "userdb":
        from slurm_tpu.worker import userdb

        userdb.Server(Node.load(machine)).serve_forever()
        return
    from slurm_tpu.worker import boot, preemption
    from slurm_tpu.worker.metadata import HOST_VARIABLE, Metadata

    host = os.environ.get(HOST_VARIABLE) or "metadata.google.internal"
    metadata = Metadata(host, "https://{api}.googleapis.com", os.environ.get("STORAGE_EMULATOR_HOST", ""))
    if command == "boot":
        boot.boot(machine, metadata, boot.Stages())
    else:
        preemption.watch(metadata, Node.load(machine))


if __name__ == "__main__":
    if sys.argv[1:] not in ([command] for command in _COMMANDS):
        sys.exit(f"usage: python3 -m slurm_tpu.worker {'|'.join(_COMMANDS)} (only on a TPU host)")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s slurm-tpu: %(message)s")
    try:
        main(sys.argv[1], Machine(Path("/")))
    except Failure as error:
        sys.exit(f"slurm-tpu: {error}")
