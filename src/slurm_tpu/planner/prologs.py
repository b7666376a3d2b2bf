"""Whether a PrologSlurmctld should go on waiting. Until it ends, Slurm does not start or requeue its job."""

from collections.abc import Collection, Mapping

from slurm_tpu.core.hosts import Host
from slurm_tpu.core.prologs import Prolog


def keeps_waiting(
    prolog: Prolog, hosts: Mapping[str, Host], configuring: Collection[int] | None, timeout: int, now: float
) -> bool:
    """`configuring` are the jobs in that state, if known. A prolog that outlasts `timeout` fails its job."""
    own = [hosts[name] for name in prolog.hosts if name in hosts]
    keeps_its_hosts = all(it.allocated for it in own) and (configuring is None or prolog.job in configuring)
    has_time = not timeout or 0 <= now - prolog.began_at < timeout / 2
    return keeps_its_hosts and has_time and any(it.starting for it in own)
