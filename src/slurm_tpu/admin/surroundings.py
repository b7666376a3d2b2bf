"""The settings that a new config can take from the host on which it is written."""

import ipaddress
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from slurm_tpu.config.values import as_name
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.site import USUAL_BIN_DIRS, Site

TIMEOUT = 5


def settings_seen(site: Site, environ: Mapping[str, str]) -> dict[str, Any]:
    """In the shape of a config, with only what was found."""
    slurm = dict([*_own_hooks(site), *_slurm_commands(environ)])
    hosts = dict(_controller_addresses(site, environ))
    seen: dict[str, Any] = {
        "cluster": site.cluster_name and as_name(site.cluster_name),
        "slurm": slurm,
        "worker": {"hosts": hosts} if hosts else None,
    }
    return {key: value for key, value in seen.items() if value}


def _own_hooks(site: Site) -> Iterator[tuple[str, str]]:
    for hook in Hook:
        program = Path(site.get(hook.setting))
        if program.is_absolute() and program.name != hook.program:
            yield hook.other_key, str(program)


def _slurm_commands(environ: Mapping[str, str]) -> Iterator[tuple[str, object]]:
    # slurmctld gives the hooks no PATH, so they find Slurm's commands only in the usual places.
    scontrol = shutil.which("scontrol", path=environ.get("PATH"))
    if scontrol and str(folder := Path(scontrol).absolute().parent) not in USUAL_BIN_DIRS:
        yield "bin_dir", str(folder)
    if _output(environ, "systemctl", "is-active", "slurmctld") == ["active"]:
        yield "restart_command", ["systemctl", "restart", "slurmctld"]


def _controller_addresses(site: Site, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """For each name that workers will look up, as the cloud's DNS is unlikely to know it."""
    for controller in site.controllers:
        name = site.controller_addresses.get(controller, controller)
        if _address(name) or name == "localhost":
            continue
        found = _output(environ, "getent", "ahostsv4", "--", name)
        if controller.partition(".")[0] == socket.gethostname().partition(".")[0]:
            # Debian and Ubuntu give a host's own name a loopback address.
            found += _output(environ, "hostname", "--all-ip-addresses")
        usable = (it for it in map(_address, found) if it and it.version == 4 and not it.is_loopback)
        if address := next(usable, None):
            yield name, str(address)


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(text)
    return None


def _output(environ: Mapping[str, str], *command: str) -> list[str]:
    """The words that the command prints, or none if it is missing or hangs."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT
        )
        return done.stdout.decode(errors="replace").split()
    return []
