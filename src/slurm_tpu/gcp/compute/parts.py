"""The resources that a slice is made of: their names, and the labels in their descriptions."""

import hashlib
import json

from slurm_tpu.core.cloud import Ref
from slurm_tpu.core.names import CLUSTER_LABEL, LONGEST_NAME, labeled_slice
from slurm_tpu.gcp.backend import CreateRequest
from slurm_tpu.gcp.discovery import Json
from slurm_tpu.gcp.links import Link, region_of

VMS = "instances"
GROUPS = "instanceGroupManagers"
TEMPLATES = "instanceTemplates"
POLICIES = "resourcePolicies"
KINDS = (GROUPS, VMS, TEMPLATES, POLICIES)


def scope(kind: str, zone: str) -> str:
    return {TEMPLATES: "global", POLICIES: f"regions/{region_of(zone)}"}.get(kind, f"zones/{zone}")


def part(ref: Ref, kind: str, project: str = "") -> Link:
    """Templates and policies are not zonal, so their names carry the zone: two zones never share one."""
    zone, name = ref.location.zone, ref.name
    if kind in (TEMPLATES, POLICIES):
        name = f"{name}-{zone}"
        if len(name) > LONGEST_NAME:
            name = f"{name[: LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return Link(project, scope(kind, zone), kind, name)


def description(request: CreateRequest) -> str:
    """Only VMs take labels, so the description holds the ownership labels and the slice's shape."""
    shape = request.pool.shape
    facts = {"zone": request.zone, "hosts": shape.hosts, "accelerator": shape.type}
    return json.dumps({**request.labels, **facts, "runtime": request.pool.runtime})


def described(record: Json) -> dict[str, str]:
    """What `description` wrote, or nothing if someone else wrote the description."""
    try:
        found = json.loads(record.get("description", ""))
    except ValueError:
        return {}
    is_ours = isinstance(found, dict) and CLUSTER_LABEL in found
    return {key: str(value) for key, value in found.items()} if is_ours else {}


def labels_of(kind: str, record: Json) -> dict[str, str]:
    if kind == VMS:
        return dict(record.get("labels", {}))
    return {key: value for key, value in described(record).items() if key.startswith("slurm-tpu-")}


def labeled_name(labels: dict[str, str]) -> str | None:
    """The cloud name of the slice that the labels name, whichever cluster's it is."""
    cluster = labels.get(CLUSTER_LABEL, "")
    labeled = labeled_slice(labels, cluster)
    return labeled.cloud_name(cluster) if labeled else None
