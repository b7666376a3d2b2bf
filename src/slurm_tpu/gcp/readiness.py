"""Whether a project could create a pool's slices, asked without creating anything."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.client import Result
from slurm_tpu.gcp.compute.api import ComputeApi
from slurm_tpu.gcp.compute.bodies import image
from slurm_tpu.gcp.errors import is_missing
from slurm_tpu.gcp.links import Link, parse_link
from slurm_tpu.gcp.project import Project


class Offer(NamedTuple):
    """Whether each is there, or the fault that kept us from knowing."""

    accelerator: bool | Fault
    runtime: bool | Fault
    """The TPU API omits some runtimes that work, so there False is only worth a warning."""


def missing_permissions(project: Project, pools: Iterable[PoolConfig]) -> Sequence[str] | Fault:
    needed = sorted({permission for pool in pools for permission in _permissions(pool)})
    if not needed:
        return []
    api = project.service("cloudresourcemanager", "v1")
    request = api["projects"].testIamPermissions(resource=project.id, body={"permissions": needed})
    held = project.client(api).one(request)
    return held if isinstance(held, Fault) else [p for p in needed if p not in held.get("permissions", ())]


def offers(project: Project, pool: PoolConfig, zone: str) -> Offer:
    ask = _ask_tpu if pool.api == "tpu" else _ask_compute
    return Offer(*map(_is_there, ask(project, pool, zone)))


def _permissions(pool: PoolConfig) -> list[str]:
    """Those held on the project. The use of a service account or subnet may be granted on it alone."""
    lifecycle = ["create", "delete", "get", "list"]
    switch = ["start", "stop"] if pool.when_idle == "stop" else []
    if pool.api == "tpu":
        return ["tpu.operations.get", *(f"tpu.nodes.{verb}" for verb in lifecycle + switch)]
    verbs = {
        "instances": [
            *lifecycle,
            *switch,
            "getGuestAttributes",
            "setLabels",
            "setMetadata",
            "setServiceAccount",
        ],
        "disks": ["create"],
        "zoneOperations": ["get"],
        "instanceGroupManagers": ["get", "list"],
        "instanceTemplates": ["get", "list"],
        "resourcePolicies": ["get", "list"],
    }
    if pool.shape.hosts > 1:
        verbs |= {
            "instanceGroupManagers": [*lifecycle, "update"],
            "instanceTemplates": [*lifecycle, "useReadOnly"],
            "resourcePolicies": [*lifecycle, "use"],
            "regionOperations": ["get"],
            "globalOperations": ["get"],
        }
    return [f"compute.{collection}.{verb}" for collection in verbs for verb in verbs[collection]]


def _ask_tpu(project: Project, pool: PoolConfig, zone: str) -> list[Result]:
    api = project.service("tpu", "v2")
    parent = f"projects/{project.id}/locations/{zone}"
    return [
        project.client(api).one(api[f"projects.locations.{kind}"].get(name=f"{parent}/{kind}/{name}"))
        for kind, name in (("acceleratorTypes", pool.shape.type), ("runtimeVersions", pool.runtime))
    ]


def _ask_compute(project: Project, pool: PoolConfig, zone: str) -> list[Result]:
    api = ComputeApi(project)
    machine = api.client.one(
        api.request("get", Link("", f"zones/{zone}", "machineTypes", pool.shape.machine_type or ""))
    )
    link = parse_link(image(pool).replace("/images/family/", "/families/"))
    if link is None:
        return [machine, Fault(Cause.INVALID, f"{pool.runtime} is not the link of an image or image family")]
    images, owner = api.service["images"], link.project or project.id
    if link.collection == "families":
        return [machine, api.client.one(images.getFromFamily(project=owner, family=link.name))]
    return [machine, api.client.one(images.get(project=owner, image=link.name))]


def _is_there(result: Result) -> bool | Fault:
    if isinstance(result, Fault):
        return False if is_missing(result) or "in zone" in result.message else result
    return True
