"""Why the cloud said no, named for what the caller should do about it."""

from dataclasses import dataclass
from enum import Enum


class Cause(Enum):
    # A definite no for now: another zone, or a later try, may work.
    STOCKOUT = "stockout"
    QUOTA = "quota"
    PREEMPTED = "preempted"
    # An operation ended with an error of the cloud's own.
    INTERNAL = "internal error"
    # A definite no that we do not know. It is taken to be temporary until it has repeated.
    REFUSED = "refused"
    # Nothing was done; ask again later.
    THROTTLED = "throttled"
    CONFLICT = "conflict"
    # A timeout, a lost reply or a 5xx: the request may or may not have taken effect.
    UNKNOWN = "no answer"
    # Retrying cannot fix these.
    DENIED = "access denied"
    NOT_ENTITLED = "no entitlement"
    INVALID = "invalid request"
    # Often what the caller hoped for.
    NOT_FOUND = "not found"
    EXISTS = "already exists"


PERMANENT = (Cause.DENIED, Cause.NOT_ENTITLED, Cause.INVALID)
ENTITLEMENT_ADVICE = (
    "no IAM role gives this: ask Google for access to this TPU type in this zone, or use another"
)


@dataclass(frozen=True)
class Fault:
    cause: Cause
    message: str
    retry_after: float | None = None
    chip_limit: int | None = None
    """The limit that a TPU quota's message names, in chips."""

    def __str__(self) -> str:
        advice = f" ({ENTITLEMENT_ADVICE})" if self.cause is Cause.NOT_ENTITLED else ""
        return f"{self.cause.value}: {self.message}{advice}"
