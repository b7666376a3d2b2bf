"""The calls to Compute Engine."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.core.cloud import CloudSlice, Listing, Location, Progress, Ref
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.backend import CreateRequest, Focus, Offer, Report, Worker
from slurm_tpu.gcp.client import PageRequest, Pages
from slurm_tpu.gcp.compute import bodies
from slurm_tpu.gcp.compute.api import ComputeApi
from slurm_tpu.gcp.compute.parts import GROUPS, KINDS, POLICIES, TEMPLATES, VMS, part, scope
from slurm_tpu.gcp.compute.phases import is_at_work
from slurm_tpu.gcp.compute.slices import FIELDS, is_member, read_slices
from slurm_tpu.gcp.discovery import Request
from slurm_tpu.gcp.errors import is_missing, is_there
from slurm_tpu.gcp.links import Link, parse_link
from slurm_tpu.gcp.operations import poll, progress
from slurm_tpu.gcp.project import Project
from slurm_tpu.gcp.records import ATTRIBUTE_NAMESPACE, attribute, boot_report, owned_first, owner, sample

_BODIES = {VMS: bodies.instance, GROUPS: bodies.group, TEMPLATES: bodies.template, POLICIES: bodies.policy}
_VERBS = {
    "instances": "create delete get list getGuestAttributes setLabels setMetadata setServiceAccount",
    "disks": "create",
    "zoneOperations": "get",
    **dict.fromkeys(("instanceGroupManagers", "instanceTemplates", "resourcePolicies"), "get list"),
}
_VERBS_FOR_GROUPS = {
    "instanceGroupManagers": "create delete get list update",
    "instanceTemplates": "create delete get list useReadOnly",
    "resourcePolicies": "create delete get list use",
    **dict.fromkeys(("regionOperations", "globalOperations"), "get"),
}


class ComputeBackend:
    """A slice's `parts` are links, relative to the project, to the resources that carry its labels."""

    def __init__(self, project: Project) -> None:
        self._api = ComputeApi(project)
        self._client = self._api.client

    def list(self, zones: Mapping[str, Focus | None]) -> Listing:
        kinds = {zone: _kinds(focus) for zone, focus in zones.items()}
        listed = self._list((scope(kind, zone), kind) for zone in zones for kind in kinds[zone])
        for zone in (zone for zone in zones if GROUPS not in kinds[zone]):
            # A VM of a group that was not expected cannot be read, or deleted, without the other parts.
            if any(map(is_member, listed[scope(VMS, zone), VMS].items("items"))):
                kinds[zone] = KINDS
        wanted = ((scope(kind, zone), kind) for zone in zones for kind in kinds[zone])
        listed |= self._list(it for it in wanted if it not in listed)
        slices, unreadable = [], {}
        for zone in zones:
            pages = {it: listed[scope(it, zone), it] if it in kinds[zone] else Pages() for it in KINDS}
            # If one kind of resource could not be listed, the others alone would give the wrong phase.
            if fault := next((found.fault for found in pages.values() if found.fault), None):
                unreadable[Location("compute", zone)] = fault
                continue
            records = {kind: found.items("items") for kind, found in pages.items()}
            if VMS not in kinds[zone]:
                records[GROUPS] = list(filter(is_at_work, records[GROUPS]))
            slices += read_slices(zone, records)
        return Listing(tuple(slices), unreadable)

    def get(self, refs: Sequence[Ref], *, queues: bool = True) -> Mapping[Ref, CloudSlice | Fault | None]:
        links = {(ref, kind): part(ref, kind) for ref in refs for kind in KINDS}
        get = partial(self._api.request, "get")
        got = self._client.call({key: get(it, fields=FIELDS[it.collection]) for key, it in links.items()})
        faults = {ref: r for (ref, _), r in got.items() if isinstance(r, Fault) and not is_missing(r)}
        records = {key: result for key, result in got.items() if isinstance(result, dict)}
        members = self._list((scope(VMS, ref.location.zone), VMS) for ref, kind in records if kind != VMS)
        found: dict[Ref, CloudSlice | Fault | None] = {}
        for ref in refs:
            zone = ref.location.zone
            listed = members.get((scope(VMS, zone), VMS), Pages())
            parts = {kind: [records[ref, kind]] if (ref, kind) in records else [] for kind in KINDS}
            parts[VMS] += [vm for vm in listed.items("items") if vm["name"].startswith(f"{ref.name}-")]
            slices = [each for each in read_slices(zone, parts, wanted=[ref.name]) if each.ref == ref]
            found[ref] = faults.get(ref) or listed.fault or owned_first(slices)
        return found

    def create(self, requests: Sequence[CreateRequest]) -> Mapping[Ref, Progress]:
        invalid, preparing = {}, set()
        calls: dict[tuple[Ref, int], Request] = {}
        for request in requests:
            if fault := _create_error(request):
                invalid[request.ref] = Progress(fault=fault)
                continue
            calls |= {(request.ref, number): call for number, call in enumerate(self._next_step(request))}
            if request.pool.shape.hosts > 1 and not _links(request.begun, GROUPS):
                preparing.add(request.ref)
        steps = {key: progress(result) for key, result in self._client.call(calls).items()}
        return invalid | _by_slice(steps, preparing)

    def delete(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        links = {(it.ref, number): link for it in slices for number, link in enumerate(_next_to_delete(it))}
        return _by_slice(self._api.delete(links), {it.ref for it in slices if not _links(it, GROUPS, VMS)})

    def stop(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        fault = Fault(Cause.INVALID, "Compute Engine does not restart a TPU VM")
        return {found.ref: progress(fault) for found in slices}

    start = stop

    def poll(self, operations: Sequence[str]) -> Mapping[str, Progress]:
        def listing(scope: str) -> PageRequest:
            fields = "name,selfLink,status,operationType,error,httpErrorStatusCode"
            return partial(self._api.listing(scope, "operations", fields), orderBy="creationTimestamp desc")

        return poll(self._client, operations, partial(self._api.request, "get"), listing)

    def boot_reports(self, slices: Sequence[CloudSlice], kind: Report, most_calls: int) -> Mapping[Ref, str]:
        read = partial(self._api.request, "getGuestAttributes", queryPath=ATTRIBUTE_NAMESPACE)
        vms = [vm for found in slices for vm in _links(found, VMS)]
        results = self._client.call(
            {vm: read(vm) for vm in sample(vms, most_calls, self._client.clock.time())}
        )
        reports = {it.ref: boot_report(map(results.get, _links(it, VMS)), kind) for it in slices}
        return {ref: report for ref, report in reports.items() if report}

    def guest_attribute(self, workers: Sequence[Worker], key: str) -> Sequence[str | Fault]:
        read = partial(self._api.request, "getGuestAttributes", queryPath=ATTRIBUTE_NAMESPACE)
        vms = [_links(found, VMS)[position] for found, position in workers]
        results = self._client.call({vm: read(vm) for vm in vms})
        return [attribute(results[vm], key) for vm in vms]

    def zones(self) -> Sequence[str] | Fault:
        listed = self._client.pages({0: self._api.listing("global", "zones", "name")})[0]
        return listed.fault or sorted(zone["name"] for zone in listed.items("items"))

    def describe(self, found: CloudSlice) -> Mapping[str, Any] | Fault:
        links = (link._replace(project=self._api.project) for link in _links(found, *KINDS))
        return self._client.records({str(link): self._api.request("get", link) for link in links})

    def permissions(self, pool: PoolConfig) -> Sequence[str]:
        verbs = _VERBS | (_VERBS_FOR_GROUPS if pool.shape.hosts > 1 else {})
        return [f"compute.{collection}.{verb}" for collection in verbs for verb in verbs[collection].split()]

    def offers(self, pool: PoolConfig, zone: str) -> Offer:
        machine_type = Link("", f"zones/{zone}", "machineTypes", pool.shape.machine_type or "")
        machine = self._client.one(self._api.request("get", machine_type))
        return Offer(is_there(machine), self._has_image(pool))

    def _has_image(self, pool: PoolConfig) -> bool | Fault:
        link = parse_link(bodies.image(pool).replace("/images/family/", "/families/"))
        if link is None:
            return Fault(Cause.INVALID, f"{pool.runtime} is not the link of an image or image family")
        images, project = self._api.service["images"], link.project or self._api.project
        if link.collection == "families":
            return is_there(self._client.one(images.getFromFamily(project=project, family=link.name)))
        return is_there(self._client.one(images.get(project=project, image=link.name)))

    def _list(self, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Pages]:
        return self._client.pages({key: self._api.listing(*key, FIELDS[key[1]]) for key in wanted})

    def _next_step(self, request: CreateRequest) -> Sequence[Request]:
        if request.pool.shape.hosts == 1:
            return [self._insert(request, VMS)]
        if not _links(request.begun, GROUPS):
            missing = [kind for kind in (POLICIES, TEMPLATES) if not _links(request.begun, kind)]
            return [self._insert(request, kind) for kind in missing or [GROUPS]]
        fill = partial(self._api.request, "createInstances", part(request.ref, GROUPS))
        return [fill(body=bodies.members(request), requestId=request.request_id("createInstances"))]

    def _insert(self, request: CreateRequest, kind: str) -> Request:
        body = _BODIES[kind](request, self._api.project)
        link = part(request.ref, kind)
        return self._api.request("insert", link, body=body, requestId=request.request_id(kind))


def _kinds(focus: Focus | None) -> Sequence[str]:
    """A slice of one host is only a VM, and the progress of a larger one shows in its group."""
    if focus is None:
        return KINDS
    needed = {GROUPS if pool.shape.hosts > 1 else VMS for pool in focus.pools} or {VMS}
    return KINDS if GROUPS in needed and not focus.progress_only else sorted(needed)


def _create_error(request: CreateRequest) -> Fault | None:
    if request.pool.capacity == "reserved" and not request.pool.reservation:
        return Fault(Cause.INVALID, "Compute Engine needs the reservation's name: set `reservation`")
    if request.begun and owner(request.begun.labels) != owner(request.labels):
        return Fault(Cause.EXISTS, f"{request.ref.name} was begun by another cluster or controller")
    return None


def _links(found: CloudSlice | None, *kinds: str) -> list[Link]:
    return [it for it in map(parse_link, found.parts if found else ()) if it and it.collection in kinds]


def _next_to_delete(found: CloudSlice) -> list[Link]:
    """Deleting a group deletes its VMs. Its template and policy cannot be deleted until it is gone."""
    return _links(found, GROUPS) or _links(found, VMS) or _links(found, *KINDS)


def _by_slice(steps: Mapping[tuple[Ref, int], Progress], short: Collection[Ref]) -> dict[Ref, Progress]:
    """Joins each slice's steps. One fault fails them all; the next listing shows what the others did."""
    joined: dict[Ref, Progress] = {}
    for (ref, _), step in steps.items():
        before = joined.get(ref, Progress())
        fault = before.fault or step.fault
        operations = () if fault else before.operations + step.operations
        joined[ref] = Progress(operations, fault=fault, short=ref in short)
    return joined
