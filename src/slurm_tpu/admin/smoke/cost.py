"""What a smoke test will cost."""

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.core.text import count, span

USUAL_TIME = 900
"""From the create to the end of the delete, going by what users report of Google."""

_LIST_PRICES = {"v4": 3.22, "v5litepod": 1.20, "v5p": 4.20, "v6e": 2.70, "tpu7x": 12.00}
"""Dollars a chip-hour, on demand in the US, in October 2026."""
_AGAINST_LIST_PRICE = {
    "on-demand": "",
    "spot": "; spot is cheaper",
    "flex-start": "; flex-start is about half",
    "reserved": ", unless the reservation is paid for already",
}


def estimate(pool: PoolConfig, *, stopped: bool = False) -> str:
    """With `stopped`, for a slice that exists and must be started."""
    shape, hours = pool.shape, USUAL_TIME / 3600
    chips = count(shape.chips, "chip")
    what = f"This creates one {pool.capacity} {shape.type} ({chips}), runs a job on it, and deletes it."
    if stopped:
        what = f"This starts a stopped {shape.type} ({chips}), runs a job on it, and leaves it to idle_time."
    if pool.price_per_chip_hour is not None:
        rate = pool.price_per_chip_hour * shape.chips
        cost = f"{rate * hours:,.2f}, at {rate:,.2f} an hour by price_per_chip_hour"
    elif price := _LIST_PRICES.get(shape.generation):
        rate = price * shape.chips
        source = f"Google's US list price of October 2026{_AGAINST_LIST_PRICE[pool.capacity]}"
        cost = f"${rate * hours:,.2f}, at ${rate:,.2f} an hour by {source}"
    else:
        cost = f"{shape.chips * hours:g} chip-hours; set price_per_chip_hour to see that in money"
    wait = (
        f" It may first wait {span(pool.wait_for_capacity)} for capacity." if pool.wait_for_capacity else ""
    )
    longer = f"A boot that hangs is given up after {span(pool.boot_timeout)}."
    return f"{what}{wait}\nIf that takes {span(USUAL_TIME)}, it will cost about {cost}.\n{longer}"
