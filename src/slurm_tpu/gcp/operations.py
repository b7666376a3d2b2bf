"""Long-running operations of either API, as Progress."""

from collections.abc import Callable, Sequence

from slurm_tpu.core.cloud import Progress
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.gcp.client import Client, Result
from slurm_tpu.gcp.discovery import Request
from slurm_tpu.gcp.errors import compute_fault, is_missing, status_fault
from slurm_tpu.gcp.links import Link, parse_link


def progress(result: Result) -> Progress:
    """Where a request stands, from the operation that it was answered with."""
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


def together(steps: Sequence[Progress]) -> Progress:
    """Several requests as one. A fault ends it: the next listing shows what the others did."""
    fault = next((step.fault for step in steps if step.fault), None)
    return Progress(fault=fault) if fault else Progress(tuple(o for step in steps for o in step.operations))


def operation_link(text: str) -> Link | None:
    link = parse_link(text)
    return link if link and link.collection == "operations" else None


def poll(client: Client, operations: Sequence[str], get: Callable[[Link], Request]) -> dict[str, Progress]:
    links = {operation: link for operation in operations if (link := operation_link(operation))}
    results = client.call({operation: get(link) for operation, link in links.items()})
    return {operation: polled(operation, result) for operation, result in results.items()}


def polled(operation: str, result: Result) -> Progress:
    if is_missing(result):
        return Progress(fault=Fault(Cause.UNKNOWN, f"{operation} has expired or never existed"))
    if isinstance(result, Fault) or not (result.get("done") or result.get("status") == "DONE"):
        return Progress((operation,))
    deletes = "delete" in (result.get("operationType"), result.get("metadata", {}).get("verb"))
    return deletion(result) if deletes else progress(result)
