"""What has been spent this month, against the budget.

It is the cost of the month's lives in the state database. A file keeps the latest sum, and a new database
goes on from that. So either can be lost without resetting it.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.limits import Month
from slurm_tpu.planner.snapshot import Snapshot
from slurm_tpu.slurm.files import replace_file
from slurm_tpu.usage import prices
from slurm_tpu.usage.metering import NOT_YET, Life
from slurm_tpu.usage.store import Meter

log = logging.getLogger(__name__)

FILE_NAME = "spending.json"


@dataclass(frozen=True)
class Spending:
    until: float = 0
    amount: float = 0
    """From the start of the month of `until`."""
    database: str = ""
    """The id of the state database that it was summed from."""
    carried_until: float = 0
    carried: float = 0
    """The last sum from an earlier database. This one counts only from then on."""


_JSON = TypeAdapter(Spending)


def read(state_dir: Path, meter: Meter, fleet: Fleet, now: float) -> Spending:
    last, month = Spending(), Month.of(now)
    with suppress(OSError, ValidationError):
        last = _JSON.validate_json((state_dir / FILE_NAME).read_bytes())
    database = meter.database_id()
    since, carried = (
        (last.carried_until, last.carried) if database == last.database else (last.until, last.amount)
    )
    start, amount = (since, carried) if month.start <= since < month.end else (month.start, 0)
    cost, lives = meter.cost_and_other_lives(start, month.end)
    # A life that has ended counts whole, even if the clock has since stepped back into it.
    amount += cost + sum(_cost(it, fleet, start, now if it.ended == NOT_YET else month.end) for it in lives)
    return Spending(now, amount, database, since, carried)


def added_to(snapshot: Snapshot, state_dir: Path, meter: Meter, fleet: Fleet, now: float) -> Snapshot:
    """With what the planner needs to keep to the budget."""
    spent = read(state_dir, meter, fleet, now).amount
    lives = meter.lives(now, NOT_YET) if spent >= fleet.budget.monthly else []
    billed = {it.slice: prices.at(it.prices, now) != 0 for it in lives if it.prices and it.ended == NOT_YET}
    return replace(snapshot, spent=spent, billed=billed)


def write(state_dir: Path, spending: Spending) -> None:
    """If this fails, the older sum stands in for a lost database."""
    try:
        replace_file(state_dir / FILE_NAME, _JSON.dump_json(spending).decode())
    except OSError as error:
        log.debug("cannot write %s: %s", FILE_NAME, error)


def _cost(life: Life, fleet: Fleet, start: float, end: float) -> float:
    today = prices.configured(fleet, life.slice.pool, life.location.zone)
    periods = prices.periods(life.prices, today, max(start, life.began), min(end, life.ended))
    return sum(seconds * (price or 0) for seconds, price in periods) * life.chips / 3600
