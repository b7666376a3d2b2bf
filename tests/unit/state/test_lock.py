import subprocess
import sys
import time

import pytest

from slurm_tpu.core.errors import Error
from slurm_tpu.state.lock import Lock

HOLDER = """
import pathlib, sys, time
from slurm_tpu.state.lock import Lock
with Lock(pathlib.Path(sys.argv[1]), time).held():
    print(flush=True), input()
"""


def test_it_keeps_others_out_until_its_holder_is_killed(tmp_path):
    lock, command = Lock(tmp_path / "state", time), [sys.executable, "-c", HOLDER, tmp_path / "state"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(Error, match="has held the lock"), lock.held(timeout=0.1):
            pass
        holder.kill()
    with lock.held(timeout=0):
        pass


def test_where_its_file_cannot_be_made_it_still_keeps_others_out(tmp_path):
    (tmp_path / "lock").mkdir()
    lock = Lock(tmp_path, time)
    with lock.held(), pytest.raises(Error, match="has held the lock"), lock.held(timeout=0):
        pass
