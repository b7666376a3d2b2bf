"""The `filter` of a Compute listing: comparisons joined by AND, OR or nothing, with parentheses."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from slurm_tpu.emulator.cloud.wire import ApiError, Json

Test = Callable[[Json], bool]
TOKEN = re.compile(
    r"""[()]|AND\b|OR\b|(?P<field>[\w.-]+)(?P<operator>\s*(?:!=|=|:)|\s+(?:eq|ne)\s)\s*"""
    r"""(?P<value>"[^"]*"|'[^']*'|[^\s()]+)|\S"""
)


def parse(text: str) -> Test:
    tokens = list(TOKEN.finditer(text))[::-1]
    regex_uses = {token["operator"].strip() in ("eq", "ne") for token in tokens if token["field"]}
    try:
        test = _all_of(tokens)
        if tokens or len(regex_uses) > 1:
            raise ValueError
    except (ValueError, IndexError, RecursionError, re.error):
        message = f"Invalid value for field 'filter': '{text}'. Invalid list filter expression."
        raise ApiError(400, message) from None
    return test


def _all_of(tokens: list[re.Match[str]]) -> Test:
    """As in all of Google's filters, OR binds more tightly than AND."""
    groups: list[list[Test]] = []
    while tokens and tokens[-1][0] != ")":
        joint = tokens.pop()[0] if groups and tokens[-1][0] in ("AND", "OR") else "AND"
        if joint == "AND":
            groups.append([])
        groups[-1].append(_term(tokens))
    return lambda record: all(any(test(record) for test in group) for group in groups)


def _term(tokens: list[re.Match[str]]) -> Test:
    token = tokens.pop()
    if token[0] == "(":
        test = _all_of(tokens)
        tokens.pop()
        return test
    if not token["field"]:
        raise ValueError
    path, operator, wanted = token["field"].split("."), token["operator"].strip(), token["value"].strip("\"'")
    pattern = re.compile(wanted) if operator in ("eq", "ne") else None

    def compare(record: Json) -> bool:
        value: Any = record
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        text = str(value).lower() if isinstance(value, bool) else str(value)
        found = value is not None and bool(pattern.fullmatch(text) if pattern else fnmatchcase(text, wanted))
        return found != (operator in ("!=", "ne"))

    return compare
