"""Finding an operation from what an admin has of it."""

import re

from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.faults import Cause
from slurm_tpu.gcp.links import Link, region_of
from slurm_tpu.gcp.operations import BLIND, operation_link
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
    if not found and (
        blind := [it.fault for it in polled.values() if it.fault and it.fault.message.startswith(BLIND)]
    ):
        raise Error(f"{text}: {blind[0].message}")
    if not found:
        raise Error(
            f"there is no operation {text} in the cluster's zones; if it is elsewhere, give its self-link"
        )
    return found[0]


def _exists(progress: Progress) -> bool:
    return progress.fault is None or progress.fault.cause is not Cause.UNKNOWN
