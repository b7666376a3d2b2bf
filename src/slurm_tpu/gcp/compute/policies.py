"""The resource policies of every region, and the instance templates that go with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.faults import Fault
from slurm_tpu.gcp.client import Pages
from slurm_tpu.gcp.compute.api import PAGE_SIZE, ComputeApi
from slurm_tpu.gcp.compute.parts import GROUPS, POLICIES, TEMPLATES, labels_of
from slurm_tpu.gcp.discovery import Json, Request
from slurm_tpu.gcp.errors import unreachable
from slurm_tpu.gcp.links import Link, parse_link
from slurm_tpu.gcp.project import Project


@dataclass(frozen=True)
class Resource:
    link: Link
    """Relative to the project."""
    labels: Mapping[str, str]
    is_placement: bool


class Policies:
    def __init__(self, project: Project) -> None:
        self._api = ComputeApi(project)

    def survey(self) -> tuple[list[Resource], list[Fault]]:
        """Every policy and template that could be listed, and why others could not."""
        templates = self._api.listing("global", TEMPLATES, "selfLink,description")
        listed = self._api.client.pages({POLICIES: self._aggregated(POLICIES), TEMPLATES: templates})
        records = [*_in_every_scope(listed[POLICIES], POLICIES), *listed[TEMPLATES].items("items")]
        found = {
            link: Resource(
                link,
                labels_of(link.collection, record),
                is_placement="groupPlacementPolicy" in record or "workloadPolicy" in record,
            )
            for record in records
            if (link := _relative(record.get("selfLink", "")))
        }
        gaps = (_listing_fault(listed[POLICIES]), listed[TEMPLATES].fault)
        return list(found.values()), list(dict.fromkeys(filter(None, gaps)))

    def users(self) -> Mapping[Link, str] | Fault:
        """For each template and policy that an instance group uses, the name of that group."""
        listed = self._api.client.pages({GROUPS: self._aggregated(GROUPS)})[GROUPS]
        return _listing_fault(listed) or {
            link: group["name"]
            for group in _in_every_scope(listed, GROUPS)
            for used in (
                group.get("instanceTemplate"),
                group.get("resourcePolicies", {}).get("workloadPolicy"),
            )
            if (link := _relative(used or ""))
        }

    def delete(self, links: Sequence[Link]) -> Mapping[Link, Progress]:
        return self._api.delete({link: link for link in links})

    def _aggregated(self, kind: str) -> partial[Request]:
        method = self._api.service[kind].aggregatedList
        return partial(method, project=self._api.project, maxResults=PAGE_SIZE)


def _relative(text: str) -> Link | None:
    """Without the project, which one link gives by id and another by number."""
    link = parse_link(text)
    return link._replace(project="") if link else None


def _scopes(listed: Pages) -> list[tuple[str, Json]]:
    return [scope for page in listed.pages for scope in page.get("items", {}).items()]


def _in_every_scope(listed: Pages, kind: str) -> list[Json]:
    return [record for _, scope in _scopes(listed) for record in scope.get(kind, ())]


def _listing_fault(listed: Pages) -> Fault | None:
    warned = [name for name, it in _scopes(listed) if it.get("warning", {}).get("code") == "UNREACHABLE"]
    return listed.fault or unreachable([*listed.items("unreachables"), *warned])
