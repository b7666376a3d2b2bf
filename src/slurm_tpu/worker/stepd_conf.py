"""Giving one slurmstepd a TaskProlog and a TaskEpilog that the cluster's slurm.conf does not have.

Slurm has no such setting for a node. Up to 22.05 slurmstepd reads slurm.conf itself, so it is given another.
Since 23.02 it gets its settings from slurmd, as the first message on its input, so they are changed there.
"""

import os
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slurm_tpu.worker.conf_syntax import files_at, included_by, lines_in, pairs_in
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine

SENT_SINCE = "23.02"
_NEWEST_KNOWN = "26.05"
"""The message is private to Slurm. Before raising this, read that release's `pack_slurm_conf_lite`."""
_PORT_RANGE_SINCE = "24.05.1"
_OWN_CONF = "/run/slurm-tpu/stepd/slurm.conf"


class Scripts(NamedTuple):
    prolog: str
    epilog: str


Chain = Callable[[Scripts], Scripts]
"""From the site's scripts to those that take their place."""


def is_known(version: str) -> bool:
    return version[:5] <= _NEWEST_KNOWN


def changed_file(machine: Machine, slurm_conf: str, chain: Chain) -> str:
    """The path of a slurm.conf that is the cluster's but for the scripts."""
    real, own = machine.path(slurm_conf), machine.path(_OWN_CONF)
    settings = _settings(real, {})
    sites = Scripts(settings.get("taskprolog", ""), settings.get("taskepilog", ""))
    ours, lines = chain(sites), [f"Include {slurm_conf}"]
    lines += [f"TaskProlog={ours.prolog}"] if ours.prolog != sites.prolog else []
    lines += [f"TaskEpilog={ours.epilog}"] if ours.epilog != sites.epilog else []
    machine.write(_OWN_CONF, "\n".join([*lines, ""]))
    # Slurm looks for plugstack.conf and the like beside slurm.conf.
    for file in real.parent.iterdir():
        with suppress(FileExistsError):
            own.with_name(file.name).symlink_to(file)
    return _OWN_CONF


def _settings(conf: Path, earlier: dict[str, str]) -> dict[str, str]:
    """The earlier ones with the file's on top, by keys in lower case."""
    settings = dict(earlier)
    for line in lines_in(conf.read_text(errors="surrogateescape")):
        if include := included_by(line, settings.get("clustername", "")):
            for file in files_at(conf.parent / include):
                settings = _settings(file, settings)
        else:
            settings |= pairs_in(line)
    return settings


def without_wrapper(message: bytes, wrapper: str, stepd: str) -> bytes:
    """slurmd's message of settings, with the real slurmstepd as the program that it started.

    Recent releases start helpers, such as a TaskProlog, xauth or a container's runtime, through that
    program. They use `fexecve` on a descriptor that closes on exec, which cannot run a script.
    """
    return message.replace(_packed(wrapper), _packed(stepd))


def changed_message(message: bytes, version: str, spool_dir: str, chain: Chain) -> bytes:
    """slurmd's message of settings, with other scripts. No part of it comes from a user."""
    if not is_known(version):
        return message
    try:
        reader = _Reader(message, message.rindex(_packed(spool_dir)))
        reader.string()  # SlurmdSpoolDir, the nearest field whose value we know
        reader.take(4 if version >= _PORT_RANGE_SINCE else 0)  # SrunPortRange
        reader.string()  # SwitchType
        reader.string()  # SwitchParameters
        start = reader.position
        epilog, plugins, flags, prolog = reader.string(), reader.string(), reader.take(4), reader.string()
        end = reader.position
        # With a field more or less, what we take for TCPTimeout is the upper half of a length.
        if reader.take(2) == bytes(2):
            raise ValueError("other fields")
    except (ValueError, struct.error):
        raise Failure(f"slurmd {version} sends its settings in a form that slurm-tpu does not know") from None
    ours = chain(Scripts(prolog, epilog))
    fields = _packed(ours.epilog) + _packed(plugins) + flags + _packed(ours.prolog)
    return message[:start] + fields + message[end:]


class _Reader:
    def __init__(self, message: bytes, position: int) -> None:
        self.message, self.position = message, position

    def take(self, size: int) -> bytes:
        taken: bytes = struct.unpack_from(f"{size}s", self.message, self.position)[0]
        self.position += size
        return taken

    def string(self) -> str:
        data = self.take(int.from_bytes(self.take(4), "big"))
        if data and data.index(0) != len(data) - 1:
            raise ValueError("not a string")
        return os.fsdecode(data[:-1])


def _packed(text: str) -> bytes:
    data = os.fsencode(text) + b"\0" if text else b""
    return len(data).to_bytes(4, "big") + data
