"""What a hook can still do without a config: fail its nodes at once, with the reason."""

from collections.abc import Collection

from slurm_tpu.core.actions import NO_SLICE, Action, PowerDownForce, SetAddress, SetAdminComment
from slurm_tpu.core.hosts import PLACEHOLDER
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.reading import read_jobs


def fail_nodes(slurm: Controller, nodes: Collection[str], why: str) -> None:
    """The nodes stay down, so their jobs go elsewhere or wait, until `sync` resumes them."""
    reason = Reason(Code.BLOCKED, why)
    hosts = [host for host in slurm.hosts().values() if host.name in nodes and host.starting]
    if not hosts:
        return
    names = tuple(host.name for host in hosts)
    unaddressed = tuple(host.name for host in hosts if not host.addressed)
    jobs = read_jobs(slurm.programs, "--states=CONFIGURING").values()
    waiting = [job for job in jobs if not set(job.hosts).isdisjoint(names)]
    actions: list[Action] = [SetAdminComment(NO_SLICE, reason, job) for job in waiting]
    if unaddressed:
        actions.append(SetAddress(NO_SLICE, reason, unaddressed, (PLACEHOLDER,) * len(unaddressed)))
    slurm.perform([*actions, PowerDownForce(NO_SLICE, reason, names)])
