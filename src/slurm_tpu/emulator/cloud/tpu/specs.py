"""The rules for a node's specification that the discovery document cannot state."""

from slurm_tpu.emulator.cloud import shapes
from slurm_tpu.emulator.cloud.accounts import check_account
from slurm_tpu.emulator.cloud.project import Project, check_id
from slurm_tpu.emulator.cloud.reservations import check_reservation
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.wire import ApiError, Json

# AcceleratorConfig.Type, by name and by number.
ENUMS = {
    "v2": ("V2", 2),
    "v3": ("V3", 4),
    "v4": ("V4", 7),
    "v5litepod": ("V5LITE_POD", 9),
    "v5p": ("V5P", 10),
    "v6e": ("V6E", 11),
}


def check_node(project: Project, zone: str, name: str, spec: Json) -> Shape:
    check_id(name, project.settings.longest_id)
    project.check_contents(spec.get("labels", {}), spec.get("metadata", {}))
    if not spec.get("runtimeVersion"):
        raise ApiError(400, "runtime_version is required.")
    if spec.get("networkConfig") and spec.get("networkConfigs"):
        raise ApiError(400, "Only one of network_config and network_configs can be set.")
    scheduling = spec.get("schedulingConfig", {})
    if sum(bool(scheduling.get(key)) for key in ("spot", "preemptible", "reserved")) > 1:
        raise ApiError(400, "At most one of spot, preemptible and reserved can be set.")
    check_reservation(project, scheduling.get("reservationName", ""), scheduling.get("provisioningModel"))
    check_account(project, spec.get("serviceAccount", {}).get("email", "default"))
    shape, asked = _shape(spec)
    if not shape or shape.generation not in ENUMS or not project.offers(zone, shape):
        raise ApiError(400, f'Accelerator type "{asked}" was not found in zone "{zone}".')
    return shape


def _shape(spec: Json) -> tuple[Shape | None, str]:
    type_, config = spec.get("acceleratorType"), spec.get("acceleratorConfig")
    if type_ and not config:
        return shapes.by_type(type_), type_
    if type_ or not config:
        raise ApiError(400, "Exactly one of accelerator_type and accelerator_config must be set.")
    generation = next((name for name, enum in ENUMS.items() if config.get("type") in enum), "")
    topology = config.get("topology", "")
    return shapes.by_topology(generation, topology), f"{config.get('type')} {topology}"


def accelerator_config(shape: Shape) -> Json:
    return {"type": ENUMS[shape.generation][0], "topology": shape.topology}


def check_chip_quota(project: Project, zone: str, shape: Shape) -> None:
    """The TPU API states its limits in cores."""
    if (chips := project.exceeded_quota("tpu", zone, shape.chips)) is None:
        return
    quota = f"TPU{ENUMS[shape.generation][0].replace('_', '')}PerProjectPerZoneForTPUAPI"
    limit = chips * shape.cores_per_chip
    if project.settings.quota_wording == "exceeded":
        raise ApiError(429, f"Quota limit '{quota}' has been exceeded. Limit: {limit} in zone {zone}.")
    violation = {"description": f"Quota '{quota}' exhausted. Limit {limit} in zone {zone}"}
    details = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}
    raise ApiError(429, "Resource has been exhausted.", details=[details])


def entitlement_error(project: Project, zone: str, shape: Shape) -> ApiError | None:
    if project.is_entitled(zone, shape):
        return None
    message = (
        "User does not have permission to submit requests into this queue for accelerator type "
        f'"{shape.type}" in location {zone}.'
    )
    return ApiError(403, message)


def wrong_state(project: Project, message: str) -> ApiError:
    return ApiError(project.settings.wrong_state_status, message, code="FAILED_PRECONDITION")
