"""The syntax of slurm.conf and Slurm's other files: comments, continued lines, pairs and includes.

It lives here because a worker, which has only this package, reads slurm.conf too.
"""

import re
from collections.abc import Iterator
from pathlib import Path

_COMMENT = re.compile(r"(?<!\\)#.*")
_CONTINUATION = re.compile(r"\\[ \t\r]*\n")
_INCLUDE = re.compile(r'include\s+"?([^\s"]+)"?', re.IGNORECASE)
_PAIR = re.compile(r'([\w.]+)\s*=\s*(?:"([^"]*)"|(\S*))')


def lines_in(text: str) -> Iterator[str]:
    """Those that say anything, each joined with its continuations."""
    text = _COMMENT.sub("", text.removeprefix("\ufeff")).replace("\\#", "#")
    return filter(None, map(str.strip, _CONTINUATION.sub("", text).split("\n")))


def pairs_in(line: str) -> dict[str, str]:
    """With the keys in lower case."""
    return {key.lower(): quoted or bare for key, quoted, bare in _PAIR.findall(line)}


def included_by(line: str, cluster_name: str) -> str | None:
    """The path that an Include line names, in which `%c` stands for the ClusterName."""
    include = _INCLUDE.fullmatch(line)
    return include[1].replace("%c", cluster_name.lower()) if include else None


def files_at(path: Path) -> list[Path]:
    """The last part of an Include's path may be a pattern."""
    return sorted(path.parent.glob(path.name)) if "*" in path.name else [path]
