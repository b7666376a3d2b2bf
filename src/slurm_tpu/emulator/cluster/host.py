"""One emulated host: a real slurmd that seems to have an address of its own.

slurmd cannot bind a chosen address, so each gets a private port and a slurm.conf that says so. One forwarder
gives it the host's address and the cluster's SlurmdPort. Another makes its calls to slurmctld come from that
address, which slurmctld records. The controller's files are thus the same as on a real cluster.
"""

import functools
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from slurm_tpu.emulator.cluster.network import Forwarder, Port, host_address
from slurm_tpu.emulator.cluster.processes import Daemon, program
from slurm_tpu.emulator.cluster.watcher import Watcher

REGISTRATION_DELAY = 2.0
"""Slurm takes a node for rebooted if it booted after it was last heard from, and it rounds to seconds. So a
slurmd that is heard the moment it starts may lose its job when it next registers."""

_NOT_COPIED = re.compile(
    r"(PartitionName|TopologyPlugin|SuspendExcNodes|Slurmctld(Host|Port)|CommunicationParameters|TaskProlog)=",
    re.IGNORECASE,
)


class Host:
    def __init__(self, slurm_conf: Path, name: str, address: str, notice: int = 0) -> None:
        self.name, self.address, self._slurm_conf, self._notice = name, address, slurm_conf, notice
        self._home = slurm_conf.parent / "hosts" / address
        self._watcher: Watcher | None = None
        self._running = ExitStack()

    def start(self, *, just_booted: bool = True) -> None:
        """A host that is always on tells this machine's uptime, which no slow message can make look new."""
        lines = list(_lines(self._slurm_conf))
        settings = dict(line.partition("=")[::2] for line in lines)
        bound = host_address()
        local = bound or "127.0.0.1"
        home = self._home
        shutil.rmtree(home, ignore_errors=True)  # A new VM has a new disk.
        home.mkdir(parents=True)
        with ExitStack() as stack:
            port = stack.enter_context(closing(Port())).number
            controller = (local, int(settings["SlurmctldPort"]))
            pause = functools.partial(time.sleep, REGISTRATION_DELAY * just_booted)
            outward = Forwarder(("127.0.0.1", 0), controller, self.address, pause)
            stack.callback(outward.close)
            own = [
                "SlurmctldHost=localhost(127.0.0.1)",
                f"SlurmctldPort={outward.port}",
                f"TaskProlog={self._task_prolog(home, settings.get('TaskProlog', ''))}",
                f"SlurmdSpoolDir={home}",
                f"SlurmdPidFile={home}/slurmd.pid",
                "CommunicationParameters=NoInAddrAny" if bound else "",
                *(
                    part
                    for line in lines
                    if not _NOT_COPIED.match(line)
                    for part in self._with_port(line, port)
                ),
            ]
            (home / "slurm.conf").write_text("\n".join(own) + "\n")
            for shared in ("cgroup.conf", "gres.conf", "plugstack.conf"):
                if self._slurm_conf.with_name(shared).exists():
                    (home / shared).symlink_to(self._slurm_conf.with_name(shared))
            flags = "-Db" if just_booted else "-D"
            command = [program("slurmd"), flags, "-N", self.name, "-f", str(home / "slurm.conf")]
            log = self._slurm_conf.parent / "log" / f"slurmd-{self.name}.log"
            slurmd = Daemon(command, log, {"PATH": os.environ.get("PATH", os.defpath)})
            stack.callback(slurmd.kill)
            # A real slurmd registers as it starts. An answer during our delay would hide the reboot.
            registered = functools.partial(outward.used.wait, 30)
            inward = Forwarder((self.address, int(settings["SlurmdPort"])), (local, port), local, registered)
            stack.callback(inward.close)
            self._running = stack.pop_all()

    def watcher(self, port: int) -> Watcher:
        """It is started when first needed, as most hosts never see a notice."""
        if self._watcher is None:
            self._watcher = Watcher(
                self._slurm_conf, self.name, self._home, (self.address, port), self._notice
            )
            self._running.callback(self._watcher.kill)
        return self._watcher

    def kill(self) -> None:
        self._running.close()

    def _task_prolog(self, home: Path, sites: str) -> Path:
        """slurmd gives jobs its own slurm.conf, and their `srun` needs the cluster's."""
        script = home / "task-prolog"
        script.write_text(f"#!/bin/sh\necho export SLURM_CONF={self._slurm_conf}\n{sites}\n")
        script.chmod(0o755)
        return script

    def _with_port(self, line: str, port: int) -> list[str]:
        if match := re.match(r"NodeName=(\S+)(.*)", line, re.IGNORECASE):
            names = _host_names(match[1], self._slurm_conf)
            if self.name in names:
                others = ",".join(name for name in names if name != self.name)
                rest = [f"NodeName={others}{match[2]}"] if others else []
                return [f"NodeName={self.name}{match[2]} Port={port}", *rest]
        return [line]


def _lines(conf: Path) -> Iterator[str]:
    for line in conf.read_text().splitlines():
        if line.lower().startswith("include "):
            yield from _lines(conf.parent / line.split()[1])
        else:
            yield line


@functools.lru_cache(maxsize=64)
def _host_names(hostlist: str, slurm_conf: Path) -> list[str]:
    if not re.search(r"[\[,]", hostlist):
        return [hostlist]
    command = [program("scontrol"), "show", "hostnames", hostlist]
    environ = {"SLURM_CONF": str(slurm_conf)}
    return subprocess.run(command, env=environ, capture_output=True, text=True, timeout=60).stdout.split()
