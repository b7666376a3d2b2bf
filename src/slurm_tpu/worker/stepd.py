"""The wrapper around slurmstepd. It can be set for one host, unlike the site's Prolog and Epilog."""

import json
import os
import shlex
import signal
import struct
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from slurm_tpu.worker import stepd_conf, task_scripts
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.settings import HOME, PROGRAM, Settings
from slurm_tpu.worker.versions import version_in

WRAPPER = f"{HOME}/slurmstepd"
_RECORD = "/run/slurm-tpu/stepd.json"
_LOG = "/var/log/slurm-tpu-steps.log"
_WITHOUT = "jobs get no SLURM_TPU_ZONE and no check of their chips"
_LENGTH = struct.Struct("i")

_SCRIPT = """\
#!/bin/sh
# With arguments, slurmstepd is not starting a job step. Its input and output are pipes to slurmd.
[ $# -gt 0 ] && exec {stepd} "$@"
(cd {home} && timeout -s KILL 8 {worker} step) </dev/null >>{log} 2>&1
exec {launcher} {stepd}
"""
_LAUNCHER = f"""/usr/bin/python3 -IS -c 'import sys; sys.path.insert(0, "{HOME}")
from slurm_tpu.worker.stepd import launch; launch(sys.argv[1])'"""


def install(machine: Machine, settings: Settings, prefix: str, zone: str) -> str:
    """Returns a warning, or nothing."""
    version = version_in(machine.run(f"{prefix}/sbin/slurmd", "-V"))
    record = {"version": version, "spool_dir": settings.spool_dir, "zone": zone, "chips": settings.chips}
    machine.write(_RECORD, json.dumps(record))
    known = version[:5] <= stepd_conf.NEWEST_KNOWN
    stepd, launcher = shlex.quote(f"{prefix}/sbin/slurmstepd"), _LAUNCHER if known else ""
    script = _SCRIPT.format(home=HOME, worker=PROGRAM, launcher=launcher, stepd=stepd, log=_LOG)
    machine.write(WRAPPER, script, 0o755)
    return (
        "" if known else f"{_WITHOUT}, since slurm-tpu does not know Slurm {version} yet; upgrade slurm-tpu"
    )


def launch(stepd: str) -> NoReturn:
    """Becomes slurmstepd, with our task scripts. If they cannot be set, the step runs without them."""
    machine, message = Machine(Path("/")), None
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    try:
        record, slurm_conf = json.loads(machine.read(_RECORD)), os.environ["SLURM_CONF"]
        options = {"slurm_conf": slurm_conf, "zone": record["zone"], "check_chips": record["chips"] > 0}
        chain = partial(task_scripts.write, machine, **options)
        if record["version"] < stepd_conf.SENT_SINCE:
            os.environ["SLURM_CONF"] = stepd_conf.changed_file(machine, slurm_conf, chain)
        else:
            message = _read(_LENGTH.unpack(_read(_LENGTH.size))[0])
            message = stepd_conf.changed_message(message, record["version"], record["spool_dir"], chain)
    except Exception as error:  # noqa: BLE001  Whatever it is, the step must start.
        with suppress(OSError), machine.path(_LOG).open("a") as log:
            print(f"slurm-tpu: {_WITHOUT}: {error!r}", file=log)
    if message is not None:
        _put_back(_LENGTH.pack(len(message)) + message)
    os.execv(stepd, [stepd])


def _read(size: int) -> bytes:
    """No more than that, since the rest is slurmstepd's."""
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit("slurm-tpu: slurmd has given up the step")
    return data


def _put_back(data: bytes) -> None:
    """Makes our input a pipe that gives `data`, and then whatever else slurmd sends until it hangs up."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.waitpid(child, 0)
        os.dup2(reading, 0)
        return
    try:
        if not os.fork():  # slurmstepd must have no child but its tasks.
            os.close(reading)
            os.dup2(writing, 1)  # slurmd must see the end of its own pipe if slurmstepd dies.
            while data:
                data = data[os.write(1, data) :] or os.read(0, 2**16)
    finally:
        os._exit(0)
