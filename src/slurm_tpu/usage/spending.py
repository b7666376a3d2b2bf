"""What has been spent this month, against the budget.

The sum is kept in a file of its own, and grows by what the state database has metered since. Either can be
lost without resetting it.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.limits import Month
from slurm_tpu.slurm.files import replace_file
from slurm_tpu.usage.store import Meter

log = logging.getLogger(__name__)

FILE_NAME = "spending.json"


@dataclass(frozen=True)
class Spending:
    until: float = 0
    amount: float = 0
    """From the start of the month of `until`."""
    prices: Mapping[str, float] = field(default_factory=dict)
    """Those that hold from `until` on, by `POOL/ZONE`. A slice may outlive its pool."""


def read(state_dir: Path, meter: Meter, fleet: Fleet, now: float) -> Spending:
    stored = Spending()
    with suppress(OSError, ValidationError):
        stored = TypeAdapter(Spending).validate_json((state_dir / FILE_NAME).read_bytes())
    month, prices = Month.of(now), _prices(fleet)
    since, amount = (stored.until, stored.amount) if stored.until >= month.start else (month.start, 0)
    for life in meter.between(since, now)[0]:
        if life.billed and (seconds := min(life.ended, now) - max(life.began, since)) > 0:
            key = f"{life.slice.pool}/{life.location.zone}"
            price = stored.prices.get(key, prices.get(key, prices.get(life.slice.pool, 0)))
            amount += seconds / 3600 * life.chips * price
    return Spending(now, amount, {**stored.prices, **prices})


def write(state_dir: Path, spending: Spending) -> None:
    """If this fails, the next sum is made from the older one."""
    try:
        replace_file(state_dir / FILE_NAME, TypeAdapter(Spending).dump_json(spending).decode())
    except OSError as error:
        log.debug("cannot write %s: %s", FILE_NAME, error)


def _prices(fleet: Fleet) -> dict[str, float]:
    """With a pool's own price under its bare name, for a zone that it no longer lists."""
    prices = {name: pool.price or 0 for name, pool in fleet.pools.items()}
    for name, pool in fleet.pools.items():
        for zone in (location.zone for location in pool.locations):
            prices[f"{name}/{zone}"] = 0 if fleet.is_free(pool, zone) else prices[name]
    return prices
