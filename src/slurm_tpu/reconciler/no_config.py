"""What a hook can still do without a config: fail its nodes at once, with the reason."""

from collections.abc import Collection

from slurm_tpu.core.actions import NO_SLICE, Action, Address, PowerDown, Tell
from slurm_tpu.core.hosts import PLACEHOLDER
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.reading import read_jobs


def refuse(slurm: Controller, nodes: Collection[str], reason: str) -> None:
    """The nodes stay down, so their jobs go elsewhere or wait, until `sync` hands them back."""
    hosts = [host for host in slurm.hosts().values() if host.name in nodes and host.starting]
    if not hosts:
        return
    names = tuple(host.name for host in hosts)
    unaddressed = tuple(host.name for host in hosts if not host.addressed)
    jobs = read_jobs(slurm.programs, "--states=CONFIGURING").values()
    waiting = [job for job in jobs if not set(job.hosts).isdisjoint(names)]
    actions: list[Action] = [Tell(NO_SLICE, reason, job) for job in waiting]
    if unaddressed:
        actions.append(Address(NO_SLICE, "", unaddressed, (PLACEHOLDER,) * len(unaddressed)))
    slurm.perform([*actions, PowerDown(NO_SLICE, reason, names)])
