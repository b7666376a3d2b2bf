"""`slurm-tpu emulator`: Google's APIs on loopback."""

import signal
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

import click

from slurm_tpu.cli.options import FilePath
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from slurm_tpu.emulator.cloud.control import typed_settings
from slurm_tpu.emulator.cluster.machines import ADDRESS_REST, SlurmdMachines


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free port.")
@click.option(
    "--slurm-conf",
    type=FilePath(exists=True, dir_okay=False, resolve_path=True),
    help="Run each worker as a real slurmd of this cluster.",
)
@click.option("--latency", type=float, metavar="SECONDS", help="Added to each request.")
@click.option("--create-seconds", type=float, metavar="SECONDS", help="How long a create takes.")
@click.option("--delete-seconds", type=float, metavar="SECONDS", help="How long a delete takes.")
@click.option("--creates-per-minute", type=int, help="Throttle creates beyond this.")
@click.option("--chip-quota", type=int, help="Chips allowed in each zone, by each API.")
@click.option("--stockout", "stockouts", multiple=True, metavar="ZONE", help="A zone with no capacity.")
@click.option("--unreachable", multiple=True, metavar="ZONE", help="A zone that does not answer.")
@click.option("--refuse-batches", is_flag=True, help="Answer 404 at the batch endpoints.")
@click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Any other setting.")
def command(
    port: int,
    slurm_conf: Path | None,
    chip_quota: int | None,
    stockouts: tuple[str, ...],
    unreachable: tuple[str, ...],
    refuse_batches: bool,
    assignments: tuple[str, ...],
    **named: Any,
) -> None:
    """Serve an emulated Google Cloud on loopback.

    Prints the URL to give as cloud.endpoint, then runs until interrupted. docs/emulator.md lists the
    settings, and the controls under URL/emulator/.
    """
    flags = named | {
        "tpu_chip_quota": chip_quota,
        "compute_chip_quota": chip_quota,
        "unreachable_zones": unreachable,
        "batch_refusal": 404 if refuse_batches else None,
    }
    values = {name: value for name, value in flags.items() if value is not None}
    values.update(map(_assignment, assignments))
    machines = SlurmdMachines(slurm_conf) if slurm_conf else None
    try:
        rest = {"address_rest_seconds": ADDRESS_REST} if machines else {}
        cloud = Cloud(Settings(**{**rest, **typed_settings(values)}), machines=machines)
    except ValueError as error:
        raise UsageError(str(error)) from None
    for zone in stockouts:
        cloud.stockout(zone)

    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as stack:
        if machines:
            stack.enter_context(machines)
        click.echo(stack.enter_context(_listen(cloud, port)).url)
        stop.wait()


def _assignment(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--set takes NAME=VALUE, not {text}")
    name = name.replace("-", "_")
    if isinstance(getattr(Settings, name, None), tuple):
        return name, value.replace(",", " ").split()
    return name, None if value.lower() == "none" else value


def _listen(cloud: Cloud, port: int) -> Server:
    try:
        return Server(cloud, port)
    except OSError as error:
        raise Error(f"cannot listen on port {port}: {error.strerror}; choose another --port") from None
