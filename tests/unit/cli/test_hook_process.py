"""Telling slurmctld's call from a person's, with real processes."""

import shutil
import subprocess
import sys

import pytest

ASK = """
import os, sys, time
from slurm_tpu.cli.hook_process import called_by_slurmctld
if "orphan" in sys.argv:
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        time.sleep(0.01)
print(called_by_slurmctld(os.environ))
"""
SLURMS = {"SLURM_CONF": "/nowhere/slurm.conf"}
A_PERSONS = SLURMS | {"HOME": "/nowhere", "PATH": "/usr/bin"}


@pytest.mark.parametrize(
    ("parent", "environ", "fate", "expected"),
    [
        ("slurmctld", SLURMS, "child", True),
        ("slurmscriptd", SLURMS, "child", True),
        ("slurmctld", A_PERSONS, "child", True),
        ("slurmctld-gone", SLURMS, "orphan", True),
        ("slurmctld-gone", SLURMS | {"PATH": "/set/by/a/wrapper"}, "orphan", True),
        ("wrapper", A_PERSONS | {"SLURM_RESUME_FILE": "/nowhere"}, "orphan", True),
        ("bash", A_PERSONS, "child", False),
        ("env -i", SLURMS, "child", False),
        ("nohup", A_PERSONS, "orphan", False),
        ("x) S 1 (slurmctld", A_PERSONS, "child", False),
    ],
)
def test_only_slurmctlds_call_is_taken_for_it(tmp_path, parent, environ, fate, expected):
    shell = shutil.copy("/bin/sh", tmp_path / parent)
    command = [shell, "-c", '"$@"; :', "sh", sys.executable, "-c", ASK, fate]
    done = subprocess.run(command, env=environ, start_new_session=True, capture_output=True, timeout=60)
    assert done.stdout.decode().strip() == str(expected)


def test_a_script_whose_session_has_lost_its_leader_is_still_a_persons():
    detach = """(while kill -0 $$ 2>&-; do sleep 0.01; done; sh -c '"$@"; :' sh "$@"; :) &"""
    command = ["/bin/sh", "-c", detach, "sh", sys.executable, "-c", ASK]
    with subprocess.Popen(command, env=SLURMS, start_new_session=True, stdout=subprocess.PIPE) as leader:
        leader.wait(60)  # Until it is reaped, `kill -0` still finds it.
        assert leader.communicate(timeout=60)[0].decode().strip() == "False"
