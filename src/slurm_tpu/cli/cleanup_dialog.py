"""The output and the confirmation prompt that `slurm-tpu cleanup` and `destroy_nodes.py` share."""

from collections import Counter
from collections.abc import Mapping

import click

from slurm_tpu.admin.cleanup import Survey, clean
from slurm_tpu.cli.output import fail_if_any, print_json, print_table, warn
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.prompt import confirm
from slurm_tpu.core.schedule import Wait
from slurm_tpu.core.text import count, printable
from slurm_tpu.reconciler.cluster import Current


def carry_out(current: Current, found: Survey, *, ask: bool, dry_run: bool, as_json: bool = False) -> None:
    """List, ask, delete, and fail with whatever remains."""

    def say(message: str) -> None:
        click.echo(printable(message), err=as_json)

    if found.slurm_problem:
        warn(f"going on without Slurm ({found.slurm_problem})")
    for line in found.passed_over:
        warn(line)
    rows = [
        {
            "name": item.found.name,
            "zone": item.found.zone,
            "state": item.found.shown_state,
            "action": "spare" if item.skipped else "delete",
            "reason": item.reason,
        }
        for item in found.items
    ]
    if rows and (not as_json or (ask and not dry_run)):
        print_table(list(rows[0]), [list(row.values()) for row in rows], err=as_json)
    for name in found.to_pause:
        say(f"Pool {name} would fill up again, so deleting also pauses it, until `slurm-tpu unpause {name}`.")

    skipped = [it for it in found.items if it.skipped]
    problems = [f"{it.found.name} in {it.found.zone} is skipped: {it.reason}" for it in skipped]
    problems += found.unreadable
    if not found.to_delete:
        say("Nothing to delete in what could be listed." if found.unreadable else "Nothing to delete.")
    elif not dry_run:
        if ask:
            confirm(f"Delete {count(len(found.to_delete), 'slice')}?", "nothing was deleted")
        shown = Counter[str]()

        def show_waits(waits: Mapping[str, Wait]) -> None:
            nonlocal shown
            if (notes := Counter(wait.note for wait in waits.values())) != shown and notes:
                say("; ".join(f"{number} {note}" for note, number in notes.items()))
            shown = notes

        with progress(f"deleting {count(len(found.to_delete), 'slice')}"):
            remaining = clean(current, found, show_waits)
        if not remaining:
            say(f"Deleted {count(len(found.to_delete), 'slice')}; a new listing shows no trace.")
        problems += remaining
    if as_json:
        print_json({"items": rows, "paused": found.to_pause, "dry_run": dry_run, "problems": problems})
    fail_if_any(list(dict.fromkeys(found.unreadable if dry_run else problems)))
