"""slurmctld, as the reconciler sees it."""

import re
from collections.abc import Collection, Iterable, Sequence

from slurm_tpu.core.actions import Action, SetAdminComment
from slurm_tpu.core.hosts import HEALTH_CHECKS, Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import FEATURE
from slurm_tpu.slurm import reading, writing
from slurm_tpu.slurm.programs import NoAnswer, Programs, SlurmError


class Controller:
    """Reading raises SlurmError: what could not be read is unknown, never empty."""

    def __init__(self, programs: Programs) -> None:
        self.programs = programs

    def hosts(self, health_checks: tuple[str, ...] = HEALTH_CHECKS) -> dict[str, Host]:
        return reading.read_hosts(self.programs, health_checks)

    def jobs(self, partitions: Collection[str]) -> dict[str, Job]:
        if not partitions:
            return {}
        return reading.read_jobs(self.programs, f"--partition={','.join(sorted(partitions))}")

    def jobs_and_dependents(self, partitions: Collection[str], followed: Collection[str]) -> dict[str, Job]:
        """The partitions' jobs, those with the `followed` ids or numbers, and any that has a dependency."""

        def wanted(row: reading.Row) -> bool:
            ours = any(name in partitions for name in row["Partition"].split(","))
            return ours or row["JobID"] in followed or row["Dependency"] != reading.NULL

        jobs = reading.read_jobs(self.programs, wanted=wanted)
        # squeue folds a requeued task into the line of its array's other pending tasks.
        folded = {job_id.partition("_")[0] for job_id in jobs if "[" in job_id}
        if tasks := sorted(it for it in followed if "_" in it and it.partition("_")[0] in folded):
            jobs |= reading.read_jobs(self.programs, "--array", f"--jobs={','.join(tasks)}")
        return jobs

    def tasks(self, job_id: str) -> list[Job]:
        """The job with this id, or the tasks of the array with it."""
        one_task = ["--array"] if "_" in job_id else []
        try:
            return list(reading.read_jobs(self.programs, *one_task, f"--jobs={job_id}").values())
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
        """Take the actions that concern Slurm, and return the errors of those that failed or were skipped."""
        errors = self._run(writing.first_commands(actions))
        # Ending a job that has a node with no address would freeze slurmctld, whichever node is downed.
        skipped = {action.slice for action in errors}
        jobs = {it.job.id for it in actions if isinstance(it, SetAdminComment) and it.slice in skipped}
        skipped |= {it.slice for it in actions if isinstance(it, SetAdminComment) and it.job.id in jobs}
        if any(isinstance(error, NoAnswer) for error in errors.values()):
            skipped = {action.slice for action in actions}
        for command in writing.other_commands([it for it in actions if it.slice in skipped]):
            errors |= dict.fromkeys(command.actions, next(iter(errors.values())))
        errors |= self._run(writing.other_commands([it for it in actions if it.slice not in skipped]))
        return {action: str(error) for action, error in errors.items()}

    def _run(self, commands: Iterable[writing.Command]) -> dict[Action, SlurmError]:
        errors: dict[Action, SlurmError] = {}
        remaining = iter(commands)
        for command in remaining:
            try:
                self.programs.run("scontrol", *command.args)
            except NoAnswer as error:
                errors |= {action: error for it in (command, *remaining) for action in it.actions}
            except SlurmError as error:
                errors |= dict.fromkeys(command.actions, error)
        return errors

    def version(self) -> str:
        """Such as `22.05.8`. The commands on a controller are of its own release."""
        return self.programs.run("sinfo", "--version").split()[-1]

    def prologs(self) -> list[str]:
        """The scripts that slurmd runs before a job."""
        shown = self.programs.run("scontrol", "show", "config")
        return re.findall(r"^Prolog(?:\[\d+\])? *= (/.*?) *$", shown, re.MULTILINE)

    def in_control(self) -> str | None:
        """The host whose slurmctld is in charge, which is the first that answers."""
        answering = re.search(r"\) at (\S+) is UP", self.programs.run("scontrol", "ping", check=False))
        return answering[1] if answering else None
