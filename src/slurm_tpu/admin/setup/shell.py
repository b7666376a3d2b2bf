"""Writing shell, in which outside text stays text."""

import shlex
import textwrap

from slurm_tpu.core.text import printable

WIDTH = 106


class Code(str):
    """A word that the shell is to expand, such as `"$number"`. Any other word is quoted."""


def quoted(word: str) -> str:
    return word if isinstance(word, Code) else shlex.quote(word)


def joined(*parts: str) -> Code:
    """One word made of text and code."""
    return Code("".join(map(quoted, parts)))


def command(name: str, *words: str, **flags: str | None) -> str:
    """`name` is code. A flag that is None is left out, and a long command continues on the next line."""
    given = {flag.replace("_", "-"): value for flag, value in flags.items() if value is not None}
    lines = [name]
    for word in (*map(quoted, words), *(f"--{flag}={quoted(value)}" for flag, value in given.items())):
        if len(lines[-1]) + len(word) > WIDTH - 7:
            lines.append("   ")
        lines[-1] += f" {word}"
    return " \\\n".join(lines)


def unless(exists: str, create: str) -> str:
    return f"exists {exists} ||\n{textwrap.indent(create, '    ')}"


def comment(text: str) -> str:
    """It starts a paragraph."""
    lines = textwrap.wrap(printable(text), WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    return "".join(f"\n# {line}" for line in lines)


def function(name: str, lines: list[str]) -> str:
    body = "\n".join(lines).strip()
    return f"{name}() {{\n{textwrap.indent(body, '    ')}\n}}\n"
