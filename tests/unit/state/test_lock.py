import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from slurm_tpu.core.errors import Error
from slurm_tpu.state.lock import Lock
from tests.support.waiting import wait_for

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


@contextmanager
def holding(folder, first=""):
    command = [sys.executable, "-c", first + HOLDER, folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # Ctrl-Z stops no process of an orphaned group, which the tests' own may be.
    with subprocess.Popen(command, preexec_fn=os.setpgrp, **pipes) as holder:
        holder.stdout.readline()
        try:
            yield holder
        finally:
            holder.kill()


def hurried():
    """A clock on which each sleep takes a hundred times as long."""
    clock = SimpleNamespace(gained=0, monotonic=lambda: time.monotonic() + clock.gained)

    def sleep(seconds):
        time.sleep(seconds)
        clock.gained += 100 * seconds

    clock.sleep = sleep
    return clock


def test_a_holder_that_is_stopped_is_named_at_once_and_killed_within_two_minutes(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("slurm_tpu"), "propagate", True)
    clock = hurried()
    lock = Lock(tmp_path, clock)
    with holding(tmp_path) as holder:
        assert lock.problem() == ""
        holder.send_signal(signal.SIGSTOP)
        assert f"process {holder.pid} has held the lock" in wait_for(lock.problem)
        with lock.held():
            assert holder.wait() == -signal.SIGKILL
    assert "is stopped" in caplog.text and "it is killed at 1m" in caplog.text


def test_one_that_is_at_work_is_not_killed_so_soon(tmp_path):
    with holding(tmp_path) as holder:
        with pytest.raises(Error, match="has held the lock"), Lock(tmp_path, hurried()).held(timeout=120):
            pass
        assert holder.poll() is None


@pytest.mark.parametrize(
    "first",
    ["", "from slurm_tpu.reconciler import notify; notify.finish()"],
    ids=["alone", "after a notification"],
)
def test_ctrl_z_takes_effect_once_the_lock_is_free(tmp_path, first):
    with holding(tmp_path, first) as holder:
        holder.send_signal(signal.SIGTSTP)
        holder.stdin.write(b"\n"), holder.stdin.flush()
        assert os.WIFSTOPPED(os.waitpid(holder.pid, os.WUNTRACED)[1])
        with Lock(tmp_path, time).held(timeout=0):
            pass


def test_the_time_of_a_hold_that_has_ended_never_counts_against_the_next(tmp_path, monkeypatch):
    """The next may not have written its own yet, or the disk may be full."""
    clock = hurried()
    lock = Lock(tmp_path, clock)
    with lock.held():
        pass
    clock.gained += 3600
    monkeypatch.setattr(os, "pwrite", lambda *_: 0)
    with lock.held():
        assert lock.problem() == ""
