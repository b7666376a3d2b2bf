"""How `plan` and `apply` show a proposal."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from slurm_tpu.admin.apply.proposal import Proposal, Reload
from slurm_tpu.cli.output import print_table, say, warn
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.text import printable
from slurm_tpu.slurm.conf_dir import Edit
from slurm_tpu.slurm.files import encoded

diff_option = click.option("--diff", is_flag=True, help="Also show how each file changes.")


def described(proposal: Proposal, directory: Path, *, diff: bool) -> dict[str, Any]:
    return {
        "changed": proposal.changes_anything,
        "changes": [
            {
                "key": it.key,
                "old": it.old,
                "new": it.new,
                "policy": it.policy.value,
                "slices": [*map(str, it.slices)],
            }
            for it in proposal.changes
        ],
        "files": [
            {"path": str(directory / edit.name), "action": _action(edit)}
            | ({"diff": "".join(f"{line}\n" for line in _diff(edit, directory))} if diff else {})
            for edit in proposal.edits
        ],
        "slurmctld": proposal.reload.value,
        "jobs": [{"id": job.id, "user": job.user, "nodes": fold(job.hosts)} for job in proposal.jobs],
        "obstacles": list(proposal.obstacles),
        "warnings": list(proposal.warnings),
        "notes": list(proposal.notes),
    }


def show(proposal: Proposal, directory: Path, *, diff: bool) -> None:
    for warning in proposal.warnings:
        warn(f"warning: {warning}")
    if proposal.changes:
        rows = (
            (it.key, it.transition, it.policy.value, fold(map(str, it.slices))) for it in proposal.changes
        )
        print_table(("key", "change", "policy", "slices"), rows)
        say("")
    for edit in proposal.edits:
        say(f"{_action(edit)} {directory / edit.name}")
        for line in _diff(edit, directory) if diff else ():
            click.secho(line, fg={"+": "green", "-": "red"}.get(line[:1]))
    if proposal.reload is not Reload.NONE:
        say(f"{proposal.reload.value} slurmctld")
    for note in proposal.notes if proposal.changes_anything else ():
        say(f"note: {note}")


def _action(edit: Edit) -> str:
    return "create" if edit.before is None else "remove" if edit.after is None else "update"


def _diff(edit: Edit, directory: Path) -> Iterator[str]:
    texts = (encoded(text or "").decode(errors="replace") for text in (edit.before, edit.after))
    before, after = (text.splitlines() for text in texts)
    path = str(directory / edit.name)
    return map(printable, difflib.unified_diff(before, after, path, path, lineterm=""))
