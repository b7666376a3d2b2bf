"""Everything that is wrong with a config, in words that say what to write instead."""

import re
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from slurm_tpu.config import rules
from slurm_tpu.config.fields import KeyPath, KeyProblem, Section, dotted, section_in, suggestion
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.config.values import PARTITION_OPTIONS, UnknownOption

MOST_REPORTED = 200
TO_DO = "to_do"
"""The key under which `init --from` lists what a person must settle."""

_EXPECTED = {
    "int": "a whole number",
    "float": "a number, such as 1.35",
    "finite": "a number, such as 1.35",
    "bool": "true or false",
    "string": "a single value",
    "path": "a path",
    "tuple": "a list",
    "dict": "KEY: VALUE lines, indented below it",
    "model": "KEY: VALUE lines, indented below it",
}
_OTHER_NAMES = {
    "accelerator_type": "accelerator",
    "node_type": "accelerator",
    "image": "runtime",
    "runtime_version": "runtime",
    "preemptible": "capacity: spot",
    "spot": "capacity: spot",
    "reserved": "capacity: reserved",
}
"""What gcloud and slurm-gcp call a pool's keys."""


def validate(data: dict[str, Any]) -> Config | list[KeyProblem]:
    """In two rounds: first each key by itself, then the rules that involve several keys."""
    try:
        config = Config.model_validate(data)
    except ValidationError as error:
        keyed = ((tuple(part for part in it["loc"] if part != "[key]"), it) for it in error.errors())
        # Finding what a misspelt word resembles is slow, so errors that nobody will read get no advice.
        return [
            KeyProblem(key, _message(key, detail) if number < MOST_REPORTED else "is not valid")
            for number, (key, detail) in enumerate(keyed)
        ]
    return list(rules.conflicts(config)) or config


def _message(key: KeyPath, detail: ErrorDetails) -> str:
    kind, value, context = detail["type"], detail["input"], detail.get("ctx", {})
    if key == (TO_DO,):
        return "lists what `init --from` could not convert; settle each item, then remove the list"
    if isinstance(context.get("error"), UnknownOption):
        advice = suggestion(value, PARTITION_OPTIONS) or "see PARTITION CONFIGURATION in `man slurm.conf`"
        return f"{context['error']}; {advice}"
    if kind == "extra_forbidden":
        return f"is not a key here; {_key_advice(key)}"
    if kind == "missing":
        description = _section_at(key[:-1]).model_fields[str(key[-1])].description
        return f"is missing; add it. {description}"
    if value is None:
        return "has no value; write one, or remove the line"
    if kind == "value_error":
        return str(context["error"])
    shown = "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else repr(value)
    if kind == "literal_error":
        choices = re.findall(r"'([^']+)'", context["expected"])
        listed = context["expected"].replace("'", "")
        return f"{shown} is not one of {listed}; {suggestion(str(value), choices) or 'choose one'}"
    if kind == "greater_than_equal":
        return f"must be at least {context['ge']}, not {value}"
    if kind == "less_than_equal":
        return f"must be at most {context['le']}, not {value}"
    if kind == "string_too_long":
        return f"is over {context['max_length']:,} characters long; shorten it"
    expected = _EXPECTED.get(kind.partition("_")[0])
    return f"must be {expected}, not {shown}" if expected else detail["msg"]


def _key_advice(key: KeyPath) -> str:
    section, name = _section_at(key[:-1]), str(key[-1])
    if section is PoolConfig and name in _OTHER_NAMES:
        return f"did you mean {_OTHER_NAMES[name]}?"
    homes = [dotted((*above, name)) for above, other in _sections(Config, ()) if name in other.model_fields]
    if homes:
        return f"it belongs at {' or '.join(homes)}"
    return suggestion(name, section.model_fields) or f"the keys are {', '.join(section.model_fields)}"


def _section_at(key: KeyPath) -> type[Section]:
    section: type[Section] = Config
    for part in key[:1] + key[2:] if key[:1] in (("pools",), ("quotas",)) else key:
        if isinstance(part, str):
            section = section_in(section.model_fields[part]) or section
    return section


@cache
def _sections(section: type[Section], key: KeyPath) -> list[tuple[KeyPath, type[Section]]]:
    found = [(key, section)]
    for name, field in section.model_fields.items():
        if inner := section_in(field):
            entry = {"pools": ("POOL",), "quotas": ("QUOTA",)}.get(name, ())
            found += _sections(inner, (*key, name, *entry))
    return found
