"""This host as a Slurm node: what the boot saves for later commands, and queries to the controller."""

import ipaddress
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine

RECORD = "/run/slurm-tpu/node.json"
"""Gone after a reboot, and written again only when the host is fit for jobs."""
_HOLDING_NODES = "RUNNING,SUSPENDED,CONFIGURING,STOPPED,SIGNALING,RESIZING"


class Job(NamedTuple):
    id: int
    uid: int
    started: float
    restarts: int


@dataclass(frozen=True)
class Node:
    machine: Machine
    name: str
    prefix: str
    slurm_conf: str
    multislice: bool = False
    clear_leftovers: bool = True
    spool_dir: str = "/var/spool/slurmd"
    notice: int = 0
    """The seconds from a preemption notice to the shutdown."""

    def save(self) -> None:
        self.machine.write(RECORD, json.dumps({k: v for k, v in vars(self).items() if k != "machine"}))

    @classmethod
    def load(cls, machine: Machine) -> "Node":
        return cls(machine, **json.loads(machine.read(RECORD)))

    def ask(self, command: str, *args: str, timeout: float = 5) -> str:
        env = {"SLURM_CONF": self.slurm_conf, "SLURM_TIME_FORMAT": "%s"}
        return self.machine.run(f"{self.prefix}/bin/{command}", *args, timeout=timeout, env=env)

    def jobs(self, *, here: bool) -> list[Job]:
        """The jobs that hold this node, or any node."""
        rows = self.rows("squeue", *self._holding(here), "-OJobID:|,UserID:|,StartTime:|,RestartCnt:|")
        try:
            return [Job(*map(int, row)) for row in rows]
        except (TypeError, ValueError):
            raise Failure("cannot read squeue's answer") from None

    def addresses_of_its_jobs(self) -> dict[str, str]:
        """The address of every node that shares a job with this one."""
        nodes = ",".join(row[0] for row in self.rows("squeue", *self._holding(True), "-o%N|"))
        addresses = {}
        for name, address in self.rows("sinfo", "-N", f"--nodes={nodes}", "-o%N|%o|") if nodes else ():
            with suppress(ValueError):
                if not ipaddress.ip_address(address).is_loopback:
                    addresses[name] = address
        return addresses

    def _holding(self, here: bool) -> list[str]:
        return [f"--states={_HOLDING_NODES}", *([f"--nodelist={self.name}"] if here else [])]

    def rows(self, command: str, *args: str) -> list[list[str]]:
        lines = self.ask(command, "--all", "--noheader", *args).splitlines()
        return [line.split("|")[:-1] for line in lines if line.endswith("|")]
