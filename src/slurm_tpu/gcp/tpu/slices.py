"""Nodes and queued resources, read as slices."""

import re
from collections.abc import Iterable
from dataclasses import replace

from slurm_tpu.core.cloud import CloudSlice, Location, Phase, Ref
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.discovery import Json
from slurm_tpu.gcp.errors import status_fault
from slurm_tpu.gcp.links import last_segment
from slurm_tpu.gcp.records import owner, timestamp

NODES, REQUESTS = "nodes", "queuedResources"

# Without these, every record comes with its startup script.
_SPEC_FIELDS = "labels,acceleratorType,acceleratorConfig,runtimeVersion"
FIELDS = {
    NODES: f"name,state,createTime,{_SPEC_FIELDS},networkEndpoints(ipAddress),networkConfigs(network),"
    "queuedResource,upcomingMaintenance,health,symptoms",
    REQUESTS: f"name,state,createTime,tpu(nodeSpec(nodeId,node({_SPEC_FIELDS})))",
}

# A state that is not here reads as REPAIRING, or for a request CREATING: the caller waits, with a deadline.
_NODE_PHASES = {
    "STATE_UNSPECIFIED": Phase.CREATING,
    "CREATING": Phase.CREATING,
    "READY": Phase.READY,
    "STOPPING": Phase.STOPPING,
    "STOPPED": Phase.STOPPED,
    "STARTING": Phase.STARTING,
    "PREEMPTED": Phase.LOST,
    "TERMINATED": Phase.LOST,
    "HIDING": Phase.LOST,
    "HIDDEN": Phase.LOST,
    "DELETING": Phase.DELETING,
}
_REQUEST_PHASES = {
    "CREATING": Phase.QUEUED,
    "ACCEPTED": Phase.QUEUED,
    "WAITING_FOR_RESOURCES": Phase.QUEUED,
    "SUSPENDING": Phase.LOST,
    "SUSPENDED": Phase.LOST,
    "FAILED": Phase.FAILED,
    "DELETING": Phase.DELETING,
}
_DEADLINE_EXCEEDED = 4


def read_slices(zone: str, nodes: Iterable[Json], requests: Iterable[Json]) -> list[CloudSlice]:
    """Nodes first. A node and a request of one name but different owners stay two slices."""
    location = Location("tpu", zone)
    asked = {last_segment(request["name"]): _read_request(location, request) for request in requests}
    slices = []
    # A record can be on two pages of a listing.
    for name, node in {last_segment(node["name"]): node for node in nodes}.items():
        found = _read_node(location, node)
        request, owned = asked.get(name), last_segment(node.get("queuedResource", "")) == name
        if request and (owner(request.labels) == owner(found.labels) or (owned and request.labels_lost)):
            found = _joined(found, asked.pop(name), owned)
        slices.append(found)
    return [*slices, *asked.values()]


def _joined(node: CloudSlice, request: CloudSlice, owned: bool) -> CloudSlice:
    joined = replace(node, parts=(NODES, REQUESTS))
    if not owned:
        return joined
    joined = replace(joined, labels_lost=request.labels_lost and not node.labels)
    if request.phase is Phase.FAILED or (
        request.phase in (Phase.LOST, Phase.DELETING) and node.phase not in (request.phase, Phase.DELETING)
    ):
        joined = replace(joined, phase=request.phase, state=request.state)
        return replace(joined, fault=request.fault, cause_pending=request.cause_pending)
    return joined


def _read_node(location: Location, node: Json) -> CloudSlice:
    state = node.get("state", "STATE_UNSPECIFIED")
    return CloudSlice(
        Ref(location, last_segment(node["name"])),
        _NODE_PHASES.get(state, Phase.REPAIRING),
        state,
        labels=node.get("labels", {}),
        created=timestamp(node.get("createTime")),
        addresses=_addresses(node),
        accelerator=_accelerator(node),
        runtime=node.get("runtimeVersion", ""),
        maintenance=node.get("upcomingMaintenance", {}).get("windowStartTime", ""),
        health=node.get("health", ""),
        symptoms=tuple(dict.fromkeys(map(_symptom, node.get("symptoms", ())))),
        # TIMEOUT and UNHEALTHY_TENSORFLOW speak of software on the hosts, which a sound job can upset.
        unhealthy=node.get("health") == "UNHEALTHY_MAINTENANCE",
        parts=(NODES,),
    )


def _read_request(location: Location, request: Json) -> CloudSlice:
    status = request.get("state", {})
    state = status.get("state", "CREATING")
    specs = request.get("tpu", {}).get("nodeSpec") or [{}]
    node = specs[0].get("node", {})
    name = last_segment(request["name"])
    return CloudSlice(
        Ref(location, name),
        _REQUEST_PHASES.get(state, Phase.CREATING),
        state,
        # We never ask for several nodes at once, and deleting such a request would take them all.
        labels=node.get("labels", {}) if len(specs) == 1 else {},
        created=timestamp(request.get("createTime")),
        accelerator=_accelerator(node),
        runtime=node.get("runtimeVersion", ""),
        fault=_failure(status.get("failedData", {}).get("error", {})) if state == "FAILED" else None,
        cause_pending=state == "SUSPENDING",
        labels_lost=len(specs) == 1 and specs[0].get("nodeId") == name and not node.get("labels"),
        parts=(REQUESTS,),
    )


def _symptom(symptom: Json) -> str:
    worker = f" on worker {symptom['workerId']}" if "workerId" in symptom else ""
    return f"{symptom.get('symptomType', 'SYMPTOM_TYPE_UNSPECIFIED')}{worker}"


def _failure(error: Json) -> Fault:
    message = error.get("message", "")
    if not error or error.get("code") == _DEADLINE_EXCEEDED or re.search("(?i)expired|valid.?until", message):
        return Fault(Cause.STOCKOUT, message or "the request expired before there was capacity")
    return status_fault(error)


def _accelerator(node: Json) -> str:
    config = node.get("acceleratorConfig", {})
    return (
        node.get("acceleratorType")
        or f"{config.get('type', '')} {config.get('topology', '')}".strip().lower()
    )


def _addresses(node: Json) -> tuple[str, ...]:
    networks = len(node.get("networkConfigs", ())) or 1
    addresses = tuple(endpoint.get("ipAddress") for endpoint in node.get("networkEndpoints", [])[::networks])
    return addresses if all(addresses) else ()
