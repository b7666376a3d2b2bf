"""What both APIs share: one project's time, capacity, quota and addresses."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from random import Random

from slurm_tpu.emulator.cloud.machines import Addresses, Machines
from slurm_tpu.emulator.cloud.records import Counts, Deletion
from slurm_tpu.emulator.cloud.settings import Settings
from slurm_tpu.emulator.cloud.shapes import Shape
from slurm_tpu.emulator.cloud.timeline import Step, Timeline
from slurm_tpu.emulator.cloud.wire import ApiError

NUMBER = "123456789012"
LABEL_KEY = re.compile(r"[a-z][a-z0-9_-]{0,62}")
LABEL_VALUE = re.compile(r"[a-z0-9_-]{0,63}")
RFC_1035 = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")


class Project:
    def __init__(self, settings: Settings, now: float, machines: Machines | None) -> None:
        self.settings = settings
        self.id = settings.project or "my-project"
        self.machines = machines
        self.timeline = Timeline(now)
        self.random = Random(settings.seed)
        self.addresses = Addresses(settings.address_range, self.random)
        self.counts = Counts()
        self.deletions: list[Deletion] = []
        self.used_zones: set[str] = set()
        self.used_regions: set[str] = set()
        self.used_alpha = False
        self.stockouts: dict[str, int | None] = {}
        self.worker_counts: dict[tuple[str, str], int] = {}
        self.chips: Counter[tuple[str, str]] = Counter()
        self._creates: dict[str, deque[float]] = defaultdict(deque)
        self._waiting: list[Step] = []

    @property
    def name(self) -> str:
        """The project as replies spell it."""
        return NUMBER if self.settings.project_number_in_names else self.id

    @property
    def now(self) -> float:
        return self.timeline.now

    def zones(self) -> list[str]:
        settings = self.settings
        zones = {*settings.zones, *settings.unreachable_zones, *settings.forbidden_zones, *self.used_zones}
        return sorted(filter(is_zone, zones))

    def regions(self) -> list[str]:
        return sorted({region_of(zone) for zone in self.zones()} | self.used_regions)

    def token(self, digits: int) -> str:
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"

    def offers(self, zone: str, shape: Shape) -> bool:
        return not _is_among(self.settings.missing_accelerators, zone, shape)

    def is_entitled(self, zone: str, shape: Shape) -> bool:
        return not _is_among(self.settings.unentitled_accelerators, zone, shape)

    def in_stock(self, zone: str) -> bool:
        """If the stockout lasts for a number of attempts, this counts as one of them."""
        left = self.stockouts.get(zone, 0)
        if left:
            self.stockouts[zone] = left - 1
        return left == 0

    def wait_for_capacity(self, zone: str, retry: Step) -> None:
        """Retry after a pause if the stockout lasts for a number of attempts, else when capacity changes."""
        if self.stockouts.get(zone) is not None:
            self.timeline.after(self.settings.stockout_seconds, retry)
        else:
            self._waiting.append(retry)

    def wait_for_quota(self, retry: Step) -> None:
        self._waiting.append(retry)

    def wake(self) -> None:
        waiting, self._waiting = self._waiting, []
        for retry in waiting:
            self.timeline.after(0, retry)

    def exceeded_quota(self, api: str, zone: str, chips: int) -> int | None:
        """The quota that this many more chips would exceed, if any."""
        limit = self.settings.tpu_chip_quota if api == "tpu" else self.settings.compute_chip_quota
        return limit if limit is not None and self.chips[api, zone] + chips > limit else None

    def count_create(self, api: str) -> None:
        limit, recent = self.settings.creates_per_minute, self._creates[api]
        while recent and recent[0] <= self.now - 60:
            recent.popleft()
        if limit is None or len(recent) < limit:
            recent.append(self.now)
            return
        self.counts.throttled += 1
        metric = "CreateNode requests" if api == "tpu" else "Queries"
        message = (
            f"Quota exceeded for quota metric '{metric}' and limit '{metric} per minute' of service "
            f"'{api}.googleapis.com' for consumer 'project_number:{NUMBER}'."
        )
        if api == "tpu":
            raise ApiError(self.settings.throttle_status, message, code="RESOURCE_EXHAUSTED")
        raise ApiError(403, message, code="rateLimitExceeded")

    def log_deletion(
        self, kind: str, location: str, name: str, state: str, labels: Mapping[str, str]
    ) -> None:
        self.deletions.append(Deletion(self.now, kind, location, name, state, dict(labels)))

    def check_contents(self, labels: Mapping[str, str], metadata: Mapping[str, str]) -> None:
        if len(labels) > 64:
            raise ApiError(400, "A resource can have at most 64 labels.")
        for key, value in labels.items():
            if not (LABEL_KEY.fullmatch(key) and LABEL_VALUE.fullmatch(value)):
                raise ApiError(400, f"Invalid label '{key}': '{value}' violates format constraints.")
        sizes = [len(value.encode(errors="replace")) for value in metadata.values()]
        if self.settings.limit_metadata and (max(sizes, default=0) > 256 * 1024 or sum(sizes) > 512_000):
            raise ApiError(400, "Metadata is too large: the limit is 256 KiB a value and 512 KB in all.")


def _is_among(accelerators: tuple[str, ...], zone: str, shape: Shape) -> bool:
    return f"{zone}/{shape.generation}" in accelerators or f"{zone}/{shape.type}" in accelerators


def check_id(name: str, longest: int | None) -> None:
    if not RFC_1035.fullmatch(name) or len(name) > (longest or len(name)):
        raise ApiError(400, f"Invalid resource name '{name}': it must be an RFC 1035 label in lower case.")


def is_zone(location: str) -> bool:
    return location.count("-") == 2


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]
