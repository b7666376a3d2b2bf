"""The keys of a chip quota and of the budget."""

from datetime import date, datetime, time, timezone
from math import inf
from typing import Annotated, Literal

from pydantic import AfterValidator

from slurm_tpu.config import values
from slurm_tpu.config.fields import LOWER_CASE, Policy, Section, matching, setting
from slurm_tpu.core.accelerators import GENERATIONS
from slurm_tpu.core.limits import Budget, Quota

_NOW = Policy.NOW


def _generation(text: str) -> str:
    name = "v5litepod" if text == "v5e" else text
    if name not in GENERATIONS:
        raise ValueError(f"{text!r} is not a TPU generation; write one of {', '.join(GENERATIONS)}")
    return name


def _day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError(f"there is no day {text}; write one such as 2027-01-31") from None


Generation = Annotated[str, LOWER_CASE, AfterValidator(_generation)]
Day = Annotated[str, matching(r"2\d{3}-\d\d-\d\d", "write a day, such as 2027-01-31"), AfterValidator(_day)]


class QuotaConfig(Section):
    generation: Generation = setting(..., _NOW, "Whose chips it counts, such as `v6e`.")
    zones: values.Zones = setting(..., _NOW, "Where it counts them.")
    capacity: Annotated[Literal["on-demand", "spot", "reserved", "flex-start"], LOWER_CASE] | None = setting(
        None, _NOW, "The one kind that it counts. If left out: every kind."
    )
    chips: int = setting(
        ..., _NOW, "The most chips at once in each of the zones, across pools.", ge=0, le=10**6
    )
    expires: Day | None = setting(None, _NOW, "Its last day, in UTC. After that it allows no chips.")
    free: bool = setting(False, _NOW, "Whether these chips cost nothing, so that the budget leaves them out.")

    @property
    def summary(self) -> str:
        kind = " ".join(filter(None, ("free" if self.free else "", self.capacity, self.generation)))
        where = f"{'each of ' if len(self.zones) > 1 else ''}{', '.join(self.zones)}"
        return f"{self.chips} {kind} chips in {where}" + (f" until {self.expires}" if self.expires else "")

    def quota(self, name: str) -> Quota:
        ends_at = inf
        if self.expires:
            ends_at = (
                datetime.combine(date.fromisoformat(self.expires), time(), timezone.utc).timestamp() + 86400
            )
        return Quota(name, self.generation, self.zones, self.chips, self.capacity, ends_at, self.free)


class BudgetConfig(Section):
    monthly: float | None = setting(
        None,
        _NOW,
        "The most to spend in a calendar month (UTC), in the unit of `price_per_chip_hour`.",
        ge=0,
        allow_inf_nan=False,
    )
    when_reached: Annotated[Literal["finish", "requeue"], LOWER_CASE] = setting(
        "finish", _NOW, "What becomes of running jobs when it is reached, or when their quota expires."
    )

    def budget(self) -> Budget:
        return Budget(inf if self.monthly is None else self.monthly, self.when_reached == "requeue")
