"""The calls to Compute Engine."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from slurm_tpu.core.cloud import CloudSlice, Listing, Location, Progress, Ref
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.backend import CreateRequest, Report
from slurm_tpu.gcp.client import PageRequest, Pages
from slurm_tpu.gcp.compute import bodies
from slurm_tpu.gcp.compute.api import ComputeApi
from slurm_tpu.gcp.compute.parts import GROUPS, KINDS, POLICIES, TEMPLATES, VMS, part, scope
from slurm_tpu.gcp.compute.slices import FIELDS, read_slices
from slurm_tpu.gcp.discovery import Request
from slurm_tpu.gcp.errors import is_missing
from slurm_tpu.gcp.links import Link, parse_link
from slurm_tpu.gcp.operations import poll, progress, together
from slurm_tpu.gcp.project import Project
from slurm_tpu.gcp.records import (
    ATTRIBUTE_NAMESPACE,
    boot_report,
    marked_first,
    owner,
    reported,
    request_id,
)

_BODIES = {VMS: bodies.instance, GROUPS: bodies.group, TEMPLATES: bodies.template, POLICIES: bodies.policy}


class ComputeBackend:
    """A slice's `parts` are links, relative to the project, to those of its resources that carry its mark."""

    def __init__(self, project: Project) -> None:
        self._api = ComputeApi(project)
        self._client = self._api.client

    def list(self, zones: Collection[str], *, queues: bool = True) -> Listing:
        listed = self._list((scope(kind, zone), kind) for zone in zones for kind in KINDS)
        slices, unreadable = [], {}
        for zone in zones:
            pages = {kind: listed[scope(kind, zone), kind] for kind in KINDS}
            # With one kind of part unknown, the others would tell the wrong phase.
            if fault := next((found.fault for found in pages.values() if found.fault), None):
                unreadable[Location("compute", zone)] = fault
            else:
                slices += read_slices(zone, {kind: found.items("items") for kind, found in pages.items()})
        return Listing(tuple(slices), unreadable)

    def get(self, refs: Sequence[Ref], *, queues: bool = True) -> Mapping[Ref, CloudSlice | Fault | None]:
        links = {(ref, kind): part(ref, kind) for ref in refs for kind in KINDS}
        get = partial(self._api.request, "get")
        got = self._client.call(
            {key: get(link, fields=FIELDS[link.collection]) for key, link in links.items()}
        )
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
            found[ref] = faults.get(ref) or listed.fault or marked_first(slices)
        return found

    def create(self, orders: Sequence[CreateRequest]) -> Mapping[Ref, Progress]:
        refused = {order.ref: Progress(fault=fault) for order in orders if (fault := _refusal(order))}
        requests = {
            (order.ref, number): request
            for order in orders
            if order.ref not in refused
            for number, request in enumerate(self._next_step(order))
        }
        results = self._client.call(requests)
        preparing = {
            o.ref for o in orders if o.pool.shape.hosts > 1 and not (o.begun and _links(o.begun, GROUPS))
        }
        return refused | _by_slice({key: progress(result) for key, result in results.items()}, preparing)

    def delete(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        links = {(it.ref, number): link for it in slices for number, link in enumerate(_next_to_go(it))}
        return _by_slice(self._api.delete(links), {it.ref for it in slices if not _links(it, GROUPS, VMS)})

    def stop(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        refusal = Fault(Cause.INVALID, "Compute Engine does not restart a TPU VM")
        return {found.ref: progress(refusal) for found in slices}

    start = stop

    def poll(self, operations: Sequence[str]) -> Mapping[str, Progress]:
        def listing(scope: str) -> PageRequest:
            fields = "name,selfLink,status,operationType,error,httpErrorStatusCode"
            return partial(self._api.listing(scope, "operations", fields), orderBy="creationTimestamp desc")

        return poll(self._client, operations, partial(self._api.request, "get"), listing)

    def boot_reports(self, slices: Sequence[CloudSlice], kind: Report) -> Mapping[Ref, str]:
        read = partial(self._api.request, "getGuestAttributes", queryPath=ATTRIBUTE_NAMESPACE)
        requests = {(s.ref, worker): read(vm) for s in slices for worker, vm in enumerate(_links(s, VMS))}
        said: dict[Ref, dict[int, str]] = {}
        for (ref, worker), result in self._client.call(requests).items():
            if isinstance(result, dict) and (text := reported(result, kind)):
                said.setdefault(ref, {})[worker] = text
        return {ref: boot_report(texts) for ref, texts in said.items()}

    def zones(self) -> Sequence[str] | Fault:
        listed = self._client.pages({0: self._api.listing("global", "zones", "name")})[0]
        return listed.fault or sorted(zone["name"] for zone in listed.items("items"))

    def describe(self, found: CloudSlice) -> Mapping[str, Any] | Fault:
        links = (link._replace(project=self._api.project) for link in _links(found, *KINDS))
        return self._client.records({str(link): self._api.request("get", link) for link in links})

    def _list(self, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Pages]:
        return self._client.pages({key: self._api.listing(*key, FIELDS[key[1]]) for key in wanted})

    def _next_step(self, order: CreateRequest) -> Sequence[Request]:
        if order.pool.shape.hosts == 1:
            return [self._insert(order, VMS)]
        begun = {link.collection for link in _links(order.begun, *KINDS)} if order.begun else set()
        if GROUPS not in begun:
            missing = [kind for kind in (POLICIES, TEMPLATES) if kind not in begun]
            return [self._insert(order, kind) for kind in missing or [GROUPS]]
        fill = partial(self._api.request, "createInstances", part(order.ref, GROUPS))
        return [fill(body=bodies.members(order), requestId=request_id(order, "createInstances"))]

    def _insert(self, order: CreateRequest, kind: str) -> Request:
        body = _BODIES[kind](order, self._api.project)
        return self._api.request(
            "insert", part(order.ref, kind), body=body, requestId=request_id(order, kind)
        )


def _refusal(order: CreateRequest) -> Fault | None:
    if order.pool.capacity == "reserved" and not order.pool.reservation:
        return Fault(
            Cause.INVALID, "Compute Engine needs the reservation's name: set the pool's `reservation`"
        )
    if order.begun and owner(order.begun.labels) != owner(order.labels):
        return Fault(Cause.EXISTS, f"{order.ref.name} was begun by another cluster or controller")
    return None


def _links(found: CloudSlice, *kinds: str) -> list[Link]:
    return [link for link in map(parse_link, found.parts) if link and link.collection in kinds]


def _next_to_go(found: CloudSlice) -> list[Link]:
    """Each step frees the next: a group takes its VMs along, and holds on to its template and policy."""
    return _links(found, GROUPS) or _links(found, VMS) or _links(found, *KINDS)


def _by_slice(steps: Mapping[tuple[Ref, int], Progress], short: Collection[Ref]) -> dict[Ref, Progress]:
    grouped: dict[Ref, list[Progress]] = {}
    for (ref, _), step in steps.items():
        grouped.setdefault(ref, []).append(step)
    return {ref: replace(together(group), short=ref in short) for ref, group in grouped.items()}
