"""`slurm-tpu apply`."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from slurm_tpu.admin.apply.applying import Applying
from slurm_tpu.cli.apply_output import described, diff_option, show
from slurm_tpu.cli.apply_request import read_request, uninstall_option
from slurm_tpu.cli.durations import timeout_option
from slurm_tpu.cli.key_step import KeyStep
from slurm_tpu.cli.options import config_option, json_option, program_dir_option
from slurm_tpu.cli.output import print_json, say, warn
from slurm_tpu.cli.progress import progress
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.hooks import Hook


@click.command()
@config_option
@click.option("--drain", is_flag=True, help="Wait for the jobs in the way, and keep others off their slices.")
@timeout_option("--drain-timeout", default="1d", help="How long --drain waits.")
@timeout_option(
    "--slurm-timeout",
    default="2m",
    help="How long slurmctld may take to come back, before the old files are restored.",
)
@diff_option
@uninstall_option
@program_dir_option
@json_option
def command(
    config_path: Path | None,
    drain: bool,
    drain_timeout: int,
    slurm_timeout: int,
    diff: bool,
    uninstall: bool,
    program_dir: Path,
    as_json: bool,
) -> None:
    """Put the config into force on the live cluster.

    It writes Slurm's files and has slurmctld take them, or else restores the old ones. No running job ends.
    """
    request = read_request(config_path, program_dir, uninstall=uninstall, writes=True)
    if not uninstall and not os.access(program_dir / Hook.RESUME.program, os.X_OK):
        raise UsageError(f"{program_dir} has no slurm-tpu-resume; name its directory with --program-dir")
    directory, key = request.conf.path, KeyStep(request)
    applying = Applying(
        request,
        time,
        job_timeout=drain_timeout if drain else 0,
        slurm_timeout=slurm_timeout,
        show=lambda proposal: None if as_json else show(proposal, directory, diff=diff),
        report=_report,
        undisturbed=lambda: _on_signals(lambda *_: _report("putting things back; please wait")),
    )
    with _on_signals(signal.default_int_handler), progress("uninstalling" if uninstall else "applying"):
        proposal, changed = applying.run()
    key.carry_out()
    changed = changed or key.changes_anything
    if as_json:
        print_json(key.described(described(proposal, directory, diff=diff)) | {"changed": changed})
    else:
        key.show()
        say("nothing to change" if not changed else "uninstalled" if uninstall else "applied")


def _report(message: str) -> None:
    """A terminal that has hung up must not stop a rollback."""
    with suppress(OSError):
        warn(message)


@contextmanager
def _on_signals(handler: Callable[..., object]) -> Iterator[None]:
    """Handle the signals that would end the process. An ignored one, as under nohup, stays ignored."""
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {it: signal.signal(it, handler) for it in endings if signal.getsignal(it) is not signal.SIG_IGN}
    try:
        yield
    finally:
        for each, previous in before.items():
            signal.signal(each, previous)
