"""`slurm-tpu run`. It lives here because batch scripts run on a worker, which has only this package."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import last_lines

_USAGE = "usage: slurm-tpu run -- COMMAND [ARG]..."
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Such as salloc's shell, which holds no CPUs.

# srun gives all tasks one environment, so each looks up its own slice. Slurm signals every process of a task;
# this shell survives the signals in order to keep a failure's exit status. srun reports the highest status,
# which would be the 143 of the tasks that it kills after the failure, so those exit with 1. The pause lets
# hosts that fail in the same way report their own error first.
_TASK = """\
trap : {{1..31}} {{34..64}}; trap _ended=yes TERM
case $SLURMD_NODENAME in {cases} esac
export MEGASCALE_SLICE_ID MEGASCALE_NUM_SLICES={slices} MEGASCALE_COORDINATOR_ADDRESS={address}
export MEGASCALE_PORT="${{MEGASCALE_PORT:-8081}}"
(exec -- {command}) && exit
set -- $?
[ "$_ended $1" = "yes 143" ] && exit 1
/bin/sleep 1
exit "$1"
"""

# srun's own labels are the numbers of tasks. `G;P` ends a last line that has no newline.
_LABELLED = """\
set -o pipefail
label() { /bin/sed -un "s/^/$SLURMD_NODENAME: /;G;P"; }
{ (exec -- "$@") 2>&1 >&3 3>&- | label >&2; } 3>&1 | label
"""
_BESIDE_A_JOB = (
    "--overlap",  # It neither waits for the job's CPUs, memory and chips, nor keeps a later step from them.
    "--job-name=slurm-tpu-run",
    "--export=ALL",
    "--immediate=60",
    "--quit-on-interrupt",
    # Whatever the site's defaults, each host finishes by itself, and no port is reserved for MPI.
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--mpi=none",
)
_WAY_TO_THE_CONTROLLER = ("SLURM_CONF", "SLURM_SACK_", "SLURM_JWT")


class Misuse(Failure):
    """The command was given in the wrong place."""


class Host(NamedTuple):
    name: str
    address: str
    features: str


def main(args: Sequence[str], bin_dir: str) -> None:
    try:
        command = args[2:] if list(args[1:2]) == ["--"] else args[1:]
        if not command or args[0] != "run" or (args[1] != "--" and args[1].startswith("-")):
            raise Misuse(f"{_USAGE} (--job and the other commands are on the login node)")
        launch(command, os.environ, bin_dir)
    except (Failure, OSError) as error:
        print(f"slurm-tpu: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, Misuse) else 1)


def launch(command: Sequence[str], environ: Mapping[str, str], bin_dir: str = "") -> NoReturn:
    """Becomes srun, so that input, output, signals and the exit status are srun's."""
    nodes = environ.get("SLURM_JOB_NODELIST")
    if not nodes or "SLURM_JOB_ID" not in environ:
        raise Misuse("`run` needs a job's slices: use it in an sbatch script, or under salloc")
    _become_srun(_step_options(environ), nodes, command, environ, bin_dir)


def launch_beside(job: int, nodes: str, command: Sequence[str], environ: Mapping[str, str]) -> NoReturn:
    """The same from outside a running job, with each line of output labelled by its host.

    The job must not be CONFIGURING: Slurm would take a step for its start, and never run its batch script.
    """
    # These would be another job's, or options that were meant for training.
    plain = {
        key: value
        for key, value in environ.items()
        if key.startswith(_WAY_TO_THE_CONTROLLER) or not key.startswith(("SLURM_", "SRUN_"))
    }
    labelled = ["/bin/bash", "-pc", _LABELLED, "slurm-tpu", *command]
    _become_srun([f"--jobid={job}", *_BESIDE_A_JOB], nodes, labelled, plain, "")


def _become_srun(
    options: list[str], nodes: str, command: Sequence[str], environ: Mapping[str, str], bin_dir: str
) -> NoReturn:
    slices = whole_slices(_read_hosts(_find("sinfo", environ, bin_dir), nodes, environ))
    count = sum(map(len, slices))
    options += [f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1", "--distribution=block"]
    srun, script = _find("srun", environ, bin_dir), task_script(slices, command)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    # sh would drop exported functions, such as `module`. -p keeps bash from running $BASH_ENV.
    os.execve(srun, [srun, *options, "/bin/bash", "-pc", script, "slurm-tpu"], environ)


def whole_slices(hosts: Sequence[Host]) -> list[list[Host]]:
    """In the order of their numbers, which is that of Slurm's ranks."""
    slices: dict[tuple[str, int], list[Host]] = {}
    for host in sorted(hosts, key=lambda host: re.sub(r"\d+", lambda n: n[0].zfill(9), host.name)):
        feature = re.search(r"(?:^|,)slurm-tpu-hosts-(\d+)(?:,|$)", host.features)
        if not feature:
            raise Misuse(f"{host.name} is not a TPU host; submit the job to a TPU partition with -p")
        size = int(feature[1])
        slices.setdefault((host.name if size == 1 else host.name.rpartition("-")[0], size), []).append(host)
    for (name, size), members in slices.items():
        if len(members) != size:
            raise Misuse(
                f"the job has {len(members)} of the {size} hosts of slice {name}, which works only as a "
                f"whole; submit it to the pool's own partition, with a multiple of {size} nodes"
            )
    return list(slices.values())


def task_script(slices: Sequence[Sequence[Host]], command: Sequence[str]) -> str:
    """The command is quoted into the script, since srun would take a lone `:` as the start of another."""
    patterns = (hosts[0].name if len(hosts) == 1 else hosts[0].name[:-1] + "*" for hosts in slices)
    cases = " ".join(f"{pattern}) MEGASCALE_SLICE_ID={number};;" for number, pattern in enumerate(patterns))
    address = _address(slices[0][0])
    return _TASK.format(cases=cases, slices=len(slices), address=address, command=shlex.join(command))


def _step_options(environ: Mapping[str, str]) -> list[str]:
    options = ["--export=ALL"]
    if "SLURM_KILL_BAD_EXIT" not in environ:
        options.append("--kill-on-bad-exit=1")  # The other hosts would wait for the dead one, at full price.
    if int(environ.get("SLURM_STEP_ID", _FIRST_SPECIAL_STEP)) < _FIRST_SPECIAL_STEP:
        if environ.get("SLURM_STEP_NUM_TASKS", "1") != "1" and "SLURM_PTY_PORT" not in environ:
            raise Misuse("`run` starts a task on each host itself: put it after sbatch or salloc, not srun")
        options.append("--overlap")
    return options


def _read_hosts(sinfo: str, nodes: str, environ: Mapping[str, str]) -> list[Host]:
    command = [sinfo, "--all", "--noheader", "--Node", f"--nodes={nodes}", "--format=%N|%o|%f"]
    plain = {key: value for key, value in environ.items() if not key.startswith(("SINFO_", "SLURM_CLUSTERS"))}
    try:
        done = subprocess.run(command, env=plain, capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        raise Failure("sinfo got no answer in 60s; is slurmctld running?") from None
    if done.returncode or not done.stdout.strip():
        raise Failure(f"sinfo does not show {nodes}: {last_lines(done.stderr)}")
    # A node has a line for each partition that it is in.
    return [Host(*line.split("|", 2)) for line in set(done.stdout.split())]


def _address(host: Host) -> str:
    try:
        return str(socket.getaddrinfo(host.address, None)[0][4][0])
    except OSError:
        raise Failure(f"{host.name} has no address yet; wait until the job's nodes have booted") from None


def _find(program: str, environ: Mapping[str, str], bin_dir: str) -> str:
    found = shutil.which(program, path=bin_dir or environ.get("PATH"))
    if not found:
        raise Failure(f"{program} is not in {bin_dir or 'PATH; add the directory of the Slurm commands'}")
    return found
