import os
import pwd
import subprocess
import sys

import pytest

pytestmark = pytest.mark.root

NOBODY = pwd.getpwuid(65534)
PRELUDE = f"""
import os, pathlib, sys
from slurm_tpu.cli.privileges import as_slurm_user, become_slurm_user
from slurm_tpu.core.site import Site
site, directories = Site(settings=dict(slurmuser="{NOBODY.pw_name}")), [pathlib.Path(sys.argv[1])]
def show():
    print(*os.getresuid(), *os.getresgid(), os.environ["HOME"], os.environ["USER"])
"""


def identities(code, directory):
    environ = os.environ | {"HOME": "/home/ada", "USER": "ada"}
    said = subprocess.check_output([sys.executable, "-c", PRELUDE + code, directory], env=environ, text=True)
    assert directory.stat().st_uid == NOBODY.pw_uid
    return said.splitlines()


def test_a_command_that_becomes_slurm_user_has_no_way_back(tmp_path):
    uid, gid = NOBODY.pw_uid, NOBODY.pw_gid
    assert identities("become_slurm_user(site, directories); show()", tmp_path / "state") == [
        f"{uid} {uid} {uid} {gid} {gid} {gid} {NOBODY.pw_dir} {NOBODY.pw_name}"
    ]


def test_apply_is_slurm_user_for_a_while_and_then_who_it_was(tmp_path):
    code = "show()\nwith as_slurm_user(site, directories): show()\nshow()"
    before, during, after = identities(code, tmp_path / "state")
    uid, gid = NOBODY.pw_uid, NOBODY.pw_gid
    assert during == f"{uid} {uid} 0 {gid} {gid} 0 {NOBODY.pw_dir} {NOBODY.pw_name}"
    assert after == before


def test_a_python_that_slurm_user_cannot_read_is_named(tmp_path):
    private = tmp_path / "private"
    private.mkdir(mode=0o700)
    (private / "python").symlink_to(sys.base_prefix)
    code = PRELUDE + "become_slurm_user(site, [])"
    environ = os.environ | {"PYTHONHOME": str(private / "python")}
    done = subprocess.run([sys.executable, "-c", code, tmp_path], env=environ, capture_output=True, text=True)
    assert f"SlurmUser ({NOBODY.pw_name}) cannot read the Python in {private}/python;" in done.stderr
