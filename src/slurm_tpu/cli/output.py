"""Tables for people and JSON for programs."""

import json
import sys
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len, set_cell_size

from slurm_tpu.core.errors import Error
from slurm_tpu.core.text import printable, span


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, err: bool = False) -> None:
    """One line for each row, never wrapped or cut, so that `grep` and `awk` work. None prints as `-`."""
    lines = [[heading.upper() for heading in headings]]
    lines += [["-" if cell in (None, "") else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(map(set_cell_size, line, widths)).rstrip()
        click.secho(text, bold=number == 0, err=err)


def shown_age(seconds: int | None) -> str | None:
    return None if seconds is None else span(seconds)


def say(message: str) -> None:
    click.echo(printable(message))


def warn(message: str) -> None:
    print(f"slurm-tpu: {printable(message)}", file=sys.stderr)


def fail_if_any(problems: Sequence[str]) -> None:
    if problems:
        raise Error("\n".join(map(printable, problems)))
