"""The part of `plan` that shows what each pool buys, and what that costs."""

from typing import Any

from slurm_tpu.admin import costs
from slurm_tpu.cli.output import print_table, say
from slurm_tpu.core.fleet import Fleet


def described_costs(fleet: Fleet, now: float) -> dict[str, Any]:
    pools = [
        {
            "name": pool.name,
            "accelerator": pool.shape.type,
            "slices": pool.slices,
            "static_slices": pool.static_slices,
            "capacity": pool.capacity,
            "zones": list(pool.zones),
            "cost_per_hour": _described(costs.of_pool(pool, fleet, now)),
        }
        for pool in fleet.pools.values()
    ]
    return {"pools": pools, "cost_per_hour": _described(costs.of_fleet(fleet, now))}


def show_costs(fleet: Fleet, now: float) -> None:
    rows, unpriced = [], []
    for pool in fleet.pools.values():
        cost, zones = costs.of_pool(pool, fleet, now), ",".join(pool.zones)
        slices = f"{pool.slices} x {pool.shape.type}"
        rows.append((pool.name, slices, pool.capacity, zones, _shown(cost.static), _shown(cost.worst_case)))
        unpriced += [pool.name] if cost.worst_case is None else []
    print_table(("pool", "at most", "capacity", "zones", "static/h", "worst/h"), rows)
    total = costs.of_fleet(fleet, now)
    parts = [f"cost an hour: {_shown(total.static)} for static slices, {_shown(total.worst_case)} at worst"]
    if unpriced:
        parts.append(f"set price_per_chip_hour for {', '.join(unpriced)}")
    if total.worst_case and (hours := fleet.budget.monthly / total.worst_case) < 31 * 24:
        parts.append(f"the budget of {fleet.budget.monthly:.15g} would then last {hours:.1f} hours")
    say("; ".join(parts))
    say("")


def _described(cost: costs.Cost) -> dict[str, float | None]:
    return {key: None if amount is None else round(amount, 6) for key, amount in vars(cost).items()}


def _shown(amount: float | None) -> str:
    return "unknown" if amount is None else f"{amount:.2f}"
