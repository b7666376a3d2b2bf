"""`boot` from the startup script, `watch` and `userdb` from systemd, `step` from slurmd."""

import logging
import os
import signal
import sys
from pathlib import Path

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.node import Node


def main(command: str, machine: Machine) -> None:
    # Imported late, since `step` delays every job step and needs no HTTP.
    if command == "step":
        from slurm_tpu.worker import step

        step.prepare(Node.load(machine), lambda pid: os.kill(pid, signal.SIGKILL))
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
    if sys.argv[1:] not in (["boot"], ["watch"], ["userdb"], ["step"]):
        sys.exit("usage: python3 -m slurm_tpu.worker boot|watch|userdb|step (only on a TPU host)")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s slurm-tpu: %(message)s")
    try:
        main(sys.argv[1], Machine(Path("/")))
    except Failure as error:
        sys.exit(f"slurm-tpu: {error}")
