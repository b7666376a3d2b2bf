"""The systemd units: slurmd, the preemption watcher, and the next boot."""

import re
import shlex
import socket
import time
from contextlib import suppress
from dataclasses import replace

from slurm_tpu.worker import stepd, userdb
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.identity import resolve
from slurm_tpu.worker.key import slurmd_environment
from slurm_tpu.worker.machine import last_lines
from slurm_tpu.worker.metadata import HOST_VARIABLE
from slurm_tpu.worker.node import RECORD, Node
from slurm_tpu.worker.settings import BOOT_LOCK, HOME, PROGRAM, Settings

FETCHED_CONF = "/run/slurm/conf/slurm.conf"
_FIRST_START = "/run/slurm-tpu/first-start"
_STARTED = "/run/slurm-tpu/started"
_REGISTRATION_TIME = 20
_ROUNDING = 2

# The condition keeps a slurmd that its package enabled from taking jobs before the mounts are there.
_SLURMD = """\
[Unit]
Description=Slurm node daemon
After=munge.service network-online.target remote-fs.target
ConditionPathExists={record}

[Service]
Environment={environment}
EnvironmentFile=-{first_start}
ExecStart={command} $FIRST_START
Restart=on-failure
RestartSec=2
KillMode=process
Delegate=yes
LimitMEMLOCK=infinity
LimitNOFILE=131072
LimitSTACK=infinity
TasksMax=infinity
"""

# systemd stops units in reverse order. Under cgroup v2, jobs live in a scope, not in slurmd.service.
_WATCHER = """\
[Unit]
Description=Give jobs time to checkpoint after a preemption notice
After=slurmd.service slurmstepd.scope {name}_slurmstepd.scope
After=munge.service network-online.target remote-fs.target slurm-tpu-userdb.service
StartLimitIntervalSec=0

[Service]
Environment={environment}
WorkingDirectory={home}
ExecStart={worker} watch
Restart=on-failure
RestartSec=1
KillMode=mixed
TimeoutStopSec=60
"""

_USERDB = """\
[Unit]
Description=Name the users and groups of Slurm's jobs

[Service]
Environment={environment}
WorkingDirectory={home}
ExecStart={worker} userdb
Restart=on-failure
RestartSec=1
"""

_CHIPS = """\
[Unit]
Description=Check the TPU chips as each task of a job ends
StartLimitIntervalSec=0

[Service]
WorkingDirectory={home}
ExecStart={worker} chips
Restart=on-failure
RestartSec=1
"""

# In case the cloud runs the startup script only once.
_BOOT = """\
[Unit]
Description=Join the Slurm cluster after a reboot
Wants=network-online.target
After=network-online.target

[Service]
Environment={environment}
WorkingDirectory={home}
ExecStart=/usr/bin/flock {lock} {worker} boot
KillMode=process

[Install]
WantedBy=multi-user.target
"""


def choose_controller(settings: Settings) -> str:
    """slurmctld logs an error for each probe, so a single controller is probed only if slurmd fails."""
    if len(settings.controllers) != 1:
        return _reachable_controller(settings)
    resolve(settings.controllers[0])
    return settings.controllers[0]


def _reachable_controller(settings: Settings) -> str:
    problems = []
    for name in settings.controllers:
        try:
            socket.create_connection((resolve(name), settings.controller_port), timeout=5).close()
            return name
        except Failure as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"{name}:{settings.controller_port}: {error}; check the firewall and the route")
    raise Failure("; ".join(problems) or "slurm.conf names no controller")


def start(node: Node, settings: Settings, controller: str, metadata_host: str, needs_userdb: bool) -> None:
    """Stops a slurmd that a package started, but never our own: it may be running jobs."""
    machine, units = node.machine, ("slurmd.service", "slurm-tpu-preemption.service")
    _make_folders(node, settings)
    _write_units(node, settings, controller, metadata_host)
    replace(node, spool_dir=for_node(settings.spool_dir, node.name), notice=settings.notice).save()
    machine.run("systemctl", "daemon-reload")
    machine.run("systemctl", "enable", "slurm-tpu-boot.service")
    if settings.chips:
        machine.run("systemctl", "start", "slurm-tpu-chips.service")
    if needs_userdb:
        _start_userdb(node)
    if not machine.read(_STARTED):
        machine.write(_FIRST_START, f"FIRST_START={'-b' if _booted_too_early(settings) else ''}\n")
        machine.run("systemctl", "stop", "slurmd.service")
        machine.write(_STARTED, str(int(time.time())))
    machine.run("systemctl", "start", *units)
    _await_registration(node, settings, int(machine.read(_STARTED)))
    machine.path(_FIRST_START).unlink(missing_ok=True)


def _start_userdb(node: Node) -> None:
    node.machine.run("systemctl", "start", "slurm-tpu-userdb.service")
    deadline = time.monotonic() + _REGISTRATION_TIME
    while not node.machine.path(userdb.SOCKET).exists():
        if time.monotonic() > deadline:
            raise Failure("slurm-tpu-userdb.service did not start; see its journal")
        time.sleep(0.05)


def _booted_too_early(settings: Settings) -> bool:
    """Slurm takes a node as resumed only if it booted after the request, which `slurmd -b` pretends.

    That is a last resort: the pretended boot is so recent that rounding can make it look like a second one,
    which ends the node's jobs.
    """
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) < settings.ordered_at + _ROUNDING


def for_node(setting: str, name: str) -> str:
    """A path from slurm.conf, as slurmd expands it."""
    return setting.replace("%n", name).replace("%h", socket.gethostname().partition(".")[0])


def _make_folders(node: Node, settings: Settings) -> None:
    files = (f"{settings.spool_dir}/state", settings.log_file, settings.pid_file, "/run/slurm/conf")
    for file in filter(None, files):
        node.machine.path(for_node(file, node.name)).parent.mkdir(parents=True, exist_ok=True)


def _write_units(node: Node, settings: Settings, controller: str, metadata_host: str) -> None:
    command = [f"{node.prefix}/sbin/slurmd", "-D", "-N", node.name, "-d", stepd.WRAPPER]
    environment = [f"{HOST_VARIABLE}={metadata_host}", userdb.BYPASS]
    if settings.slurm_conf:
        environment.append(f"SLURM_CONF={settings.slurm_conf}")
    else:
        command += ["--conf-server", f"{controller}:{settings.controller_port}"]
    if settings.auth == "slurm":
        environment.append(slurmd_environment(node.machine))
    words = {"command": _quoted(command), "environment": _quoted(environment), "name": node.name}
    words |= {"record": RECORD, "first_start": _FIRST_START, "home": HOME, "worker": PROGRAM}
    units = {
        "slurmd": _SLURMD,
        "slurm-tpu-preemption": _WATCHER,
        "slurm-tpu-userdb": _USERDB,
        "slurm-tpu-chips": _CHIPS,
        "slurm-tpu-boot": _BOOT,
    }
    for unit, text in units.items():
        node.machine.write(f"/etc/systemd/system/{unit}.service", text.format(lock=BOOT_LOCK, **words))


def _quoted(words: list[str]) -> str:
    return shlex.join(words).replace("%", "%%")


def _await_registration(node: Node, settings: Settings, began: int) -> None:
    deadline, said = time.monotonic() + _REGISTRATION_TIME, ""
    while time.monotonic() < deadline:
        time.sleep(0.5)
        with suppress(Failure):
            if node.machine.path(node.slurm_conf).exists():
                started = re.search(r"SlurmdStartTime=(\d+)", node.ask("scontrol", "show", "node", node.name))
                if started and int(started[1]) >= began:
                    return
    _reachable_controller(settings)
    with suppress(Failure):
        said = node.machine.run("journalctl", "--unit=slurmd.service", "--identifier=slurmd", "-n3", "-ocat")
    needs = "the key and the clock" if settings.slurm_conf else "the key, the clock and enable_configless"
    raise Failure(f"slurmd did not register; check {needs}. It said: {last_lines(said)}")
