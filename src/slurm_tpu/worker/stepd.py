"""The wrapper around slurmstepd. It can be set for one host, unlike the site's Prolog and Epilog."""

import json
import os
import select
import shlex
import signal
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from slurm_tpu.worker import stepd_conf, task_scripts
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.settings import HOME, PROGRAM, Settings
from slurm_tpu.worker.versions import version_in

WRAPPER = f"{HOME}/slurmstepd"
_RECORD = "/run/slurm-tpu/stepd.json"
_LOG = "/var/log/slurm-tpu-steps.log"
_WITHOUT = "jobs get no SLURM_TPU_ZONE and no check of their chips"
_LENGTH = struct.Struct("i")
_LONGEST_PAUSE = 5
"""In the middle of a message. slurmd writes each at once, so a longer one means that its form has changed."""

_SCRIPT = """\
#!/bin/sh
# With arguments, slurmstepd is not starting a job step. Its input and output are pipes to slurmd.
[ $# -gt 0 ] && exec {stepd} "$@"
(cd {home} && timeout -s KILL 8 {worker} step) </dev/null >>{log} 2>&1
exec /usr/bin/python3 -IS -c 'import sys; sys.path.insert(0, "{home}")
from slurm_tpu.worker.stepd import launch; launch(sys.argv[1])' {stepd}
"""


def install(machine: Machine, settings: Settings, prefix: str, zone: str) -> str:
    """Returns a warning, or nothing."""
    version = version_in(machine.run(f"{prefix}/sbin/slurmd", "-V"))
    # Slurm runs a TaskProlog inside a container of Pyxis, which would lack ours, and so fail the task.
    pyxis = any(need.kind == "spank" and "pyxis" in need.path for need in settings.needs)
    scripts = {"zone": zone, "with_prolog": not pyxis, "check_chips": settings.chips > 0}
    machine.write(_RECORD, json.dumps({"version": version, "spool_dir": settings.spool_dir, **scripts}))
    stepd = shlex.quote(f"{prefix}/sbin/slurmstepd")
    machine.write(WRAPPER, _SCRIPT.format(home=HOME, worker=PROGRAM, stepd=stepd, log=_LOG), 0o755)
    if not stepd_conf.is_known(version):
        return f"{_WITHOUT}, since slurm-tpu does not know Slurm {version} yet; upgrade slurm-tpu"
    return ""


def launch(stepd: str, root: str = "/") -> NoReturn:
    """Becomes slurmstepd, with our task scripts. If they cannot be set, the step runs without them."""
    machine = Machine(Path(root))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    try:
        record = json.loads(machine.read(_RECORD))
        version, spool_dir = record.pop("version"), record.pop("spool_dir")
        slurm_conf = os.environ["SLURM_CONF"]
        chain = partial(task_scripts.write, machine, slurm_conf=slurm_conf, **record)
        if version < stepd_conf.SENT_SINCE:
            os.environ["SLURM_CONF"] = stepd_conf.changed_file(machine, slurm_conf, chain)
        else:
            with _first_message() as message:
                message[:] = stepd_conf.without_wrapper(bytes(message), WRAPPER, stepd)
                message[:] = stepd_conf.changed_message(bytes(message), version, spool_dir, chain)
    except Exception as error:  # noqa: BLE001  Whatever it is, the step must start.
        with suppress(OSError), machine.path(_LOG).open("a") as log:
            print(f"slurm-tpu: {_WITHOUT}: {error!r}", file=log)
    os.execv(stepd, [stepd])


@contextmanager
def _first_message() -> Iterator[bytearray]:
    """Takes it from our input, and puts back whatever it has become, even after an error."""
    header = _read(_LENGTH.size, patience=None)  # slurmd may wait for slurmctld first.
    [length] = _LENGTH.unpack(header)
    message = _read(length, _LONGEST_PAUSE)
    if len(message) != length:
        _put_back(header + message)
        raise Failure("slurmd's first message does not begin with its length")
    try:
        yield message
    finally:
        _put_back(_LENGTH.pack(len(message)) + message)


def _read(size: int, patience: float | None) -> bytearray:
    """No more than that, since the rest is slurmstepd's."""
    data = bytearray()
    while len(data) < size and select.select([0], [], [], patience)[0]:
        data += os.read(0, min(size - len(data), 2**16)) or sys.exit("slurm-tpu: slurmd has given up")
    return data


def _put_back(data: bytes | bytearray) -> None:
    """Makes our input a pipe that gives `data`, and then whatever else slurmd sends until it hangs up."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.waitpid(child, 0)
        os.dup2(reading, 0)
        return
    try:
        if not os.fork():  # slurmstepd must have no child but its tasks.
            os.dup2(writing, 1)  # slurmd must see the end of its own pipe if slurmstepd dies.
            # Steps that start together inherit each other's pipes, which would then never end.
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))
            while data:
                data = data[os.write(1, data) :] or os.read(0, 2**16)
    finally:
        os._exit(0)
