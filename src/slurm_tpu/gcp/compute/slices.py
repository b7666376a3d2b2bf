"""VMs, groups, templates and policies, gathered into slices."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from slurm_tpu.core.cloud import CloudSlice, Location, Phase, Ref
from slurm_tpu.gcp.compute.parts import (
    GROUPS,
    KINDS,
    POLICIES,
    TEMPLATES,
    VMS,
    described,
    labeled_name,
    labels_of,
    part,
    scope,
)
from slurm_tpu.gcp.compute.phases import Reading, read_group, read_vm
from slurm_tpu.gcp.discovery import Json
from slurm_tpu.gcp.links import Link, last_segment
from slurm_tpu.gcp.records import owner, timestamp

_COMMON = "name,description,creationTimestamp"
FIELDS = {
    VMS: f"{_COMMON},status,labels,machineType,lastStopTimestamp,networkInterfaces(networkIP),"
    "scheduling(provisioningModel),resourceStatus(upcomingMaintenance)",
    GROUPS: f"{_COMMON},status,targetSize,currentActions,baseInstanceName,resourcePolicies",
    TEMPLATES: _COMMON,
    POLICIES: _COMMON,
}
_TPU_MACHINE = re.compile(r"(ct\d|tpu\d)\w*-")

Records = Mapping[str, Sequence[Json]]
"""By kind."""


def read_slices(zone: str, records: Records, wanted: Collection[str] = ()) -> list[CloudSlice]:
    """Groups parts by name and owner. A resource with a `wanted` name counts even if it is no TPU."""
    location = Location("compute", zone)
    gathered: dict[tuple[str, object], dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for name, kind, record in _parts(location, records, wanted):
        gathered[name, owner(labels_of(kind, record))][kind].append(record)
    groups = {group["name"]: group for group in records[GROUPS]}
    return [
        _read(Ref(location, name), parts, groups.get(name))
        for (name, _), parts in gathered.items()
        if name in wanted or parts[VMS] or any(described(r) for kind in KINDS for r in parts[kind])
    ]


def is_member(vm: Json) -> bool:
    """Whether its labels name a slice of several VMs."""
    return labeled_name(labels_of(VMS, vm)) not in (None, vm["name"])


def _parts(location: Location, records: Records, wanted: Collection[str]) -> Iterator[tuple[str, str, Json]]:
    """Each record that may be part of a slice, with the name of that slice."""
    foreign_groups: dict[str, str] = {}
    for group in _once(records[GROUPS]):
        if described(group) or group["name"] in wanted:
            yield group["name"], GROUPS, group
        elif group.get("resourcePolicies", {}).get("workloadPolicy"):
            foreign_groups[group.get("baseInstanceName") or group["name"]] = group["name"]
            yield group["name"], GROUPS, group
    for vm in sorted(_once(records[VMS]), key=lambda vm: (len(vm["name"]), vm["name"])):
        base, _, suffix = vm["name"].rpartition("-")
        if labeled := labeled_name(labels_of(VMS, vm)):
            yield base if base == labeled and suffix.isdecimal() else vm["name"], VMS, vm
        elif _TPU_MACHINE.match(last_segment(vm.get("machineType", ""))) or vm["name"] in wanted:
            yield foreign_groups.get(base) or vm["name"], VMS, vm
    for kind in (TEMPLATES, POLICIES):
        for record in _once(records[kind]):
            name = labeled_name(described(record))
            if name and record["name"] == part(Ref(location, name), kind).name:
                yield name, kind, record


def _once(records: Sequence[Json]) -> Collection[Json]:
    """A record can be on two pages of a listing."""
    return {record["name"]: record for record in records}.values()


def _read(ref: Ref, parts: Records, group_record: Json | None) -> CloudSlice:
    vms, zone = parts[VMS], ref.location.zone
    records = [(kind, record) for kind in KINDS for record in parts[kind]]
    facts = next((facts for _, record in records if (facts := described(record))), {})
    hosts = int(facts["hosts"]) if facts.get("hosts", "").isdecimal() else len(vms)
    reading = _reading(ref, parts, group_record, hosts)
    addresses = tuple((vm.get("networkInterfaces") or [{}])[0].get("networkIP") for vm in vms)
    upcoming = (vm.get("resourceStatus", {}).get("upcomingMaintenance", {}) for vm in vms)
    windows = (maintenance.get("windowStartTime") for maintenance in upcoming)
    return CloudSlice(
        ref,
        reading.phase,
        reading.state,
        labels=labels_of(VMS, vms[0]) if vms else labels_of(*records[0]),
        created=min(filter(None, (timestamp(r.get("creationTimestamp")) for _, r in records)), default=None),
        # With a VM missing, those after it would take the wrong workers' places.
        addresses=addresses if all(addresses) and len(addresses) == hosts else (),
        accelerator=facts.get("accelerator") or (last_segment(vms[0].get("machineType", "")) if vms else ""),
        runtime=facts.get("runtime", ""),
        fault=reading.fault,
        maintenance=min(filter(None, windows), default=""),
        parts=tuple(str(Link("", scope(kind, zone), kind, record["name"])) for kind, record in records),
    )


def _reading(ref: Ref, parts: Records, group_record: Json | None, hosts: int) -> Reading:
    vms = parts[VMS]
    if parts[GROUPS]:
        return read_group(parts[GROUPS][0], vms, hosts)
    if not vms:
        return Reading(Phase.UNFINISHED, "NO_GROUP")
    if vms[0]["name"] == ref.name:
        return read_vm(vms[0])
    # A group whose description was edited is no longer ours to delete, but its VMs are still running a job.
    return read_group(group_record, vms, hosts) if group_record else Reading(Phase.LOST, "NO_GROUP")
