"""The soak's quota and budget, and the check that they hold."""

from typing import ClassVar

from slurm_tpu.core.accelerators import shape_of
from tests.support import chips

QUOTA = 24
"""In each zone, for v6e pools that could use 80 chips."""
ENDS = {"expiry": (0.30, 0.35), "budget": (0.60, 0.65)}
"""In which parts of the soak the quota has expired, and the budget is reached."""


class Limits:
    PRICE: ClassVar = {"price_per_chip_hour": 1}

    def __init__(self, lab, pools, zones, decoys):
        self._lab, self._pools, self._zones = lab, list(pools), zones
        shapes = {name: shape_of(pool["accelerator"], None) for name, pool in pools.items()}
        self._sizes = {name: shape.chips for name, shape in shapes.items() if shape.generation == "v6e"}
        self._decoys = {(it.location, it.name) for it in decoys}
        self._end, self._closed, self._purchases, self._most, self._ends_seen = None, (), 0, 0, 0

    def config(self, end=None):
        expiry = {"expires": "2020-01-01"} if end == "expiry" else {}
        grant = {"generation": "v6e", "zones": self._zones, "chips": QUOTA, **expiry}
        return {"quotas": {"grant": grant}, "budget": {"monthly": 0.01 if end == "budget" else 10**6}}

    @property
    def expired_pools(self):
        """The submit filter refuses their jobs."""
        return self._closed if self._end == "expiry" else ()

    def follow(self, progress):
        """An admin applies the config that belongs to this part of the soak."""
        end = next((name for name, (start, stop) in ENDS.items() if start <= progress < stop), None)
        if end != self._end:
            self._lab.edit(**self.config(end))
            self._lab.tpu("apply")
            self._end, self._ends_seen = end, self._ends_seen + bool(end)
            self._closed = {"expiry": list(self._sizes), "budget": self._pools, None: ()}[end]
            self._purchases = chips.purchases(self._lab.cloud, self._closed)

    def check(self):
        held = chips.by_zone(self._lab.cloud, self._sizes, self._decoys)
        self._most = max(self._most, *held.values(), 0)
        assert self._most <= QUOTA, f"the quota is exceeded: {self._lab.cloud.slices()}"
        assert chips.purchases(self._lab.cloud, self._closed) == self._purchases, (
            f"bought past the {self._end}"
        )

    def summary(self):
        return {f"most chips in a zone (of {QUOTA})": self._most, "limits reached": self._ends_seen}
