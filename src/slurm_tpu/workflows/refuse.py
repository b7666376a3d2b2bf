"""What a hook can still do without a config: fail its nodes at once, with the reason."""

from collections.abc import Collection

from slurm_tpu.core.actions import Action, Address, PowerDown, Tell
from slurm_tpu.core.hosts import PLACEHOLDER
from slurm_tpu.core.names import SliceId
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.reading import read_jobs

_ANY = SliceId("", 0)


def refuse(slurm: Controller, nodes: Collection[str], reason: str) -> None:
    """The nodes stay down, so their jobs go elsewhere or wait, until `sync` hands them back."""
    hosts = [host for host in slurm.hosts().values() if host.name in nodes and host.starting]
    if not hosts:
        return
    names = tuple(host.name for host in hosts)
    unaddressed = tuple(host.name for host in hosts if not host.addressed)
    jobs = read_jobs(slurm.programs, "--states=CONFIGURING").values()
    actions: list[Action] = [Tell(_ANY, reason, job) for job in jobs if not {*job.hosts}.isdisjoint(names)]
    if unaddressed:
        actions.append(Address(_ANY, "", unaddressed, (PLACEHOLDER,) * len(unaddressed)))
    slurm.perform([*actions, PowerDown(_ANY, reason, names)])
