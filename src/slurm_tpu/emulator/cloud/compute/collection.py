"""A kind of Compute resource, kept by scope and name: its links, `get`, `list` and `aggregatedList`."""

import re
from typing import Generic, Protocol, TypeVar

from slurm_tpu.emulator.cloud.compute import filters
from slurm_tpu.emulator.cloud.project import Project, check_id, is_zone
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Handler, Json, page, sparse

LINK = re.compile(r"(?:.*/)?(?:(?:zones|regions)/([^/]+)|global)/(\w+)/([^/]+)")


class Item(Protocol):
    def render(self) -> Json: ...


T = TypeVar("T", bound=Item)


def scope(location: str) -> str:
    """A location is a zone, a region, or empty for what is global."""
    return f"{'zones' if is_zone(location) else 'regions'}/{location}" if location else "global"


def link(project: Project, *path: str) -> str:
    return f"{project.settings.self_link_root}projects/{project.name}/{'/'.join(path)}"


def placement(project: Project, location: str) -> Json:
    return {"zone" if is_zone(location) else "region": link(project, scope(location))} if location else {}


def invalid(field: str, value: object, why: str) -> ApiError:
    return ApiError(400, f"Invalid value for field 'resource.{field}': '{value}'. {why}")


class Collection(Generic[T]):
    def __init__(self, project: Project, name: str, kind: str) -> None:
        self._project = project
        self.name = name
        self.kind = kind
        self.items: dict[str, T] = {}
        self.handlers: dict[str, Handler] = {
            "get": lambda call: self.find(call.location, call.name).render(),
            "list": self._list,
            "aggregatedList": self._aggregated_list,
        }

    def add(self, location: str, name: str, item: T) -> None:
        self.items[f"{location}/{name}"] = item

    def remove(self, location: str, name: str) -> None:
        self.items.pop(f"{location}/{name}", None)

    def get(self, location: str, name: str) -> T | None:
        return self.items.get(f"{location}/{name}")

    def find(self, location: str, name: str) -> T:
        if item := self.get(location, name):
            return item
        raise ApiError(404, f"The resource '{self.path(location, name)}' was not found")

    def follow(self, field: str, url: str) -> T:
        match = LINK.fullmatch(url)
        if not match or match[2] != self.name:
            raise invalid(field, url, "The URL is malformed.")
        return self.find(match[1] or "", match[3])

    def check_free(self, location: str, name: str) -> None:
        check_id(name, 63)
        if self.get(location, name):
            raise ApiError(409, f"The resource '{self.path(location, name)}' already exists")

    def not_ready(self, location: str, name: str) -> ApiError:
        path = self.path(location, name)
        return ApiError(400, f"The resource '{path}' is not ready", code="resourceNotReady")

    def path(self, location: str, name: str) -> str:
        return f"projects/{self._project.id}/{scope(location)}/{self.name}/{name}"

    def link(self, location: str, name: str) -> str:
        return link(self._project, scope(location), self.name, name)

    def header(self, location: str, name: str) -> Json:
        own = {"kind": f"compute#{self.kind}", "name": name, "selfLink": self.link(location, name)}
        return own | placement(self._project, location)

    def _page(self, call: Call, keys: list[str]) -> tuple[list[str], str]:
        if text := call.query.get("filter"):
            test = filters.parse(text)
            keys = [key for key in keys if test(self.items[key].render())]
        return page(keys, call, self._project.settings)

    def _list(self, call: Call) -> Json:
        keys, token = self._page(call, [key for key in self.items if key.startswith(f"{call.location}/")])
        items = [self.items[key].render() for key in keys]
        return sparse({"kind": f"compute#{self.kind}List", "items": items, "nextPageToken": token})

    def _aggregated_list(self, call: Call) -> Json:
        project = self._project
        zonal = self.name in ("instances", "instanceGroupManagers")
        down = [each for each in project.settings.unreachable_zones if is_zone(each) == zonal]
        keys, token = self._page(call, [key for key in self.items if key.partition("/")[0] not in down])
        scopes: Json = {}
        for key in keys:
            found = scopes.setdefault(scope(key.partition("/")[0]), {self.name: []})
            found[self.name].append(self.items[key].render())
        if project.settings.list_empty_scopes:
            for location in project.zones() if zonal else project.regions():
                scopes.setdefault(scope(location), _warning(scope(location), unreachable=location in down))
        page = {"kind": f"compute#{self.kind}AggregatedList", "items": scopes, "nextPageToken": token}
        return sparse(page | {"unreachables": [scope(location) for location in down]})


def _warning(scope: str, *, unreachable: bool) -> Json:
    code, message = "NO_RESULTS_ON_PAGE", f"There are no results for scope '{scope}' on this page."
    if unreachable:
        code, message = "UNREACHABLE", f"Scope '{scope}' is unreachable."
    return {"warning": {"code": code, "message": message, "data": [{"key": "scope", "value": scope}]}}
