"""The chip-hours and cost of a job that has ended. As in `usage`, it is charged for the time that it ran."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from slurm_tpu.core.hosts import Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId, slice_of_node
from slurm_tpu.core.published import from_extra
from slurm_tpu.core.text import count, span
from slurm_tpu.slurm.history import Record
from slurm_tpu.slurm.offers import Partition
from slurm_tpu.usage import prices

_SURELY_RAN = ("COMPLETED", "TIMEOUT", "OUT_OF_MEMORY", "PREEMPTED")


@dataclass
class Bill:
    chip_hours: dict[float | None, float] = field(default_factory=lambda: defaultdict(float))
    """By price."""
    seconds: float = 0
    runs: int = 0
    unknown_runs: int = 0
    """Earlier ones, of which Slurm has kept no record."""
    uncertain_chip_hours: float = 0
    """Of a run that may have ended while its slice booted. Only slurmdbd could tell."""
    at_a_later_price: bool = False


class Tariff:
    """The chips of each TPU host, and what they have cost."""

    def __init__(self, hosts: Mapping[str, Host], partitions: Mapping[str, Partition]) -> None:
        self._hosts, self._partitions = hosts, partitions
        self._slices = {name: it for name in hosts if (it := slice_of_node(name, hosts[name].features))}
        facts = ((it, from_extra(hosts[name].extra)) for name, it in self._slices.items())
        self._prices: dict[SliceId, prices.Prices] = {it: found.prices for it, found in facts if found}

    def has_any(self, partitions: Sequence[str]) -> bool:
        return any(name in self._partitions for name in partitions)

    def of_hosts(self, run: Record) -> Iterator[tuple[float, prices.Prices]]:
        """Accounting has the chips as they were then, even of a pool that is gone."""
        for name in run.job.hosts:
            slice_id = self._slices.get(name)
            steps = self._prices.get(slice_id, ()) if slice_id else ()
            if run.chips:
                yield run.chips / len(run.job.hosts), steps
            elif (pool := slice_id.pool if slice_id else self._former_pool(name)) in self._partitions:
                yield self._partitions[pool].chips_per_host, steps

    def _former_pool(self, host: str) -> str:
        """Of a host that has left Slurm since, as its pool has shrunk. Its prices went with it."""
        pools = (it for it in self._partitions if re.fullmatch(rf"{re.escape(it)}(-[0-9]+){{1,2}}", host))
        return "" if host in self._hosts else max(pools, key=len, default="")


def bill(job: Job, records: Sequence[Record], tariff: Tariff, *, has_exit_status: bool) -> Bill | None:
    """None for a job that never had TPU hosts, as far as Slurm shows."""
    earlier = [
        it for it in records if it.job.hosts and it.job.ended_at and it.job.started_at != job.started_at
    ]
    # slurmdbd may have yet to hear of the job's end.
    last = next((it for it in records if it.job.hosts and it.job.started_at == job.started_at), None)
    has_run = has_exit_status or (last is not None and last.has_steps)
    found = Bill(unknown_runs=max(job.restarts - len(earlier), 0))
    on_tpus = False
    for run in (*earlier, Record(job, last.chips if last else None, has_run)):
        began, ended = run.job.started_at, run.job.ended_at
        if not (hosts := list(tariff.of_hosts(run))) or not began or not ended:
            continue
        on_tpus = True
        if run.has_steps or run.job.state in _SURELY_RAN:
            _add(found, hosts, began, ended)
        elif run.job is job and last is None:
            found.uncertain_chip_hours = sum(chips for chips, _ in hosts) * (ended - began) / 3600
    return found if on_tpus or (found.unknown_runs and tariff.has_any(job.partitions)) else None


def _add(found: Bill, hosts: Sequence[tuple[float, prices.Prices]], began: float, ended: float) -> None:
    found.runs += 1
    found.seconds += ended - began
    for chips, steps in hosts:
        # As in `usage`, a later price stands in where none is known.
        stand_in = next((price for since, price in steps if since > began and price is not None), None)
        known = list(prices.periods(steps, (), began, ended))
        found.at_a_later_price |= stand_in is not None and any(price is None for _, price in known)
        for seconds, price in known:
            found.chip_hours[stand_in if price is None else price] += chips * seconds / 3600


def described(found: Bill) -> str:
    left_out = ["the time in which its slices booted or stood idle"]
    if found.unknown_runs:
        left_out.insert(0, f"{count(found.unknown_runs, 'earlier run')}, of which Slurm shows no record")
    if found.uncertain_chip_hours:
        most = _figure(found.uncertain_chip_hours)
        left_out.insert(0, f"up to {most} chip-hours, as Slurm does not show whether its slice was up yet")
    if not found.runs:
        used = "It is not known to have used any chip-hours"
        used = used if len(left_out) > 1 else "It ended before its slice was up, and used no chip-hours"
    else:
        runs = f" over {found.runs} runs" if found.runs > 1 else ""
        hours = _figure(sum(found.chip_hours.values()))
        used = f"It used {hours} chip-hours in {span(found.seconds)}{runs}, {_cost(found)}"
    return f"{used}. That leaves out {'; and '.join(left_out)}."


def summed(bills: Sequence[Bill]) -> str:
    """For the tasks of an array."""
    whole = Bill(at_a_later_price=any(it.at_a_later_price for it in bills))
    for it in bills:
        for price, chip_hours in it.chip_hours.items():
            whole.chip_hours[price] += chip_hours
    hours = _figure(sum(whole.chip_hours.values()))
    return f"The {len(bills)} tasks that have ended used {hours} chip-hours in all, {_cost(whole)}."


def _cost(found: Bill) -> str:
    priced = {price: hours for price, hours in found.chip_hours.items() if price is not None}
    unpriced = found.chip_hours.get(None, 0)
    if unpriced and not priced:
        return "for which Slurm shows you no price"
    amount = sum(price * hours for price, hours in priced.items())
    text = f"which cost {_figure(amount) if amount else 'nothing'}"
    if amount and len(priced) == 1:
        text += f" at {next(iter(priced)):.6g} a chip-hour"
    if found.at_a_later_price:
        text += " (a later price stands in for that of the time, which Slurm does not show)"
    return text + (f", but {_figure(unpriced)} of them have no price" if unpriced else "")


def _figure(value: float) -> str:
    """A short job needs more decimals."""
    return f"{value:.4f}" if 0 < value < 1 else f"{value:.2f}"
