"""The rules for a TPU VM's properties, in an instance or a template, that the schema cannot state."""

import re

from slurm_tpu.emulator.cloud.accounts import check_account
from slurm_tpu.emulator.cloud.compute.catalog import MachineType, image, machine_type
from slurm_tpu.emulator.cloud.compute.collection import invalid
from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.reservations import check_reservation
from slurm_tpu.emulator.cloud.slices import LONGEST_RUN
from slurm_tpu.emulator.cloud.wire import Json

RESERVATION_KEY = "compute.googleapis.com/reservation-name"


def metadata_of(properties: Json) -> dict[str, str]:
    items = properties.get("metadata", {}).get("items", [])
    return {item.get("key", ""): item.get("value", "") for item in items}


def seconds_of(fields: Json, duration: str) -> int:
    return int(fields.get(duration, {}).get("seconds", 0))


def check_machine(project: Project, zone: str, name: str) -> MachineType:
    if machine := machine_type(project, zone, name):
        return machine
    where = f" in zone '{zone}'" if zone else ""
    raise invalid("machineType", name, f"Machine type with name '{name}' does not exist{where}.")


def check_properties(project: Project, machine: MachineType, properties: Json) -> None:
    metadata = metadata_of(properties)
    if len(metadata) < len(properties.get("metadata", {}).get("items", [])):
        raise invalid("metadata", "", "Metadata has a duplicate key.")
    project.check_contents(properties.get("labels", {}), metadata)
    if not properties.get("networkInterfaces"):
        raise invalid("networkInterfaces", "", "At least one network interface is required.")
    _check_boot_disk(project, machine, properties.get("disks", []))
    threads = properties.get("advancedMachineFeatures", {}).get("threadsPerCore")
    if machine.shape.hardware.threads_per_core == 1 and threads != 1:
        raise invalid("advancedMachineFeatures.threadsPerCore", threads, "This machine type needs 1.")
    for account in properties.get("serviceAccounts", []):
        check_account(project, account.get("email", ""))
    scheduling, affinity = properties.get("scheduling", {}), properties.get("reservationAffinity", {})
    _check_scheduling(scheduling, affinity)
    for reservation in affinity.get("values", []):
        check_reservation(project, reservation, scheduling.get("provisioningModel"))


def _check_boot_disk(project: Project, machine: MachineType, disks: list[Json]) -> None:
    if not disks or not disks[0].get("boot"):
        raise invalid("disks", "", "The first disk must be a boot disk.")
    if "source" in disks[0]:
        return
    parameters = disks[0].get("initializeParams", {})
    # gcloud names a family by its view in a zone.
    source = re.sub(
        r"zones/[^/]+/imageFamilyViews/", "global/images/family/", parameters.get("sourceImage", "")
    )
    match = re.fullmatch(r"(?:(?:.*/)?projects/([^/]+)/)?global/images/((?:family/)?[^/]+)", source)
    if not match:
        raise invalid("disks[0].initializeParams.sourceImage", source, "The URL is malformed.")
    image(match[1] or project.id, match[2])
    disk_type = parameters.get("diskType", "hyperdisk-balanced").rpartition("/")[2]
    needs_hyperdisk = {"v6e": True, "tpu7x": project.settings.tpu7x_needs_hyperdisk}.get(machine.generation)
    if needs_hyperdisk and disk_type != "hyperdisk-balanced":
        raise invalid("disks[0].initializeParams.diskType", disk_type, "This machine type cannot use it.")


def _check_scheduling(scheduling: Json, affinity: Json) -> None:
    model = scheduling.get("provisioningModel", "STANDARD")
    specific = affinity.get("consumeReservationType") == "SPECIFIC_RESERVATION"
    deletes = scheduling.get("instanceTerminationAction") == "DELETE"
    rules = {
        "onHostMaintenance must be TERMINATE.": scheduling.get("onHostMaintenance") == "TERMINATE",
        "Spot VMs cannot restart automatically.": model != "SPOT" or not scheduling.get("automaticRestart"),
        "preemptionNoticeDuration is for Spot VMs, and is 0 or 120 seconds.": (
            seconds_of(scheduling, "preemptionNoticeDuration") in ((0, 120) if model == "SPOT" else (0,))
        ),
        "instanceTerminationAction must be DELETE.": model in ("STANDARD", "SPOT") or deletes,
        "maxRunDuration is required, and at most 7 days.": (
            model != "FLEX_START" or 0 < seconds_of(scheduling, "maxRunDuration") <= LONGEST_RUN
        ),
        "A specific reservation is required.": model != "RESERVATION_BOUND" or specific,
        "A reservation cannot be used.": model not in ("SPOT", "FLEX_START") or not specific,
        f"A specific reservation needs the key {RESERVATION_KEY} and a value.": (
            not specific or (affinity.get("key") == RESERVATION_KEY and affinity.get("values"))
        ),
    }
    for rule, kept in rules.items():
        if not kept:
            raise invalid("scheduling", model, rule)
