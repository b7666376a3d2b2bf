"""From a file to a Config, or to a list of its errors."""

from pathlib import Path

from slurm_tpu.config.document import parse_document, read_bytes
from slurm_tpu.config.messages import MOST_REPORTED, validate
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.text import printable

_LONGEST_LINE = 600


def load(path: Path) -> Config:
    """Raises UsageError with a `file:line: key: message` line for each error."""
    return load_with_content(path)[0]


def load_with_content(path: Path) -> tuple[Config, bytes]:
    """For a caller that must keep the exact bytes that were checked."""
    try:
        content = read_bytes(path)
    except UsageError as error:
        fix = "name the config with --config, or write one with `slurm-tpu init`"
        raise UsageError(f"{error}; {fix}") from None
    return parse(content, str(path)), content


def parse(content: bytes, name: str) -> Config:
    document = parse_document(content, name)
    if not isinstance(document.data, dict):
        raise UsageError(f"{name}:1: a config needs cluster, project and pools; `slurm-tpu init` prints one")
    result = validate(document.data)
    if isinstance(result, Config) and not document.errors:
        return result
    found = document.by_line(document.errors + (result if isinstance(result, list) else []))
    lines = [f"{name}:{line}: {_one_line(str(problem))}" for line, problem in found[:MOST_REPORTED]]
    if len(found) > MOST_REPORTED:
        lines.append(f"{name}: and {len(found) - MOST_REPORTED:,} more")
    raise UsageError(*lines)


def _one_line(text: str) -> str:
    """A long value is cut from the middle, since the key comes first and the advice last."""
    half = _LONGEST_LINE // 2
    return printable(text if len(text) <= _LONGEST_LINE else f"{text[:half]}...{text[-half:]}")
