"""Removing the resource policies and instance templates that a cluster has left behind."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.names import CLUSTER_LABEL, CONTROLLER_LABEL, labeled_slice
from slurm_tpu.gcp.cloud import Cloud
from slurm_tpu.gcp.compute.policies import Resource
from slurm_tpu.gcp.links import Link


@dataclass(frozen=True)
class Selection:
    cluster: str
    partition: str | None = None
    controller: str | None = None
    """This controller's label, where there is a slurm.conf to tell it."""

    def includes(self, resource: Resource) -> bool:
        if CLUSTER_LABEL in resource.labels:
            labeled = labeled_slice(resource.labels, self.cluster)
            return labeled is not None and self.partition in (None, labeled.pool)
        # The whole name must have slurm-gcp's form, or `prod` would take the policies of `prod-2`.
        form = rf"{re.escape(self.cluster)}-(?:slurmgcp-managed-)?([a-z0-9]+)-[0-9]+-[0-9]+"
        match = re.fullmatch(form, resource.link.name)
        return resource.is_placement and match is not None and self.partition in (None, match[1])


@dataclass(frozen=True)
class Leftovers:
    unused: list[Link]
    kept: dict[Link, str]
    """With the reason."""
    unreadable: list[Fault]


def find_leftovers(cloud: Cloud, selection: Selection) -> Leftovers:
    policies = cloud.policies()
    resources, unreadable = policies.survey()
    selected = sorted(filter(selection.includes, resources), key=lambda resource: resource.link)
    # slurm-gcp's policies are used by VMs, which we do not list: Google refuses to delete those in use.
    users = policies.users() if any(resource.labels for resource in selected) else {}
    kept = {it.link: reason for it in selected if (reason := _reason_to_keep(it, selection, users))}
    return Leftovers([it.link for it in selected if it.link not in kept], kept, unreadable)


def delete_leftovers(
    cloud: Cloud,
    links: Sequence[Link],
    deadline: float,
    on_progress: Callable[[Mapping[str, Progress]], None],
) -> dict[Link, str]:
    """Those that remain, with the reason."""
    begun = cloud.policies().delete(links)
    ended = cloud.wait([name for step in begun.values() for name in step.operations], deadline, on_progress)
    results = {link: ended[step.operations[0]] if step.operations else step for link, step in begun.items()}
    return {link: _why_it_remains(result) for link, result in results.items() if result != Progress()}


def _reason_to_keep(
    resource: Resource, selection: Selection, users: Mapping[Link, str] | Fault
) -> str | None:
    label = resource.labels.get(CONTROLLER_LABEL)
    if label and selection.controller and label != selection.controller:
        return "another controller made it; `slurm-tpu cleanup --force` deletes it"
    if isinstance(users, Fault):
        return f"cannot tell whether it is in use: {users}" if resource.labels else None
    return f"in use by {users[resource.link]}" if resource.link in users else None


def _why_it_remains(result: Progress) -> str:
    if result.fault is None:
        return f"still being deleted; follow it with `slurm-tpu wait {result.operations[0]}`"
    return f"in use: {result.fault.message}" if result.fault.cause is Cause.CONFLICT else str(result.fault)
