"""Finding an operation by its id, name or self-link."""

import re

from slurm_tpu.core.apis import APIS
from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.faults import Cause
from slurm_tpu.gcp.links import Link, region_of
from slurm_tpu.gcp.operations import NAME_FORM, operation_link
from slurm_tpu.reconciler.cluster import Cluster


def locate(cluster: Cluster, text: str) -> str:
    """The full name. A bare id, which Compute calls a name, is looked for in the cluster's zones."""
    if link := operation_link(text):
        return str(link._replace(project=link.project or cluster.config.project))
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII):
        raise UsageError(f"{text!r} is not an operation; give its id, self-link or name ({NAME_FORM})")
    locations = cluster.fleet.locations | cluster.store.state().locations
    forms = ((form, zone) for api, zone in locations for form in APIS[api].scopes)
    scopes = sorted({form.format(zone=zone, region=region_of(zone)) for form, zone in forms})
    polled = cluster.cloud.poll([str(Link(cluster.config.project, it, "operations", text)) for it in scopes])
    if found := [name for name, progress in polled.items() if _exists(progress)]:
        # A poll that fails looks like an operation that is under way, so prefer one that has ended.
        return min(found, key=lambda name: bool(polled[name].operations))
    if refused := [it.fault for it in polled.values() if it.fault and it.unreadable]:
        raise Error(f"{text}: {refused[0].message}")
    raise Error(f"there is no operation {text} in the cluster's zones; for any other, give its self-link")


def _exists(progress: Progress) -> bool:
    return progress.fault is None or progress.fault.cause is not Cause.UNKNOWN
