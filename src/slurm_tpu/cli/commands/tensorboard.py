"""`slurm-tpu tensorboard`."""

import getpass
import os
import re
import shlex
import shutil
import socket
import sys
import time
from pathlib import Path

import click

from slurm_tpu.cli.options import json_option
from slurm_tpu.cli.output import print_json, say, warn
from slurm_tpu.cli.progress import progress
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.tensorboard.jobs import ViewerJobs
from slurm_tpu.tensorboard.start import answers, find, reuse_or_submit, wait_until_ready
from slurm_tpu.tensorboard.viewer import Request, Viewer, minutes_in

_URL = re.compile(r"[a-z][a-z0-9]*://")


def _one_spelling(ctx: click.Context, param: click.Parameter, logdir: str) -> str:
    scheme = _URL.match(logdir)
    if not (logdir[scheme.end() :].strip("/") if scheme else logdir):
        raise UsageError(f"LOGDIR {logdir!r} names no directory or bucket; is a variable unset?")
    # Path's methods would raise on a loop of links, or on a name that only looks like `~user`.
    return logdir.rstrip("/") if scheme else os.path.realpath(os.path.expanduser(logdir))  # noqa: PTH111


def _minutes(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is not None and minutes_in(text) is None:
        raise UsageError(f"--time: {text!r} is not a time limit; give minutes, H:MM:SS or DAYS-HOURS")
    return minutes_in(text or "")


_logdir_argument = click.argument("logdir", callback=_one_spelling)
_ignored_partition = click.option("-p", "--partition", hidden=True, expose_value=False)


@click.group()
def command() -> None:
    """Start, find or stop TensorBoard for a log directory.

    You have one viewer for each LOGDIR, which is a path or a gs:// URL. It is a CPU job of yours.
    TensorBoard has no authentication: whoever can reach the node can read the logs.
    """


@command.command()
@_logdir_argument
@click.option("-p", "--partition", metavar="NAME", help="Where a new viewer runs. Never a TPU partition.")
@click.option(
    "-t", "--time", "minutes", metavar="TIME", callback=_minutes, help="Its time limit. Default: 8:00:00."
)
@click.option("--mem", type=click.IntRange(1), metavar="MB", help="Its memory. Default: 4096.")
@click.option("--wait", type=click.IntRange(0), default=60, metavar="SECONDS", help="Default: 60.")
@json_option
def up(
    logdir: str, partition: str | None, minutes: int | None, mem: int | None, wait: int, as_json: bool
) -> None:
    """Reuse or start the viewer, and print how to reach it.

    Exits 1 if it does not answer within the wait. Its job then stays, and `get` finds it.
    """
    jobs = ViewerJobs(logdir)
    job = reuse_or_submit(jobs, lambda: _tensorboard(logdir), Request(partition, minutes, mem))
    with progress(f"waiting for the viewer, job {job}, to answer"):
        viewer, ready = wait_until_ready(jobs, job, time, wait)
    _report(logdir, jobs, viewer, ready, as_json)
    if not ready:
        warn(f"not ready after {wait}s; ask again with: slurm-tpu tensorboard get {shlex.quote(logdir)}")
        sys.exit(1)


@command.command()
@_logdir_argument
@_ignored_partition
@json_option
def get(logdir: str, as_json: bool) -> None:
    """Say whether the viewer is none, starting or ready."""
    jobs = ViewerJobs(logdir)
    viewer = find(jobs)
    _report(logdir, jobs, viewer, viewer is not None and answers(viewer), as_json)


@command.command()
@_logdir_argument
@_ignored_partition
def down(logdir: str) -> None:
    """Stop the viewer, if there is one."""
    jobs = ViewerJobs(logdir)
    if viewer := find(jobs):
        jobs.cancel()
    say(f"stopped job {viewer.job}" if viewer else f"no viewer is running for {logdir}")


def _tensorboard(logdir: str) -> list[str]:
    program = shutil.which("tensorboard")
    if not program:
        raise Error("tensorboard is not on PATH; activate an environment that has it, or pip install it")
    if not _URL.match(logdir) and not Path(logdir).is_dir():
        if Path(logdir).exists():
            raise UsageError(f"{logdir} is a file; give the directory that holds the event files")
        warn(f"{logdir} does not exist yet; the viewer stays empty until it does")
    return [str(Path(program).absolute()), "--logdir", logdir]


def _report(logdir: str, jobs: ViewerJobs, viewer: Viewer | None, ready: bool, as_json: bool) -> None:
    state = "ready" if ready else "starting" if viewer else "none"
    url = tunnel = None
    if viewer and ready:
        url = f"http://{viewer.endpoint}/"
        login = f"{getpass.getuser()}@{socket.gethostname()}"
        tunnel = shlex.join(["ssh", "-N", "-L", f"{viewer.port}:{viewer.endpoint}", login])
    if as_json:
        job, log = (viewer.job, str(jobs.log(viewer.job))) if viewer else (None, None)
        print_json({"state": state, "logdir": logdir, "job": job, "url": url, "tunnel": tunnel, "log": log})
    elif viewer is None:
        say(state)
    elif ready:
        say(f"{state}: job {viewer.job} serves {url}")
        say(f"From your own computer, run this and open http://localhost:{viewer.port}/")
        say(f"  {tunnel}")
    else:
        say(f"{state}: job {viewer.job} {_delay(viewer, jobs.log(viewer.job))}")


def _delay(viewer: Viewer, log: Path) -> str:
    if viewer.state == "PENDING":
        return "is still queued" + (f" ({viewer.reason})" if viewer.reason else "")
    if viewer.port:
        return f"is running, but {viewer.endpoint} does not answer yet; its log is {log}"
    return f"is {viewer.state.lower()}"
