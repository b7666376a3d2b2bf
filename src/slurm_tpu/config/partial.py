"""Reads the few keys that are needed even when the config is invalid."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from slurm_tpu.config.document import parse_document, read_bytes, text_of
from slurm_tpu.config.schema import Config, SlurmConfig
from slurm_tpu.core.errors import UsageError

_TOP_LEVEL_KEY = re.compile(r"""(?<=[\r\n])(?=["']?[a-z][\w-]*["']? *:)""")


@dataclass(frozen=True)
class PartialConfig:
    slurm: SlurmConfig
    log_dir: Path
    names_log_dir: bool


def load_partially(path: Path) -> PartialConfig:
    data = _readable_part(path)
    section = data.get("slurm")
    given = section if isinstance(section, dict) else {}
    paths = {key: Path(given[key]) for key in SlurmConfig.model_fields if _is_path(given.get(key))}
    named = _is_path(data.get("log_dir"))
    log_dir = Path(str(data["log_dir"])) if named else Config.model_fields["log_dir"].default
    return PartialConfig(SlurmConfig().model_copy(update=paths), log_dir, named)


def owner_named_in(path: Path) -> tuple[object, object]:
    """Its `cluster` and `project`, or None for one that cannot be read."""
    data = _readable_part(path)
    return data.get("cluster"), data.get("project")


def _is_path(value: object) -> bool:
    return isinstance(value, str) and value.startswith("/") and "\0" not in value


def _readable_part(path: Path) -> dict[str, object]:
    """Each top-level key is read alone, so that bad syntax under one does not hide the others."""
    data: dict[str, object] = {}
    with suppress(UsageError):
        content = read_bytes(path)
        parts = _TOP_LEVEL_KEY.split(text_of(content), maxsplit=100)
        for part in (*map(str.encode, parts), content):
            with suppress(UsageError):
                parsed = parse_document(part, str(path)).data
                data |= parsed if isinstance(parsed, dict) else {}
    return data
