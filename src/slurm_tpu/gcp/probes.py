"""Read-only requests that put a guess about Google to the test. None means that the reply shows nothing."""

from functools import partial

from slurm_tpu.core.cloud import Ref
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.compute.api import ComputeApi
from slurm_tpu.gcp.links import last_segment
from slurm_tpu.gcp.operations import operation_link
from slurm_tpu.gcp.project import Project
from slurm_tpu.gcp.tpu.backend import PAGE_SIZE


def serves_batches(project: Project, zone: str) -> bool | None:
    """Whether the TPU API does."""
    api = project.service("tpu", "v2")
    request = api["projects.locations.nodes"].list(
        parent=f"projects/{project.id}/locations/{zone}", pageSize=1
    )
    results = project.client(api).call(dict.fromkeys(range(2), request))
    if api.batch_url in project.transport.unbatched_until:
        return False
    return None if any(isinstance(it, Fault) for it in results.values()) else True


def lists_operation(project: Project, operation: str) -> bool | None:
    """Whether the first page of its zone's operations has it."""
    if not (link := operation_link(operation)):
        return None
    if link.api == "tpu":
        api, name = project.service("tpu", "v2"), f"projects/{project.id}/{link.scope}"
        request = api["projects.locations.operations"].list(name=name, pageSize=PAGE_SIZE)
        page = project.client(api).one(request)
    else:
        compute = ComputeApi(project)
        page = compute.client.one(compute.listing(link.scope, "operations", "name")())
    if isinstance(page, Fault):
        return None
    listed = (*page.get("operations", ()), *page.get("items", ()))
    return any(last_segment(it.get("name", "")) == link.name for it in listed)


def lists_every_zone(project: Project, node: Ref) -> bool | None:
    """Whether `locations/-` has a node that exists."""
    api = project.service("tpu", "v2")
    parent, fields = f"projects/{project.id}/locations/-", "nodes(name),nextPageToken,unreachable"
    listing = partial(api["projects.locations.nodes"].list, parent=parent, pageSize=PAGE_SIZE, fields=fields)
    listed = project.client(api).pages({0: listing})[0]
    if listed.fault:
        return False if listed.fault.cause in (Cause.INVALID, Cause.NOT_FOUND) else None
    if any(it["name"].endswith(f"/{node.location.zone}/nodes/{node.name}") for it in listed.items("nodes")):
        return True
    return None if listed.items("unreachable") else False


def answers_in_order(project: Project, node: Ref) -> bool | None:
    """Whether guest attributes come in the order asked for. Each worker has its SSH keys there."""
    api = project.service("tpu", "v2")
    name = f"projects/{project.id}/locations/{node.location.zone}/nodes/{node.name}"
    get = partial(api["projects.locations.nodes"].getGuestAttributes, name=name)
    asked = (("0",), ("1",), ("1", "0"))
    requests = {ids: get(body={"queryPath": "hostkeys/", "workerIds": list(ids)}) for ids in asked}
    replies = project.client(api).call(requests)
    listed = {ids: it.get("guestAttributes") for ids, it in replies.items() if not isinstance(it, Fault)}
    first, second, both = (listed.get(ids) for ids in asked)
    return both == second + first if first and second and both and first != second else None
