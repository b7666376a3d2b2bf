"""The slices of one project, whichever API holds them."""

from __future__ import annotations

import functools
import itertools
import pkgutil
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from requests import Session

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.apis import APIS
from slurm_tpu.core.backoff import backoff
from slurm_tpu.core.clock import Clock
from slurm_tpu.core.cloud import CloudSlice, Listing, Location, Progress, Ref
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.backend import Backend, CreateRequest, Focus, Offer, Report, Worker
from slurm_tpu.gcp.operations import NAME_FORM, operation_link
from slurm_tpu.gcp.project import Project
from slurm_tpu.gcp.retry import ONCE, Retry
from slurm_tpu.gcp.transport import Transport

if TYPE_CHECKING:
    from slurm_tpu.gcp.compute.policies import Policies

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")

_ACT_AS = "iam.serviceAccounts.actAs"


def connect(
    project: str,
    cloud: CloudConfig,
    *,
    clock: Clock = time,
    retry: Retry = ONCE,
    trace: bool = False,
    session: Session | None = None,
) -> Cloud:
    """Sends nothing and loads no credentials. Connections and tokens last from one call to the next."""
    return Cloud(Project(project, cloud.endpoint, _transport(cloud, session), clock, retry, trace))


# Connections and tokens outlast a reload of the config.
_transport = functools.lru_cache(maxsize=4)(Transport)


class Cloud:
    """Passes each call on to the backend of each slice's API. An API that is not used is never loaded."""

    def __init__(self, project: Project) -> None:
        self.project = project

    def list(
        self,
        locations: Collection[Location],
        *,
        focus: Mapping[Location, Focus] | None = None,
        optional: Collection[Location] = (),
    ) -> Listing:
        """An `optional` location that answers much later than another counts as unreadable."""
        groups, focus = self._split(dict.fromkeys(locations), lambda location: location.api), focus or {}
        if optional and len(locations) > 1:
            listers = {
                location: functools.partial(backend.list, {location.zone: focus.get(location)})
                for backend, group in groups
                for location in group
            }
            listings = self.project.late_zones.gather(listers, optional)
        else:
            listings = [backend.list({it.zone: focus.get(it) for it in group}) for backend, group in groups]
        slices = tuple(found for listing in listings for found in listing.slices)
        return Listing(slices, _merged(listing.unreadable for listing in listings))

    def get(self, refs: Sequence[Ref], *, queues: bool = True) -> Mapping[Ref, CloudSlice | Fault | None]:
        groups = self._split(refs, lambda ref: ref.location.api)
        return _merged(backend.get(group, queues=queues) for backend, group in groups)

    def create(self, requests: Sequence[CreateRequest]) -> Mapping[Ref, Progress]:
        return _merged(backend.create(group) for backend, group in self._split(requests, _api))

    def delete(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        return _merged(backend.delete(group) for backend, group in self._split(slices, _api))

    def stop(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        return _merged(backend.stop(group) for backend, group in self._split(slices, _api))

    def start(self, slices: Sequence[CloudSlice]) -> Mapping[Ref, Progress]:
        return _merged(backend.start(group) for backend, group in self._split(slices, _api))

    def boot_reports(
        self, slices: Sequence[CloudSlice], kind: Report, most_calls: int = sys.maxsize
    ) -> Mapping[Ref, str]:
        groups = self._split(slices, _api)
        return _merged(backend.boot_reports(group, kind, most_calls) for backend, group in groups)

    def guest_attribute(self, workers: Sequence[Worker], key: str) -> Sequence[str | Fault]:
        values = _merged(
            dict(zip(group, backend.guest_attribute([workers[it] for it in group], key), strict=True))
            for backend, group in self._split(range(len(workers)), lambda it: _api(workers[it].slice))
        )
        return [values[it] for it in range(len(workers))]

    def describe(self, found: CloudSlice) -> Mapping[str, Any] | Fault:
        return self._backend(_api(found)).describe(found)

    def locations(self, api: str) -> Sequence[Location] | Fault:
        zones = self._backend(api).zones()
        return zones if isinstance(zones, Fault) else [Location(api, zone) for zone in zones]

    def poll(self, operations: Sequence[str]) -> Mapping[str, Progress]:
        apis = {name: link.api for name in operations if (link := operation_link(name))}
        found = _merged(backend.poll(group) for backend, group in self._split(apis, apis.__getitem__))
        return {name: found.get(name) or _not_an_operation(name) for name in operations}

    def wait(
        self,
        operations: Sequence[str],
        deadline: float,
        on_progress: Callable[[Mapping[str, Progress]], None] = lambda _: None,
    ) -> Mapping[str, Progress]:
        """Poll until all have ended or the clock reads `deadline`, showing `on_progress` each round."""
        clock, results, tries = self.project.clock, dict(self.poll(operations)), itertools.count(1)
        while True:
            on_progress(results)
            pending = [name for name, progress in results.items() if progress.operations]
            left = deadline - clock.time()
            if not pending or left <= 0:
                return results
            clock.sleep(min(backoff(next(tries), 0.25, 14), left))
            results = {**results, **self.poll(pending)}

    def missing_permissions(self, pools: Iterable[PoolConfig]) -> Sequence[str] | Fault:
        needed = sorted({it for pool in pools for it in self._backend(pool.api).permissions(pool)})
        if not needed:
            return []
        api = self.project.service("cloudresourcemanager", "v1")
        request = api["projects"].testIamPermissions(resource=self.project.id, body={"permissions": needed})
        granted = self.project.client(api).one(request)
        if isinstance(granted, Fault):
            return granted
        return [it for it in needed if it not in granted.get("permissions", ())]

    def default_account(self) -> str | Fault:
        """The service account that workers get if their pool names none."""
        api = self.project.service("cloudresourcemanager", "v1")
        found = self.project.client(api).one(api["projects"].get(projectId=self.project.id))
        if isinstance(found, Fault):
            return found
        return f"{found.get('projectNumber')}-compute@developer.gserviceaccount.com"

    def may_act_as(self, account: str) -> bool | Fault:
        """Asked of the account itself, since the right may be granted there or on any project above it."""
        api = self.project.service("iam", "v1")
        request = api["projects.serviceAccounts"].testIamPermissions(
            resource=f"projects/-/serviceAccounts/{account}", body={"permissions": [_ACT_AS]}
        )
        granted = self.project.client(api).one(request)
        return granted if isinstance(granted, Fault) else _ACT_AS in granted.get("permissions", ())

    def offers(self, pool: PoolConfig, zone: str) -> Offer:
        return self._backend(pool.api).offers(pool, zone)

    def policies(self) -> Policies:
        # Imported here, so that a cluster on the TPU API never loads the Compute code.
        from slurm_tpu.gcp.compute.policies import Policies

        return Policies(self.project)

    def _split(self, items: Iterable[T], api: Callable[[T], str]) -> Sequence[tuple[Backend, Sequence[T]]]:
        groups: dict[str, list[T]] = {}
        for item in items:
            groups.setdefault(api(item), []).append(item)
        return [(self._backend(name), group) for name, group in groups.items()]

    def _backend(self, api: str) -> Backend:
        backend: Backend = pkgutil.resolve_name(APIS[api].backend)(self.project)
        return backend


def _api(item: CreateRequest | CloudSlice) -> str:
    return item.ref.location.api


def _merged(mappings: Iterable[Mapping[K, V]]) -> dict[K, V]:
    return {key: value for mapping in mappings for key, value in mapping.items()}


def _not_an_operation(text: str) -> Progress:
    message = f"{text} is not an operation's self-link or name ({NAME_FORM})"
    return Progress(fault=Fault(Cause.INVALID, message))
