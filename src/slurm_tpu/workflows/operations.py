"""Finding an operation from what an admin has of it."""

import re
from collections.abc import Iterable

from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.links import Link, region_of
from slurm_tpu.gcp.operations import operation_link
from slurm_tpu.workflows.cluster import Cluster


def locate(cluster: Cluster, text: str) -> str:
    """The full name. A bare id, which Compute calls a name, is looked for in the cluster's zones."""
    if link := operation_link(text):
        return str(link._replace(project=link.project or cluster.config.project))
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII):
        example = "projects/PROJECT/locations/ZONE/operations/ID"
        raise UsageError(f"{text!r} is not an operation; give its id, its self-link or its name ({example})")
    scopes = {
        scope
        for api, zone in cluster.fleet.places | cluster.ledger.memory().places
        for scope in (
            [f"locations/{zone}"]
            if api == "tpu"
            else [f"zones/{zone}", f"regions/{region_of(zone)}", "global"]
        )
    }
    polled = cluster.cloud.poll(
        [str(Link(cluster.config.project, it, "operations", text)) for it in sorted(scopes)]
    )
    # A poll that fails looks like an operation that is under way, so one that has ended is surer.
    found = sorted(
        filter(lambda name: _exists(polled[name]), polled), key=lambda it: bool(polled[it].operations)
    )
    if not found:
        raise Error(
            f"there is no operation {text} in the cluster's zones; if it is elsewhere, give its self-link"
        )
    return found[0]


def blind_spots(cluster: Cluster, operations: Iterable[str]) -> list[str]:
    """A poll does not say why it failed, and nobody should wait long on an API that refuses us."""
    apis = sorted({link.api for name in operations if (link := operation_link(name))})
    return [
        f"the {api} API may not let us see the end: {zones}"
        for api in apis
        if isinstance(zones := cluster.cloud.places(api), Fault)
    ]


def _exists(progress: Progress) -> bool:
    return progress.fault is None or progress.fault.cause is not Cause.UNKNOWN
