"""Our part of a file that is also the site's: the lines between two marks."""

import re

_BEGIN = "BEGIN slurm-tpu: generated, so edit only outside these marks"
_END = "END slurm-tpu"
_BLOCK = re.compile(rf"^(?:#|--) {_BEGIN}\r?\n.*?^(?:#|--) {_END}\r?$\n?", re.MULTILINE | re.DOTALL)


def block(text: str, comment: str = "#") -> str:
    return f"{comment} {_BEGIN}\n{ended(text)}{comment} {_END}\n"


def without_blocks(text: str) -> str:
    """The site's own text."""
    return _BLOCK.sub("", text)


def has_block(text: str) -> bool:
    return bool(_BLOCK.search(text))


def ended(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
