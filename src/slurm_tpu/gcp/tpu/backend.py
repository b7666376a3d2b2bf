"""The calls to the TPU API."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.core.cloud import CloudSlice, Listing, Location, Progress, Ref
from slurm_tpu.core.faults import Fault
from slurm_tpu.core.names import CLUSTER_LABEL
from slurm_tpu.gcp.backend import CreateRequest, Focus, Offer, Report, Worker
from slurm_tpu.gcp.client import PageRequest, Pages, Result
from slurm_tpu.gcp.errors import is_missing, is_there, unreachable
from slurm_tpu.gcp.links import Link
from slurm_tpu.gcp.operations import deletion, poll, progress
from slurm_tpu.gcp.project import Project
from slurm_tpu.gcp.records import ATTRIBUTE_NAMESPACE, attribute, boot_report, owned_first, sample
from slurm_tpu.gcp.tpu import bodies
from slurm_tpu.gcp.tpu.slices import FIELDS, NODES, REQUESTS, read_slices

PAGE_SIZE = 1000


class TpuBackend:
    """A slice's `parts` are the collections that hold a resource of its name."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._service = project.service("tpu", "v2")
        self._client = project.client(self._service)

    def list(self, zones: Mapping[str, Focus | None]) -> Listing:
        listed = self._list((zone, kind) for zone, focus in zones.items() for kind in _kinds(_queues(focus)))
        asked = (zone for zone in zones if any(map(_was_requested, listed[zone, NODES].items(NODES))))
        listed |= self._list((zone, REQUESTS) for zone in asked if (zone, REQUESTS) not in listed)
        unreadable = {Location("tpu", zone): fault for (zone, _), p in listed.items() if (fault := _fault(p))}
        slices = (
            found
            for zone in zones
            for found in read_slices(
                zone, listed[zone, NODES].items(NODES), listed.get((zone, REQUESTS), Pages()).items(REQUESTS)
            )
        )
        return Listing(tuple(slices), unreadable)

    def get(self, refs: Sequence[Ref], *, queues: bool = True) -> Mapping[Ref, CloudSlice | Fault | None]:
        got = self._get((ref, kind) for ref in refs for kind in _kinds(queues))
        if not queues:
            got |= self._get((ref, REQUESTS) for ref in refs if _was_requested(got[ref, NODES]))
        return {ref: _one_slice(ref, got[ref, NODES], got.get((ref, REQUESTS))) for ref in refs}

    def create(self, requests: Sequence[CreateRequest]) -> Mapping[Ref, Progress]:
        results: dict[Ref, Result] = {}
        # A batch holds calls to one version of an API.
        for version in dict.fromkeys(map(bodies.version, requests)):
            batch = (request for request in requests if bodies.version(request) == version)
            results |= self._client.call({request.ref: self._create(request, version) for request in batch})
        return {ref: progress(result) for ref, result in results.items()}

    def delete(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        results = self._client.call({found.ref: self._delete(found) for found in slices})
        return {ref: deletion(result) for ref, result in results.items()}

    def stop(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        return self._switch(slices, "stop")

    def start(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        return self._switch(slices, "start")

    def poll(self, operations: Sequence[str]) -> Mapping[str, Progress]:
        api, fields = self._api("operations"), "name,done,error,metadata"

        def get(link: Link) -> Any:
            return api.get(name=str(link._replace(project=link.project or self._project.id)), fields=fields)

        def listing(scope: str) -> PageRequest:
            name = f"projects/{self._project.id}/{scope}"
            mask = f"operations({fields}),nextPageToken"
            return partial(api.list, name=name, pageSize=PAGE_SIZE, fields=mask)

        return poll(self._client, operations, get, listing)

    def boot_reports(self, slices: Sequence[CloudSlice], kind: Report, most_calls: int) -> Mapping[Ref, str]:
        now = self._client.clock.time()
        nodes = sample([found for found in slices if NODES in found.parts], most_calls, now)
        results = self._client.call({found.ref: self._attributes(found.ref) for found in nodes})
        workers = {ref: _of_each_worker(result) for ref, result in results.items()}
        # A 404 may mean that just one worker has no attributes, so then each is asked by itself.
        refused = [it for it in nodes if len(it.addresses) > 1 and is_missing(results[it.ref])]
        alone = sample([(it.ref, n) for it in refused for n in range(len(it.addresses))], most_calls, now)
        answers = self._client.call({(ref, n): self._attributes(ref, [str(n)]) for ref, n in alone})
        for found in refused:
            each = (_of_each_worker(answers.get((found.ref, n))) for n in range(len(found.addresses)))
            workers[found.ref] = [next(iter(it), {}) for it in each]
        return {ref: report for ref in workers if (report := boot_report(workers[ref], kind))}

    def guest_attribute(self, workers: Sequence[Worker], key: str) -> Sequence[str | Fault]:
        asked: dict[Ref, list[str]] = {}
        for found, position in workers:
            asked.setdefault(found.ref, []).append(str(position))

        results = self._client.call({ref: self._attributes(ref, asked[ref]) for ref in asked})
        # A node's reply is in the order of the workers that it was asked for.
        replies = {
            ref: repeat(it) if isinstance(it, Fault) else iter(it.get("guestAttributes", ()))
            for ref, it in results.items()
        }
        return [attribute(next(replies[found.ref], {}), key) for found, _ in workers]

    def zones(self) -> Sequence[str] | Fault:
        """`locations/-` covers them all at once. Asked one by one, some zones would always refuse."""
        zones = set()
        for (_, kind), listed in self._list((("-", kind) for kind in FIELDS), names_only=True).items():
            if listed.fault:
                return listed.fault
            zones |= {_zone_in(item["name"]) for item in listed.items(kind)}
            zones |= set(map(_zone_in, listed.items("unreachable")))
        return sorted(zones)

    def describe(self, found: CloudSlice) -> Mapping[str, Any] | Fault:
        names = {kind: self._name(found.ref, kind) for kind in found.parts}
        return self._client.records({name: self._api(kind).get(name=name) for kind, name in names.items()})

    def permissions(self, pool: PoolConfig) -> Sequence[str]:
        verbs = ["create", "delete", "get", "list", *(["start", "stop"] if pool.when_idle == "stop" else [])]
        return ["tpu.operations.get", *(f"tpu.nodes.{verb}" for verb in verbs)]

    def offers(self, pool: PoolConfig, zone: str) -> Offer:
        wanted = (("acceleratorTypes", pool.shape.type), ("runtimeVersions", pool.runtime))
        requests = (self._api(kind).get(name=f"{self._parent(zone)}/{kind}/{name}") for kind, name in wanted)
        return Offer(*(is_there(self._client.one(request)) for request in requests))

    def _list(
        self, wanted: Iterable[tuple[str, str]], *, names_only: bool = False
    ) -> dict[tuple[str, str], Pages]:
        return self._client.pages(
            {
                (zone, kind): partial(
                    self._api(kind).list,
                    parent=self._parent(zone),
                    pageSize=PAGE_SIZE,
                    fields=f"{kind}({'name' if names_only else FIELDS[kind]}),nextPageToken,unreachable",
                )
                for zone, kind in wanted
            }
        )

    def _get(self, wanted: Iterable[tuple[Ref, str]]) -> dict[tuple[Ref, str], Result]:
        return self._client.call(
            {
                (ref, kind): self._api(kind).get(name=self._name(ref, kind), fields=FIELDS[kind])
                for ref, kind in wanted
            }
        )

    def _attributes(self, ref: Ref, workers: Sequence[str] = ()) -> Any:
        body = {"queryPath": ATTRIBUTE_NAMESPACE, **({"workerIds": workers} if workers else {})}
        return self._api(NODES).getGuestAttributes(name=self._name(ref, NODES), body=body)

    def _create(self, request: CreateRequest, version: str) -> Any:
        parent, name, project = self._parent(request.zone), request.ref.name, self._project.id
        if bodies.is_queued(request):
            return self._api(REQUESTS, version).create(
                parent=parent,
                queuedResourceId=name,
                requestId=request.request_id(REQUESTS),
                body=bodies.queued_resource(request, project),
            )
        body = bodies.node(request, project)
        return self._api(NODES, version).create(parent=parent, nodeId=name, body=body)

    def _delete(self, found: CloudSlice) -> Any:
        if REQUESTS not in found.parts:
            return self._api(NODES).delete(name=self._name(found.ref, NODES))
        # `force` also deletes the node, so it is set only if the node has the same ownership labels.
        force = NODES in found.parts or None
        return self._api(REQUESTS).delete(name=self._name(found.ref, REQUESTS), force=force)

    def _switch(self, slices: Sequence[CloudSlice], verb: str) -> Mapping[Ref, Progress]:
        method = getattr(self._api(NODES), verb)
        results = self._client.call({s.ref: method(name=self._name(s.ref, NODES), body={}) for s in slices})
        return {ref: progress(result) for ref, result in results.items()}

    def _api(self, collection: str, version: str = "v2") -> Any:
        return self._project.service("tpu", version)[f"projects.locations.{collection}"]

    def _parent(self, zone: str) -> str:
        return f"projects/{self._project.id}/locations/{zone}"

    def _name(self, ref: Ref, collection: str) -> str:
        return f"{self._parent(ref.location.zone)}/{collection}/{ref.name}"


def _queues(focus: Focus | None) -> bool:
    return focus is None or any(it.wait_for_capacity or it.capacity == "flex-start" for it in focus.pools)


def _kinds(queues: bool) -> tuple[str, ...]:
    return (NODES, REQUESTS) if queues else (NODES,)


def _zone_in(name: str) -> str:
    """From a resource's name, or a location's, which may be bare."""
    return name.split("locations/", 1)[-1].partition("/")[0]


def _of_each_worker(attributes: Result | None) -> Sequence[Result]:
    return attributes.get("guestAttributes", ()) if isinstance(attributes, dict) else ()


def _was_requested(node: Result) -> bool:
    """Whether a queued resource made this node. If so it is read too, or it would be left using quota."""
    return isinstance(node, dict) and "queuedResource" in node and CLUSTER_LABEL in node.get("labels", {})


def _fault(listed: Pages) -> Fault | None:
    return listed.fault or unreachable(listed.items("unreachable"))


def _one_slice(ref: Ref, node: Result, request: Result | None) -> CloudSlice | Fault | None:
    for result in (node, request):
        if isinstance(result, Fault) and not is_missing(result):
            return result
    nodes, requests = ([result] if isinstance(result, dict) else [] for result in (node, request))
    return owned_first(read_slices(ref.location.zone, nodes, requests))
