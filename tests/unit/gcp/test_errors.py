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
        (503, "Insufficient capacity", Cause.STOCKOUT),
        (503, "ZONE_RESOURCE_POOL_EXHAUSTED", Cause.STOCKOUT),
        (503, "The service is currently unavailable", Cause.UNKNOWN),
        (403, "Permission denied on 'locations/us-central2-b' (or it may not exist).", Cause.NOT_ENTITLED),
        (400, "Invalid value for field 'resource.name'", Cause.INVALID),
        (400, "Something that nobody has seen yet", Cause.REFUSED),
        (418, "Something that nobody has seen yet", Cause.REFUSED),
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
        (7, "User does not have permission to submit requests into this queue", Cause.NOT_ENTITLED),
        (3, "Cloud TPU received a bad request", Cause.INVALID),
        (3, "Something that nobody has seen yet", Cause.REFUSED),
        (9, "Something that nobody has seen yet", Cause.REFUSED),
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
        ("IP_SPACE_EXHAUSTED_WITH_DETAILS", 400, Cause.QUOTA),
        ("INVALID_FIELD_VALUE", 400, Cause.INVALID),
        ("NOBODY_HAS_SEEN_THIS", 400, Cause.REFUSED),
        ("INTERNAL_ERROR", 503, Cause.INTERNAL),
    ],
)
def test_a_compute_operations_error_is_read_by_its_code(code, status, cause):
    assert compute_fault({"errors": [{"code": code, "message": "no"}]}, status).cause is cause


def test_a_limit_on_requests_is_not_a_limit_on_chips():
    message = "Quota limit 'QueuedResourcePerProjectPerZoneForTPUAPI' has been exceeded. Limit: 5"
    assert status_fault({"code": 8, "message": message}).chip_limit is None


def test_a_preemption_at_start_is_read_by_its_words_whatever_its_code():
    error = {"errors": [{"code": "INVALID_USAGE", "message": "Instance failed to start due to preemption."}]}
    assert compute_fault(error, 400).cause is Cause.PREEMPTED


@pytest.mark.parametrize("status", [400, 401, 403, 404, 502])
def test_a_proxys_page_is_no_answer(status):
    assert reply_fault(status, None).cause is Cause.UNKNOWN


@pytest.mark.parametrize(
    ("quota", "chips"),
    [("TPUV4PreemptiblePod", 4), ("TPUV5P", 4), ("TPUV5PPreemptible", 4), ("TPUV5sPreemptibleLitepod", 8)],
)
def test_a_limit_in_cores_is_read_as_chips(quota, chips):
    message = f"Quota '{quota}PerProjectPerZoneForTPUAPI' exhausted. Limit 8 in zone us-central1-a"
    assert status_fault({"code": 8, "message": message}).chip_limit == chips


@pytest.mark.parametrize("odd", [None, "text", ["text"], [{"violations": 1}]])
def test_an_error_of_an_odd_form_is_still_read(odd):
    assert reply_fault(403, {"error": {"errors": odd, "details": odd}}).cause is Cause.DENIED
