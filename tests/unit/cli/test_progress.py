import signal
import threading
from pathlib import Path

import pytest

from slurm_tpu.cli import progress as module
from slurm_tpu.cli.progress import progress
from tests.support.waiting import wait_for


@pytest.fixture
def impatient(monkeypatch):
    for name in ("FIRST_ELSEWHERE", "SHORTEST_PAUSE", "LONGEST_PAUSE"):
        monkeypatch.setattr(module, name, 0.01)


def test_quick_work_prints_nothing(capsys):
    with progress("packing"):
        pass
    assert capsys.readouterr() == ("", "")


def test_slow_work_is_reported_as_it_changes_and_stays_one_line(impatient, capsys):
    doing, out = "packing", ""

    def shown(text):
        nonlocal out
        printed = capsys.readouterr()
        out += printed.out
        return text in printed.err

    with progress(lambda: doing):
        wait_for(lambda: shown("slurm-tpu: still packing ("), interval=0.02)
        doing = "looking for\na slice"
        wait_for(lambda: shown("slurm-tpu: still looking for a slice ("), interval=0.02)
    assert out == ""


def test_an_error_ends_the_reports():
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), progress("packing"):
        raise KeyboardInterrupt
    assert set(threading.enumerate()) <= before


def test_the_reports_take_no_ctrl_z_that_the_lock_puts_off():
    before, mask = set(threading.enumerate()), signal.pthread_sigmask(signal.SIG_BLOCK, ())
    with progress("reconciling"):
        (thread,) = set(threading.enumerate()) - before
        status = Path(f"/proc/self/task/{thread.native_id}/status").read_text()
        assert int(status.partition("SigBlk:")[2].split()[0], 16) >> (signal.SIGTSTP - 1) & 1
        assert signal.pthread_sigmask(signal.SIG_BLOCK, ()) == mask
