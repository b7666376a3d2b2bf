"""`slurm-tpu demo`."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import click

from slurm_tpu.cli.output import say
from slurm_tpu.core.errors import UsageError
from slurm_tpu.emulator.demo import POOL, SCENARIOS, Demo
from slurm_tpu.emulator.quota_demo import QuotaDemo

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_WELCOME = f"""\
This shell sees only the private cluster, whose jobs run on this machine. Try:
    srun -p {POOL} printenv SLURMD_NODENAME
    slurm-tpu status
Leaving the shell ends the cluster."""


@click.command()
@click.option("--shell", is_flag=True, help="Open a shell on the cluster, to submit your own jobs.")
@click.option(
    "--scenario",
    type=click.Choice([*SCENARIOS, "quota"]),
    help="See a job outlive a failure, or sizes share a quota.",
)
def command(shell: bool, scenario: str | None) -> None:
    """Run a job on a private Slurm cluster and an emulated cloud.

    It needs Slurm and munge to be installed, but no root and no Google account, and touches no real cluster.
    """
    if shell and scenario:
        raise UsageError("--scenario submits a job of its own; choose it or --shell")
    for ending in _ENDINGS:
        signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    with ExitStack() as stack:
        try:
            if shell:
                _open_shell(Demo(stack, say, idle_time="30s"))
            else:
                (QuotaDemo if scenario == "quota" else Demo)(stack, say).play(scenario)
        finally:
            for ending in _ENDINGS:  # A second Ctrl-C must not cut the cleaning up short.
                signal.signal(ending, signal.SIG_IGN)


def _open_shell(demo: Demo) -> None:
    click.echo(_WELCOME)
    signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C is for what runs in the shell.
    with subprocess.Popen([os.environ.get("SHELL") or "/bin/sh"], env=demo.sandbox.cluster.environ) as shell:
        try:
            shell.wait()
        finally:
            shell.send_signal(signal.SIGHUP)
