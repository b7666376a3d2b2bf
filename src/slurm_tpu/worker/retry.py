"""Trying again until a deadline."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from slurm_tpu.worker.errors import Failure

T = TypeVar("T")


def persist(action: Callable[[], T], until: float) -> T:
    """Tries at least once, and raises the last Failure."""
    while True:
        try:
            return action()
        except Failure as error:
            if time.time() >= until:
                raise
            logging.warning("%s (trying again)", error)
        time.sleep(0.5)
