"""Long-running operations of either API, as Progress."""

from collections.abc import Callable, Iterable, Sequence

from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.faults import PERMANENT, Cause, Fault
from slurm_tpu.gcp.client import Client, PageRequest, Pages, Result
from slurm_tpu.gcp.discovery import Json, Request
from slurm_tpu.gcp.errors import compute_fault, is_missing, status_fault
from slurm_tpu.gcp.links import Link, last_segment, parse_link

NAME_FORM = "projects/PROJECT/locations/ZONE/operations/ID"

_WORTH_A_LISTING = 10
_WORTH_A_PAGE = 100


def progress(result: Result) -> Progress:
    """The progress of a request, read from the operation in its reply."""
    if isinstance(result, Fault):
        return Progress(fault=result)
    error = result.get("error")
    if result.get("done"):
        return Progress(fault=None if error is None else status_fault(error))
    if result.get("status") == "DONE":
        return Progress(fault=error and compute_fault(error, result.get("httpErrorStatusCode", 500)))
    link = operation_link(str(result.get("selfLink") or result.get("name")))
    if link is None:
        return Progress(fault=Fault(Cause.UNKNOWN, "the reply names no operation"))
    return Progress((str(link),))


def deletion(result: Result) -> Progress:
    """The same for a delete, where what is already gone counts as done."""
    found = progress(result)
    return Progress() if is_missing(found.fault) else found


def operation_link(text: str) -> Link | None:
    link = parse_link(text)
    return link if link and link.collection == "operations" else None


def poll(
    client: Client,
    operations: Sequence[str],
    get: Callable[[Link], Request],
    listing: Callable[[str], PageRequest],
) -> dict[str, Progress]:
    """`listing` lists the operations of a scope in our own project."""
    links = {operation: link for operation in operations if (link := operation_link(operation))}
    listed = _from_listings(client, links.values(), listing)
    results: dict[str, Result] = {name: listed[link] for name, link in links.items() if link in listed}
    results |= client.call({name: get(link) for name, link in links.items() if name not in results})
    return {operation: _polled(operation, result) for operation, result in results.items()}


def _from_listings(
    client: Client, links: Iterable[Link], listing: Callable[[str], PageRequest]
) -> dict[Link, Json]:
    """Saves quota: each get in a batch counts as a request, but a whole page of a listing counts as one."""
    wanted: dict[str, dict[str, Link]] = {}
    for link in links:
        wanted.setdefault(link.scope, {})[link.name] = link

    def found_in(scope: str, listed: Pages) -> dict[Link, Json]:
        operations = listed.items("operations") + listed.items("items")
        records = {last_segment(record.get("name", "")): record for record in operations}
        return {link: records[name] for name, link in wanted[scope].items() if name in records}

    def enough(scope: str, listed: Pages) -> bool:
        # Give up early, since the rest may come after months of older operations.
        too_deep = len(listed.pages) > len(wanted[scope]) // _WORTH_A_PAGE
        return too_deep or len(found_in(scope, listed)) == len(wanted[scope])

    listings = {scope: listing(scope) for scope in wanted if len(wanted[scope]) >= _WORTH_A_LISTING}
    pages = client.pages(listings, enough)
    return {link: it for scope, listed in pages.items() for link, it in found_in(scope, listed).items()}


def _polled(operation: str, result: Result) -> Progress:
    if is_missing(result):
        return Progress(fault=Fault(Cause.UNKNOWN, f"{operation} has expired or never existed"))
    if isinstance(result, Fault) and result.cause in PERMANENT:
        return Progress(fault=Fault(Cause.UNKNOWN, f"cannot follow the operation: {result}"), unreadable=True)
    if isinstance(result, Fault) or not (result.get("done") or result.get("status") == "DONE"):
        return Progress((operation,))
    deletes = "delete" in (result.get("operationType"), result.get("metadata", {}).get("verb"))
    return deletion(result) if deletes else progress(result)
