"""Partial responses: the `fields` parameter, as in `nodes(name,labels/team),nextPageToken`."""

import re
from functools import lru_cache
from typing import Any

from slurm_tpu.emulator.cloud.wire import ApiError

# An empty mask selects everything below it.
Mask = dict[str, "Mask"]


@lru_cache(maxsize=256)
def parse(text: str) -> Mask:
    root: Mask = {}
    groups = [root]
    current, expect_name = root, True
    for token in re.findall(r"[^\s,()/.]+|\S", text):
        if expect_name == (token in ",()/.") or (token == ")" and len(groups) == 1):
            raise ApiError(400, f"Invalid field selection {text}")
        if expect_name:
            current = current.setdefault(token, {})
        elif token == "(":
            groups.append(current)
        elif token == ")":
            groups.pop()
        elif token == ",":
            current = groups[-1]
        expect_name = token in ",(/."
    if expect_name or len(groups) > 1:
        raise ApiError(400, f"Invalid field selection {text}")
    return root


def select(value: Any, mask: Mask) -> Any:
    if not mask:
        return value
    if isinstance(value, list):
        return [select(item, mask) for item in value]
    if not isinstance(value, dict):
        return value
    selected = {}
    for key, item in value.items():
        below = mask.get(key, mask.get("*"))
        if below is not None and ((kept := select(item, below)) != {} or not below):
            selected[key] = kept
    return selected
