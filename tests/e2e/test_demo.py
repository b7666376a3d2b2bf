import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.processes import processes_in
from tests.support.waiting import wait_for

CHECKOUT = Path(__file__).parents[2]
DEPENDENCIES = sysconfig.get_path("purelib")
HOSTS = [f"v6e16-[01]-{number}" for number in range(4)]
A_REAL_CLUSTER = {
    "SLURM_CONF": "/nowhere/slurm.conf",
    "SLURM_TPU_CONFIG": "/nowhere/slurm-tpu.yaml",
    "SLURM_JOB_ID": "999",
    "SBATCH_RESERVATION": "theirs",
    "SQUEUE_USERS": "nobody",
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(python, action, *args):
    run(
        python,
        "-m",
        "pip",
        action,
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--no-cache-dir",
        *args,
    )


@pytest.fixture
def outside():
    """A directory that any user can enter, with a copy of the source and an empty virtualenv."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        directory = Path(name)
        directory.chmod(0o755)
        junk = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(CHECKOUT / "src", directory / "source/src", ignore=junk)
        for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(CHECKOUT / file, directory / "source")
        run(sys.executable, "-m", "venv", "--without-pip", directory / "venv")
        # Named like this, a directory lends its packages but not its editable installs.
        packages = next(directory.glob("venv/lib/python*/site-packages"))
        (packages / "dependencies.pth").write_text(f"{DEPENDENCIES}\n{directory}/dependencies\n")
        yield directory


def install(outside, what):
    pip(outside / "venv/bin/python", "install", "--ignore-installed", what)
    shutil.rmtree(outside / "source")
    return outside / "venv/bin/slurm-tpu"


def install_wheel(outside):
    pip(sys.executable, "wheel", "--wheel-dir", outside, outside / "source")
    return install(outside, next(outside.glob("*.whl")))


def assert_ran_and_cleaned_up(story, times=1):
    for host in HOSTS:
        assert len(re.findall(f"{host} runs task", story)) == times, story
    table = r"slurm-tpu status\n(.*Pool .*\n)+.*SLICE.*\n(.*\n)*?.*v6e16-[01].*europe-west4-a"
    assert re.search(table, story), story
    assert story.endswith("nothing is left in the cloud.\n")


def test_the_demo_runs_from_a_wheel_and_ignores_a_real_cluster(outside):
    story = run(install_wheel(outside), "demo", cwd=outside, env=os.environ | A_REAL_CLUSTER)
    assert_ran_and_cleaned_up(story)


@pytest.mark.long
def test_a_job_outlives_a_stockout_in_an_install_from_a_git_url(outside):
    git = ("git", "-C", outside / "source", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy the source"]):
        run(*git, *step)
    story = run(
        install(outside, f"git+file://{outside}/source"), "demo", "--scenario", "stockout", cwd=outside
    )
    assert re.search(r"Job 1 was told: .*(stockout|capacity)", story), story
    assert_ran_and_cleaned_up(story)


@pytest.mark.long
def test_a_job_outlives_a_preemption():
    story = run(*SLURM_TPU, "demo", "--scenario", "preemption")
    assert re.search(r"Job 1 was told: .*preempted", story), story
    assert_ran_and_cleaned_up(story, times=2)


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
def test_no_process_outlives_an_interrupted_demo(ending):
    with subprocess.Popen(
        [*SLURM_TPU, "demo", "--scenario", "preemption"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as demo:
        try:
            directory = Path(re.search(r"/tmp/[\w-]+", demo.stdout.readline())[0])
            wait_for(lambda: "slurmd" in processes_in(directory))
        finally:
            os.killpg(demo.pid, ending)
        assert demo.communicate(timeout=60)[1] == ""
    if ending == signal.SIGKILL:
        wait_for(lambda: not processes_in(directory))
        shutil.rmtree(directory)
    else:
        assert (demo.returncode, processes_in(directory), directory.exists()) == (128 + ending, [], False)


def test_the_shell_sees_the_private_cluster():
    typed = "sinfo -h -o %P; slurm-tpu validate && echo valid"
    seen = run(
        *SLURM_TPU, "demo", "--shell", input=typed, env=os.environ | A_REAL_CLUSTER | {"SHELL": "/bin/sh"}
    )
    assert "\nv6e16*\n" in seen
    assert seen.endswith("\nvalid\n")


@pytest.mark.root
@pytest.mark.parametrize("address", ["127.0.1.1", "10.9.8.7", None])
@pytest.mark.long
def test_any_user_can_run_a_job_whatever_the_host_name_resolves_to(outside, address):
    """In namespaces of its own, with no network but loopback."""
    program = install_wheel(outside)
    (outside / "hosts").write_text("127.0.0.1 localhost\n" + (f"{address} desk\n" if address else ""))
    script = f"""
        echo desk > /proc/sys/kernel/hostname
        ip link set lo up
        ip address add 10.9.8.7/32 dev lo
        mount --bind hosts /etc/hosts
        mkdir dependencies
        mount --bind {DEPENDENCIES} dependencies
        exec setpriv --reuid=daemon --regid=daemon --clear-groups --reset-env \
            env SHELL=/bin/sh {program} demo --shell
    """
    typed = "srun sh -c 'echo $SLURMD_NODENAME $(id -un)'"
    seen = run("unshare", "--uts", "--net", "--mount", "sh", "-ec", script, input=typed, cwd=outside)
    for host in HOSTS:
        assert re.search(f"^{host} daemon$", seen, re.MULTILINE), seen
