"""Durations as arguments. They are not in `options`, so that researchers' commands import no pydantic."""

from functools import partial

import click
from pydantic import TypeAdapter, ValidationError

from slurm_tpu.config.fields import Duration


def duration(text: str) -> int:
    """In seconds, written as in the config."""
    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        raise click.BadParameter(f"{text!r} is not a duration; write one such as 90s, 10m or 2h") from None


def positive_duration(text: str) -> int:
    if seconds := duration(text):
        return seconds
    raise click.BadParameter("it must be at least 1s")


timeout_option = partial(click.option, type=positive_duration, metavar="TIME", show_default=True)
