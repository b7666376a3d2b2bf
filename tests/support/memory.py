"""Directories in memory, for state that a test writes thousands of times.

Each reconcile syncs the state database several times. On a disk, that is most of a simulated cluster's time.
"""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

_MEMORY = "/dev/shm"


@contextmanager
def directory_in_memory():
    """On disk if need be. In a container it may be small and unable to hold programs."""
    parent = _MEMORY if os.access(_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="slurm-tpu-", dir=parent) as name:
        yield Path(name)
