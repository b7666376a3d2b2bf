"""`slurm-tpu smoke-test`."""

import os
import pwd
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

from slurm_tpu.admin.smoke.cost import estimate
from slurm_tpu.admin.smoke.guesses import probe_project
from slurm_tpu.admin.smoke.redaction import Redactor
from slurm_tpu.admin.smoke.report import Report, redacted, report
from slurm_tpu.admin.smoke.stages import Result, Stage
from slurm_tpu.admin.smoke.trial import Trial, choose_slice, is_new
from slurm_tpu.cli import logs, wiring
from slurm_tpu.cli.options import config_option, json_option
from slurm_tpu.cli.output import print_json, print_table, say
from slurm_tpu.cli.privileges import as_slurm_user, become_slurm_user
from slurm_tpu.cli.progress import progress
from slurm_tpu.cli.prompt import confirm
from slurm_tpu.cli.targets import insist_on_this_cluster, known_pool
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.text import span

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_WARM = "The pool has no slice left to create, so this runs a job on one that exists, and leaves it there."


@click.command()
@click.argument("pool")
@click.argument("sbatch_options", metavar="[-- SBATCH_OPTION...]", nargs=-1)
@config_option
@click.option("--user", metavar="NAME", help="Submit the job as this user. Only root may.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option
def command(
    pool: str,
    sbatch_options: tuple[str, ...],
    config_path: Path | None,
    user: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Run one real job on one slice, and report on each stage.

    It says what that will cost, and asks. The slice is deleted afterwards, even on Ctrl-C. The report names
    no project, address or secret, so it can go into a bug report. Exits 1 unless every stage passed.
    """
    if sbatch_options and not sbatch_options[0].startswith("-"):
        raise UsageError(f"{sbatch_options[0]!r} is not an option of sbatch; name one pool")
    insist_on_this_cluster(config_path)
    current, submitter = wiring.Live(config_path, writes=True), _account(user)
    config, site = current().config, current().site
    known_pool(pool, config.pools)
    directories = (config.state_dir, config.log_dir)
    # Root stays root, to submit as itself or as --user: SlurmUser may have no right to run jobs.
    with as_slurm_user(site, directories):
        if os.geteuid() != 0:
            become_slurm_user(site, directories)
        logs.start("slurm-tpu", terminal=None)
        logs.to_file("smoke-test", config.log_dir)
        with progress("choosing a slice"):
            chosen = choose_slice(current(), pool)
        _note(_WARM if chosen.up else estimate(config.pools[pool], stopped=not is_new(chosen)))
        if not yes:
            confirm("Go ahead?", "nothing was bought")
            if not (again := choose_slice(current(), pool)).up and chosen.up:
                raise Error("the slice has gone meanwhile, so one would be bought; run this again")
            chosen = again

    interrupted, redact = _catch_interrupts(), Redactor(config, site, user or "")
    trial = Trial(current, chosen, lambda result: _show(redacted(result, redact)))
    trial.submit(submitter, sbatch_options)
    with as_slurm_user(site, directories), progress(lambda: _under_way(trial)):
        trial.finish(interrupted.is_set)
        probe_project(current().cloud.project, trial.evidence)
        found = report(current(), trial.results, trial.evidence, redact)
    if as_json:
        print_json(asdict(found))
    else:
        _print(found)
    if not found.ok:
        sys.exit(Error.exit_status)


def _account(name: str | None) -> pwd.struct_passwd | None:
    try:
        account = None if name is None else pwd.getpwnam(name)
    except KeyError:
        raise UsageError(f"--user: this host has no user {name!r}") from None
    if account and os.geteuid() not in (0, account.pw_uid):
        raise UsageError("--user: only root can submit as another user")
    return account


def _catch_interrupts() -> threading.Event:
    """The first signal sets the event. Later ones are ignored, also by the commands that do the deleting."""
    interrupted = threading.Event()

    def on_signal(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        interrupted.set()

    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, on_signal)
    return interrupted


def _note(text: str) -> None:
    """A terminal that has gone away must not keep the slice from being deleted."""
    with suppress(OSError):
        click.echo(text, err=True)


def _under_way(trial: Trial) -> str:
    stages = list(Stage)[len(trial.results) :]
    return f"in the {stages[0].value} stage" if stages else "checking the guesses about Google"


def _show(result: Result) -> None:
    _note(f"{result.name:9} {result.status:11} {_time(result) or '':>6}  {result.detail}".rstrip())
    if result.name == Stage.JOB.value:
        _note("Cleaning up, which can take minutes. Ctrl-C does not stop this.")


def _time(result: Result) -> str | None:
    return None if result.seconds is None else span(result.seconds)


def _print(found: Report) -> None:
    say("")
    for facts in (found.versions, found.pool):
        say(", ".join(f"{name} {value}" for name, value in facts.items()))
    say(f"Google showed the slice as: {', '.join(found.cloud_states) or 'absent'}")
    say("")
    print_table(
        ("stage", "result", "time", "detail"),
        [(it.name, it.status, _time(it), it.detail) for it in found.stages],
    )
    say("")
    rows = [(it.verdict, f"{it.guess} (needs {it.needs})" if it.needs else it.guess) for it in found.guesses]
    print_table(("verdict", "guess"), rows)
    say("")
    for failed in (it for it in found.stages if it.status == "failed"):
        say(f"The {failed.name} stage failed. Likely fix: {failed.fix}.")
    if not found.failed_stage:
        say("The test was interrupted." if found.interrupted else "The smoke test passed.")
