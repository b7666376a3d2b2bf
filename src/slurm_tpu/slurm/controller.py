"""slurmctld, as the loop sees it."""

import re
from collections.abc import Collection, Sequence

from slurm_tpu.core.actions import Action
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import FEATURE
from slurm_tpu.slurm import reading, writing
from slurm_tpu.slurm.programs import Programs, SlurmError


class Controller:
    """Reading raises SlurmError: what could not be read is unknown, never empty."""

    def __init__(self, programs: Programs) -> None:
        self.programs = programs

    def hosts(self) -> dict[str, Host]:
        return reading.read_hosts(self.programs)

    def jobs(self, partitions: Collection[str]) -> dict[str, Job]:
        if not partitions:
            return {}
        return reading.read_jobs(self.programs, f"--partition={','.join(sorted(partitions))}")

    def tasks(self, job_id: str) -> list[Job]:
        """The job with this id, or each task of the array with it."""
        try:
            return list(reading.read_jobs(self.programs, f"--jobs={job_id}").values())
        except SlurmError as error:
            if "Invalid job id" in str(error):
                return []
            raise

    def partitions(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for partition, host in reading.table(self.programs, "sinfo", ("PartitionName", "NodeList"), "-N"):
            members.setdefault(partition, []).append(host)
        return members

    def features(self) -> dict[str, list[str]]:
        rows = reading.table(self.programs, "sinfo", ("NodeList", "Features"), "-N")
        return {name: features.split(",") for name, features in rows}

    def hosts_with_tpus(self) -> set[str]:
        return {name for name, features in self.features().items() if FEATURE in features}

    def perform(self, actions: Sequence[Action]) -> dict[Action, str]:
        """Take the actions that concern Slurm, and return the errors of those that failed."""
        errors: dict[Action, str] = {}
        for command in writing.commands(actions):
            try:
                self.programs.run("scontrol", *command.args)
            except SlurmError as error:
                errors |= dict.fromkeys(command.actions, str(error))
        return errors

    def version(self) -> str:
        """Such as `22.05.8`. The commands on a controller are of its own release."""
        return self.programs.run("sinfo", "--version").split()[-1]

    def in_control(self) -> str | None:
        """The host whose slurmctld is in charge, which is the first that answers."""
        answering = re.search(r"\) at (\S+) is UP", self.programs.run("scontrol", "ping", check=False))
        return answering[1] if answering else None
