"""What `plan` and `apply` share: reading the request, and showing the proposal."""

import difflib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from slurm_tpu.admin.apply.proposal import Proposal, Reload, Request
from slurm_tpu.cli import logs
from slurm_tpu.cli.output import print_table, say, warn
from slurm_tpu.cli.privileges import as_slurm_user, make_public_directory
from slurm_tpu.cli.targets import insist_on_this_cluster
from slurm_tpu.cli.wiring import build
from slurm_tpu.config.load import load, load_with_content
from slurm_tpu.config.location import active_path, slurm_conf_path, source_path
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hostlist import fold
from slurm_tpu.core.text import printable
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm.daemon import Slurmctld
from slurm_tpu.slurm.files import ConfDir, Edit, encoded
from slurm_tpu.slurm.version import installed_version, supported

_UNINSTALL_HELP = "Take slurm-tpu out of Slurm's files, and give the site's back as they were."
uninstall_option = click.option("--uninstall", is_flag=True, help=_UNINSTALL_HELP)
diff_option = click.option("--diff", is_flag=True, help="Also show how each file changes.")


def read_request(option: Path | None, program_dir: Path, *, uninstall: bool, writes: bool) -> Request:
    if uninstall:
        insist_on_this_cluster(option)
    config, content = load_with_content((active_path if uninstall else source_path)(option, os.environ))
    conf = ConfDir(slurm_conf_path(os.environ).absolute())
    if not conf.slurm_conf.exists():
        raise Error(f"there is no {conf.slurm_conf}; run this on the controller, or set SLURM_CONF")
    version = installed_version(config.slurm.bin_dir)
    if version is None:
        raise Error("cannot run sinfo; set slurm.bin_dir to the directory of Slurm's commands")

    @contextmanager
    def in_force() -> Iterator[Cluster]:
        cluster = build(load(active_path(option, os.environ)), writes=writes)
        directories = (cluster.config.state_dir, cluster.config.log_dir) if writes else ()
        if writes and (metrics := cluster.config.sync.metrics_file):  # The sandboxed service cannot make it.
            make_public_directory(cluster.site, metrics.parent)
        with (
            as_slurm_user(cluster.site, directories),
            _logging_to(cluster.config.log_dir if writes else None),
        ):
            yield cluster

    slurmctld = Slurmctld(config.slurm.bin_dir, config.slurm.restart_command, dict(os.environ))
    kept = None if uninstall else content
    return Request(config, kept, conf, slurmctld, supported(version), program_dir, in_force)


@contextmanager
def _logging_to(log_dir: Path | None) -> Iterator[None]:
    """Close the log before becoming root again, or after a rotation root could create the new file."""
    logger = logging.getLogger("slurm_tpu")
    if log_dir:
        logs.start("slurm-tpu", terminal=logging.ERROR)
        logs.to_file("apply", log_dir)
    try:
        yield
    finally:
        for handler in logger.handlers:
            handler.close()
        logger.handlers = [logging.NullHandler()]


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
