"""The phase of a slice, from the states of its group and VMs."""

from collections.abc import Sequence
from typing import NamedTuple

from slurm_tpu.core.cloud import Phase
from slurm_tpu.core.faults import Fault
from slurm_tpu.gcp.discovery import Json
from slurm_tpu.gcp.errors import compute_fault


class Reading(NamedTuple):
    phase: Phase
    state: str
    fault: Fault | None = None


_VM_PHASES = {
    "PENDING": Phase.QUEUED,
    "PROVISIONING": Phase.CREATING,
    "STAGING": Phase.CREATING,
    "RUNNING": Phase.READY,
    "PENDING_STOP": Phase.STOPPING,
    "STOPPING": Phase.STOPPING,
    "DEPROVISIONING": Phase.STOPPING,
    "STOPPED": Phase.STOPPED,
    "TERMINATED": Phase.STOPPED,
    "SUSPENDING": Phase.LOST,
    "SUSPENDED": Phase.LOST,
}
_HALTED = (Phase.STOPPING, Phase.STOPPED, Phase.LOST)


def read_vm(vm: Json) -> Reading:
    state = vm.get("status", "PROVISIONING")
    phase = _VM_PHASES.get(state, Phase.REPAIRING)
    # A spot VM looks the same whether it was preempted or stopped.
    if phase in _HALTED and vm.get("scheduling", {}).get("provisioningModel") in ("SPOT", "FLEX_START"):
        return Reading(Phase.LOST, state)
    if phase is Phase.CREATING and "lastStopTimestamp" in vm:
        return Reading(Phase.STARTING, state)
    return Reading(phase, state)


def is_at_work(group: Json) -> bool:
    """Whether the group alone shows that its VMs are being created or deleted."""
    status, actions = group.get("status", {}), group.get("currentActions", {})
    return bool(
        status.get("bulkInstanceOperation", {}).get("inProgress")
        or any(map(actions.get, ("creating", "creatingWithoutRetries", "deleting")))
    )


def read_group(group: Json, vms: Sequence[Json], hosts: int) -> Reading:
    """The group and its VMs are listed moments apart, so VMs that merely lag behind are not a loss."""
    status = group.get("status", {})
    actions = group.get("currentActions", {})
    size = group.get("targetSize", 0)
    topology = (status.get("appliedAcceleratorTopologies") or [{}])[0]
    bulk = status.get("bulkInstanceOperation", {})
    state = topology.get("state", "")
    active = state in ("ACTIVE", "ACTIVE_DEGRADED")
    placed = [reading for vm in vms if (reading := read_vm(vm)).phase is not Phase.QUEUED]
    phases = {reading.phase for reading in placed}

    if actions.get("deleting"):
        return Reading(Phase.DELETING, "DELETING")
    if halted := next((reading for reading in placed if reading.phase in _HALTED), None):
        return Reading(Phase.LOST, halted.state)
    if state == "FAILED" and not placed and (error := topology.get("stateDetails", {}).get("error")):
        return Reading(Phase.FAILED, state, compute_fault(error))
    if state in ("FAILED", "DEACTIVATING"):
        return Reading(Phase.LOST, state)
    if not placed and not active and (error := bulk.get("lastProgressCheck", {}).get("error")):
        return Reading(Phase.QUEUED, "WAITING_FOR_RESOURCES", compute_fault(error))
    if bulk.get("inProgress") or actions.get("creating") or actions.get("creatingWithoutRetries"):
        return Reading(Phase.CREATING, state or "CREATING")
    if not size and not vms:
        return Reading(Phase.UNFINISHED, "EMPTY")
    if size < hosts or (state == "INCOMPLETE" and len(vms) < hosts):
        return Reading(Phase.LOST, "INCOMPLETE")
    if state == "REACTIVATING" or Phase.REPAIRING in phases or (active and len(vms) < hosts):
        return Reading(Phase.REPAIRING, "REPAIRING" if active else state)
    if len(placed) == hosts and phases == {Phase.READY} and (active or not state):
        return Reading(Phase.READY, state or "RUNNING")
    return Reading(Phase.CREATING, state or "CREATING")
