"""The JSON Schema and the manual's tables, made from the model.

Run `python -m slurm_tpu.config.reference` at the root of the repository to bring them up to date.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from slurm_tpu.config import document, fields, rules, values
from slurm_tpu.config.fields import Section, written_duration
from slurm_tpu.config.schema import Config
from slurm_tpu.core import hostlist, names
from slurm_tpu.core.accelerators import GENERATIONS, shapes
from slurm_tpu.core.fleet import LONGEST_SLURM_TIMEOUT, RESUME_MARGIN

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_KINDS = {"integer": "whole number", "number": "number", "boolean": "true or false", "object": "mapping"}
_LISTED_TYPES = 10

_Schema = dict[str, Any]


def generated_files(root: Path) -> dict[Path, str]:
    """What each file should hold. In the manual, only the marked parts are generated."""
    keys = "\n".join(_section_tables(Config, "", Config.model_json_schema()))
    tables = {"keys": keys, "limits": _limits(), "generations": _generations(), "types": _types()}
    files = {root / "etc/slurm-tpu.schema.json": json.dumps(json_schema(), indent=2, sort_keys=True) + "\n"}
    for page in (root / "docs/configuration.md", root / "docs/accelerators.md"):
        files[page] = _GENERATED.sub(lambda match: match[1] + tables[match[2]] + match[3], page.read_text())
    return files


def json_schema() -> _Schema:
    """For editors. It knows the keys and their types; the rest is for `slurm-tpu validate`."""
    schema = Config.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        section.pop("title")
        for key in section["properties"].values():
            _describe_as_written(key)
    for section in schema["$defs"].values():
        if "required" not in section:
            section["type"] = ["object", "null"]
    return schema | {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "slurm-tpu.yaml",
        "patternProperties": {"^x-": {}},
    }


def _describe_as_written(key: _Schema) -> None:
    """pydantic describes the values that the program gets, and a file may write them in more ways."""
    if key.get("default") is None or "$ref" in key or "allOf" in key:
        key.pop("default", None)
    if key.get("title") != "duration":
        key.pop("title", None)
    elif "default" in key:
        key["default"] = written_duration(key["default"])
    if key.get("items") == {"type": "string"}:
        key["type"] = ["array", "string"]
    if key.get("additionalProperties") == {"type": "string"}:
        key["additionalProperties"] = {"type": ["string", "number", "boolean"]}


def _section_tables(section: type[Section], path: str, schema: _Schema) -> Iterator[str]:
    properties = schema["$defs"].get(section.__name__, schema)["properties"]
    rows, inner_tables = [], []
    for key, field in section.model_fields.items():
        policy, kind = fields.policy_of(field), _kind(properties[key])
        rows.append((f"`{key}`", kind, _default(field), policy.value if policy else "", field.description))
        if inner := fields.section_in(field):
            suffix = {"mapping": f".{key.removesuffix('s').upper()}", "list": "[]"}.get(kind, "")
            inner_tables += list(_section_tables(inner, f"{path}.{key}{suffix}".lstrip("."), schema))
    heading = f"`{path}`" if path else "Top level"
    yield f"### {heading}\n\n" + _table(("Key", "Value", "Default", "Update", "Meaning"), rows)
    yield from inner_tables


def _kind(key: _Schema) -> str:
    key = key.get("anyOf", [key])[0]
    if "enum" in key:
        return ", ".join(f"`{choice}`" for choice in key["enum"])
    if key.get("title") == "duration":
        return "duration"
    if key.get("type") == "string":
        return "path" if key.get("format") == "path" else "text"
    return "list" if key.get("type") == "array" else _KINDS.get(key.get("type", ""), "section")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, (), {}) or isinstance(field.default, Section):
        return ""
    value = (
        written_duration(field.default) if fields.is_duration(field) else to_jsonable_python(field.default)
    )
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _limits() -> str:
    rows = [
        ("The file", f"{document.LARGEST_FILE >> 20} MiB"),
        (
            "The file with its aliases expanded",
            f"{document.MOST_VALUES:,} values, each 40 characters counting as one",
        ),
        ("Nodes in all pools", f"{rules.MOST_NODES:,}"),
        ("`CLUSTER-POOL-SLICE`, with `-HOST` on Compute", f"{names.LONGEST_NAME} characters"),
        ("`wait_for_capacity` plus `boot_timeout`", written_duration(LONGEST_SLURM_TIMEOUT - RESUME_MARGIN)),
        ("Any duration", written_duration(fields.LONGEST_DURATION)),
        ("`labels` of a pool", values.MOST_LABELS),
        ("`metadata` of a pool", f"{values.MOST_METADATA // 1024} KiB"),
        ("A hostlist given to a hook or a command", f"{hostlist.MOST_HOSTS:,} names"),
    ]
    return _table(("What", "At most"), rows)


def _generations() -> str:
    rows = [
        (f"`{name}`", "chips" if generation.units_per_chip == 1 else "cores", f"`{api}`", f"`{runtime}`")
        for name, generation in GENERATIONS.items()
        for api, runtime in generation.runtimes.items()
    ]
    return _table(("Generation", "The number counts", "API", "Default runtime"), rows)


def _types() -> str:
    rows = [
        (f"`{s.type}`", s.topology, s.chips, s.hosts, s.vcpus, s.ram_gb)
        for name in GENERATIONS
        for s in [shape for shape in shapes(name) if shape.size.bit_count() == 1][:_LISTED_TYPES]
    ]
    return _table(("Type", "Topology", "Chips", "Hosts", "CPUs a host", "GB a host"), rows)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(str(it).replace("|", r"\|") for it in line) + " |\n" for line in lines)


if __name__ == "__main__":
    for file, content in generated_files(Path.cwd()).items():
        file.write_text(content)
