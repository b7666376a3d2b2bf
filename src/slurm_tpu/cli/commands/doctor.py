"""`slurm-tpu doctor`."""

import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from slurm_tpu.admin.doctor.check import Check
from slurm_tpu.admin.doctor.checks import CONFIG, Process, run_checks
from slurm_tpu.cli import logs, wiring
from slurm_tpu.cli.options import config_option, installed_program_dir, json_option
from slurm_tpu.cli.output import print_json, say
from slurm_tpu.cli.privileges import as_slurm_user
from slurm_tpu.cli.progress import progress
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.text import count, printable

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_NAME_WIDTH = 19


@click.command()
@config_option
@click.option("--all", "show_all", is_flag=True, help="Also print the checks that pass.")
@json_option
def command(config_path: Path | None, show_all: bool, as_json: bool) -> None:
    """Check the installation, and say how to fix what fails.

    It changes nothing, and prints what needs attention. Exits 1 if a check fails, or 2 if the config is
    bad; warnings do not count.
    """
    logs.discard()
    checks: list[Check] = []
    process = Process(
        installed_program_dir(),
        as_slurm_user=lambda site: as_slurm_user(site, ()),
        connect=lambda config, retry: wiring.build(config, writes=False, retry=retry),
    )
    with progress(lambda: f"checking, with {count(len(checks), 'check')} done"):
        for check in run_checks(config_path, process):
            checks.append(check)
            if not as_json and (show_all or check.status != "ok"):
                _show(check)
    failed = {check.name for check in checks if check.status == "fail"}
    if as_json:
        print_json({"ok": not failed, "checks": list(map(asdict, checks))})
    else:
        tally = Counter(check.status for check in checks)
        say(f"{tally['ok']} ok, {tally['warn']} warn, {tally['fail']} fail")
    if failed:
        sys.exit((UsageError if CONFIG in failed else Error).exit_status)


def _show(check: Check) -> None:
    status = click.style(f"{check.status:4}", fg=_COLOURS[check.status])
    click.echo(f"{status}  {check.name:{_NAME_WIDTH}}  {printable(check.detail)}")
    if check.fix:
        say(f"{'':4}  {'':{_NAME_WIDTH}}  fix: {check.fix}")
