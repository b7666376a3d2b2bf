"""When the clock steps back, the stored times go back with it, so that no timer outlasts its length."""

from dataclasses import is_dataclass, replace
from typing import Any, get_args, get_type_hints

from slurm_tpu.core.clock import Time
from slurm_tpu.core.rate_limit import RateLimit
from slurm_tpu.core.records import State


def follow(state: State, seconds_back: float) -> State:
    return replace(
        state,
        slices={key: _moved(record, seconds_back) for key, record in state.slices.items()},
        pools={key: _moved(record, seconds_back) for key, record in state.pools.items()},
        rate_limit=RateLimit(),
    )


def _moved(value: Any, seconds_back: float) -> Any:
    if type(value) is tuple:
        return tuple(_moved(item, seconds_back) for item in value)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    hints = get_type_hints(type(value), include_extras=True)
    times = {name for name, hint in hints.items() if Time in (hint, *get_args(hint))}
    # A time of 0 or None means never.
    moved = {
        name: it - seconds_back if name in times and it else _moved(it, seconds_back)
        for name, it in vars(value).items()
    }
    return replace(value, **moved)
