"""How the emulated cloud behaves."""

from dataclasses import dataclass
from typing import Literal

ZONES = (
    "asia-northeast1-b",
    "europe-west4-a",
    "europe-west4-b",
    "us-central1-a",
    "us-central1-b",
    "us-central1-c",
    "us-central2-b",
    "us-east1-d",
    "us-east5-a",
    "us-east5-b",
    "us-west4-a",
)


@dataclass(frozen=True)
class Settings:
    """docs/emulator.md describes each field. None means no limit."""

    seed: int = 0
    project: str | None = None
    zones: tuple[str, ...] = ZONES
    any_zone: bool = True
    calendar_reservations: tuple[str, ...] = ()
    address_range: str = "127.16.0.0/16"

    # Seconds.
    latency: float = 0.0
    address_rest_seconds: float = 0.0
    create_seconds: float = 1.0
    boot_lead_seconds: float = 0.0
    delete_seconds: float = 0.5
    stop_seconds: float = 0.5
    start_seconds: float = 0.5
    shutdown_seconds: float = 30.0
    stockout_seconds: float = 0.5
    queue_seconds: float = 0.1
    failing_seconds: float = 0.0
    operation_seconds: float = 0.1

    # Limits.
    tpu_chip_quota: int | None = None
    compute_chip_quota: int | None = None
    queued_resource_quota: int | None = None
    creates_per_minute: int | None = None
    page_size: int = 500

    # Standing faults.
    unreachable_zones: tuple[str, ...] = ()
    forbidden_zones: tuple[str, ...] = ()
    unentitled_accelerators: tuple[str, ...] = ()
    missing_accelerators: tuple[str, ...] = ()
    denied_permissions: tuple[str, ...] = ()
    forbidden_accounts: tuple[str, ...] = ()
    disabled_apis: tuple[str, ...] = ()
    batch_refusal: int | None = None

    # Where Google's behaviour varies or is unconfirmed.
    project_number_in_names: bool = False
    self_link_root: str = "https://www.googleapis.com/compute/v1/"
    list_empty_scopes: bool = True
    empty_first_page: bool = False
    longest_id: int | None = 63
    limit_metadata: bool = True
    throttle_status: int = 429
    wrong_state_status: int = 400
    quota_wording: Literal["exceeded", "exhausted"] = "exceeded"
    labels_vanish_from: Literal["nothing", "request", "request_and_node"] = "nothing"
    delete_while_creating: bool = True
    delete_while_deleting: bool = True
    in_use_fails_at_once: bool = False
    no_guest_attributes_is_404: bool = False
    lost_group_state: Literal["FAILED", "INCOMPLETE"] = "FAILED"
    loss_shows_seconds: float = 15.0
    delete_unsettled_requests: bool = False
    startup_script_on_every_boot: bool = True
    vm_order_is_worker_order: bool = True
    tpu7x_needs_hyperdisk: bool = True
    only_calendar_is_bound: bool = False
    compute_serves_v5e: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and name != "seed" and not 0 <= value < float("inf"):
                raise ValueError(f"{name} must be a finite number, 0 or more, not {value}")
        for name in ("batch_refusal", "throttle_status", "wrong_state_status"):
            if getattr(self, name) not in (None, *range(400, 600)):
                raise ValueError(f"{name} must be an HTTP status from 400 to 599")
        if self.page_size < 1:
            raise ValueError("page_size must be 1 or more")
