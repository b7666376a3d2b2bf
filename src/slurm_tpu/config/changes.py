"""What differs between two configs, when each difference takes effect, and which slices it touches."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from slurm_tpu.config.fields import Policy, Section, dotted, is_duration, policy_of, written_duration
from slurm_tpu.config.limits import QuotaConfig
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.names import SliceId

_SHAPE_KEYS = ("accelerator", "topology")


@dataclass(frozen=True)
class Change:
    path: tuple[str, ...]
    old: Any
    """As JSON would hold it, with a duration as `10m`. None for an unset key or an absent pool."""
    new: Any
    policy: Policy
    slices: tuple[SliceId, ...] = ()
    """The slices of the old config that must be replaced, idle or gone. Empty for the policy `now`."""
    remark: str = ""
    """Why the value changes, if nobody wrote it."""

    @property
    def key(self) -> str:
        return dotted(self.path)

    @property
    def transition(self) -> str:
        return f"{_shown(self.old)} -> {_shown(self.new)}" + (f", {self.remark}" if self.remark else "")

    def __str__(self) -> str:
        return f"{self.key}: {self.transition} ({self.policy.value})"


def changes(old: Config, new: Config) -> list[Change]:
    """Values are compared by meaning, so writing out a default or reordering the pools changes nothing."""
    every_slice = tuple(each for name, pool in old.pools.items() for each in _slices(name, pool))
    found = list(_differences(old, new, (), every_slice, skip=("pools", "quotas")))
    for name in old.quotas | new.quotas:
        found += _quota_changes(name, old.quotas.get(name), new.quotas.get(name))
    for name in old.pools | new.pools:
        found += _pool_changes(name, old.pools.get(name), new.pools.get(name))
    return found


def _quota_changes(name: str, old: QuotaConfig | None, new: QuotaConfig | None) -> Iterator[Change]:
    if old and new:
        yield from _differences(old, new, ("quotas", name), ())
    else:
        yield Change(("quotas", name), old and old.summary, new and new.summary, Policy.NOW)


def _pool_changes(name: str, old: PoolConfig | None, new: PoolConfig | None) -> Iterator[Change]:
    path = ("pools", name)
    if old and new:
        slices = _slices(name, old)
        skip = ("sizes", *(_SHAPE_KEYS if old.shape == new.shape else ()))
        for change in _differences(old, new, path, slices, skip):
            if change.path != (*path, "slices"):
                yield change
            else:
                removed = slices[new.slices :]
                policy = change.policy if removed else Policy.NOW
                remark = "as the quotas allow" if new.follows_quotas else ""
                remark += " (write `slices` to keep them)" if remark and removed else ""
                yield replace(change, policy=policy, slices=removed, remark=remark)
    elif old:
        yield Change(path, _summary(old), None, Policy.DRAIN, _slices(name, old))
    elif new:
        yield Change(path, None, _summary(new), Policy.NOW)


def _differences(
    old: Section, new: Section, path: tuple[str, ...], slices: tuple[SliceId, ...], skip: tuple[str, ...] = ()
) -> Iterator[Change]:
    for key, field in type(old).model_fields.items():
        before, after = getattr(old, key), getattr(new, key)
        if key in skip or before == after:
            continue
        if policy := policy_of(field):
            affected = () if policy is Policy.NOW else slices
            yield Change((*path, key), _value(old, key), _value(new, key), policy, affected)
        else:
            yield from _differences(before, after, (*path, key), slices)


def _slices(name: str, pool: PoolConfig) -> tuple[SliceId, ...]:
    return tuple(SliceId(name, number) for number in range(pool.slices))


def _value(section: Section, key: str) -> Any:
    value = section.model_dump(mode="json", include={key})[key]
    if value is not None and is_duration(type(section).model_fields[key]):
        return written_duration(value)
    return value


def _summary(pool: PoolConfig) -> str:
    return f"{pool.slices} x {pool.shape.type}"


def _shown(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, float):
        return f"{value:.15g}"
    return value if isinstance(value, str) and value.isprintable() and value else json.dumps(value)
