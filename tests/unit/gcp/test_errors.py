import pytest

from slurm_tpu.core.faults import Cause
from slurm_tpu.gcp.errors import compute_fault, reply_fault, status_fault


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (429, "Quota limit 'TPUV6EPerProjectPerZoneForTPUAPI' has been exceeded. Limit: 16", Cause.QUOTA),
        (429, "Quota limit 'QueuedResourcePerProjectPerZone' has been exceeded.", Cause.QUOTA),
        (429, "Quota exceeded for quota metric 'CreateNode requests per minute'", Cause.THROTTLED),
        (429, "Slow down", Cause.THROTTLED),
        (403, "Rate Limit Exceeded", Cause.THROTTLED),
        (403, "Permission 'tpu.nodes.get' denied", Cause.DENIED),
        (403, "Cloud TPU API has not been used in project 1", Cause.DENIED),
        (400, "Accelerator type v6e-4 was not found in zone us-west1-a", Cause.INVALID),
        (400, "DeleteQueuedResource is not supported when state is PROVISIONING", Cause.CONFLICT),
        (409, "Resource 'n' already exists", Cause.EXISTS),
        (409, "unable to queue the operation", Cause.CONFLICT),
        (
            404,
            "Resource 'projects/p/locations/z/nodes/lab-ratelimitexceeded-0' was not found",
            Cause.NOT_FOUND,
        ),
        (503, "Insufficient capacity", Cause.UNKNOWN),
    ],
)
def test_a_reply_is_read_by_its_words_and_then_its_status(status, message, cause):
    assert reply_fault(status, {"error": {"code": status, "message": message}}).cause is cause


@pytest.mark.parametrize(
    ("code", "message", "cause"),
    [
        (8, 'There is no more capacity in the zone "z"', Cause.STOCKOUT),
        (9, "Insufficient reserved capacity", Cause.STOCKOUT),
        (3, "Unable to create the node while in state PREEMPTED", Cause.PREEMPTED),
        (8, "You have reached IN_USE_ADDRESSES limit", Cause.QUOTA),
        (7, "no", Cause.DENIED),
        (13, "an internal error has occurred", Cause.INTERNAL),
        (14, "unavailable", Cause.INTERNAL),
    ],
)
def test_a_tpu_operations_error_is_definite(code, message, cause):
    assert status_fault({"code": code, "message": message}).cause is cause


@pytest.mark.parametrize(
    ("code", "status", "cause"),
    [
        ("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", 503, Cause.STOCKOUT),
        ("QUOTA_EXCEEDED", 403, Cause.QUOTA),
        ("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", 400, Cause.CONFLICT),
        ("RESOURCE_NOT_FOUND", 404, Cause.NOT_FOUND),
        ("INTERNAL_ERROR", 503, Cause.INTERNAL),
    ],
)
def test_a_compute_operations_error_is_read_by_its_code(code, status, cause):
    assert compute_fault({"errors": [{"code": code, "message": "no"}]}, status).cause is cause


def test_a_limit_on_requests_is_not_a_limit_on_chips():
    message = "Quota limit 'QueuedResourcePerProjectPerZoneForTPUAPI' has been exceeded. Limit: 5"
    assert status_fault({"code": 8, "message": message}).chip_limit is None
