"""Adds our lines to the site's files, and removes them again.

Before we first change a file of the site's we keep a copy, since taking our lines out cannot tell whether
the file ended with a newline, or existed at all.
"""

import re
from collections.abc import Mapping

from slurm_tpu.core.site import INCLUDE_NAME, SCRIPTS, SHARED_FILES, Site
from slurm_tpu.render.blocks import ended, has_block, without_blocks

ORIGINAL = ".before-slurm-tpu"

Files = Mapping[str, str | None]
"""Text by name, and None for a file that is absent."""

_INCLUDE = re.compile(
    rf'^[ \t]*(?i:include)[ \t]+"?(?:\S*/)?{re.escape(INCLUDE_NAME)}"?[ \t\r]*(?:#.*)?$\n?', re.MULTILINE
)


def touched(slurm_conf: str) -> list[str]:
    """The files that `installed` and `uninstalled` need to see."""
    shared = (name + suffix for name in (*SHARED_FILES, slurm_conf) for suffix in ("", ORIGINAL))
    return [INCLUDE_NAME, *SCRIPTS, *shared]


def installed(now: Files, rendered: Mapping[str, str], site: Site, slurm_conf: str) -> Files:
    """What the files should become, in an order in which none ever names what is not there."""
    wanted = dict(rendered)
    include = wanted.pop(INCLUDE_NAME)
    first = {name: wanted.pop(name, None) for name in SCRIPTS}
    last: dict[str, str | None] = {}
    for name, text in wanted.items():
        if has_block(text):
            first |= _changed(now, name, text)
        else:
            last |= _restored(now, name)
    if not site.includes_us:
        last |= _changed(now, slurm_conf, f"{ended(now[slurm_conf] or '')}Include {INCLUDE_NAME}\n")
    return first | {INCLUDE_NAME: include} | last


def _changed(now: Files, name: str, text: str) -> Files:
    was = now[name]
    untouched = was is not None and was == _without_our_lines(name, was)
    return {name + ORIGINAL: was, name: text} if untouched else {name: text}


def uninstalled(now: Files, slurm_conf: str) -> Files:
    files: dict[str, str | None] = {}
    for name in (slurm_conf, *SHARED_FILES):
        files |= _restored(now, name)
    return files | dict.fromkeys((INCLUDE_NAME, *SCRIPTS))


def _restored(now: Files, name: str) -> Files:
    """Removes our lines and keeps the site's later edits. With no edits, restores the original exactly."""
    text, original = now[name], now[name + ORIGINAL]
    if text is not None and (theirs := _without_our_lines(name, text)) != text:
        text = original if original is not None and theirs == ended(original) else theirs or None
    return {name: text, name + ORIGINAL: None}


def _without_our_lines(name: str, text: str) -> str:
    return without_blocks(text) if name in SHARED_FILES else _INCLUDE.sub("", text)
