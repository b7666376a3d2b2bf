"""Starting the key's delivery beside a hook or `sync`, so that neither waits for a worker."""

import logging
import os
import threading
from pathlib import Path

from slurm_tpu.cli import hook_process
from slurm_tpu.cli.wiring import Live
from slurm_tpu.reconciler.cluster import Current
from slurm_tpu.reconciler.keys.courier import Courier

log = logging.getLogger(__name__)


def start_beside_hook(current: Current) -> None:
    """Call this before the first reconcile, so that the child inherits no lock and no connection."""
    hook = os.getpid()
    if not (current().config.worker.key.delivered and hook_process.fork_out_of_sight()):
        return
    try:
        Courier(current).run_for_hook(lambda: os.getppid() == hook)
    except OSError as error:
        log.error("the key's delivery is left to `slurm-tpu sync`: %s", error)
    finally:
        os._exit(0)  # The rest of the stack is the hook's.


def start_beside_sync(option: Path | None) -> None:
    """The thread reads the config for itself, so that `sync` never sees one that is half reloaded."""
    threading.Thread(target=Courier(Live(option, writes=False)).run_forever, daemon=True).start()
