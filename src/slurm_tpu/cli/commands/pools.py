"""`slurm-tpu pools`."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from slurm_tpu.admin.pools import Offer, offers
from slurm_tpu.cli.options import json_option
from slurm_tpu.cli.output import print_json, print_table, say, shown_age, warn
from slurm_tpu.core.errors import Error
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.offers import tpu_partitions
from slurm_tpu.slurm.programs import Programs, SlurmError

_HEADINGS = (
    *("pool", "accelerator", "chips", "hosts", "capacity", "zones", "price/chip-h"),
    *("warm", "quota_left", "start", "state", "submit"),
)


@click.command()
@click.option("--config", hidden=True, expose_value=False)
@json_option
def command(as_json: bool) -> None:
    """Show the pools that you can run on, and what they cost.

    It asks only Slurm, so it needs no config and no cloud credentials. WARM counts the slices that are up
    and idle, QUOTA_LEFT the chips that no job holds, and START is how long a new slice has lately taken.
    """
    slurm = Controller(Programs(None, os.environ))
    try:
        found = offers(tpu_partitions(slurm.programs), slurm.hosts(), time.time())
    except SlurmError as error:
        if "denied" not in str(error):
            raise
        fix = "ask an admin to run this for you"
        raise Error(f"this cluster hides its nodes or partitions from you (PrivateData); {fix}") from None
    if as_json:
        print_json({"pools": [asdict(offer) for offer in found]})
    elif found:
        print_table(_HEADINGS, map(_row, found))
        for note in _notes(found):
            say(note)
    if not found:
        warn("Slurm shows you no TPU pool; an admin adds them with `slurm-tpu apply`")
    elif unknown := [offer.name for offer in found if offer.zones is None]:
        fix = "they appear once `slurm-tpu sync` of this release has run on the controller"
        warn(f"the zones, prices and quotas of {', '.join(unknown)} are not published; {fix}")


def _row(offer: Offer) -> Sequence[object]:
    price = offer.price_per_chip_hour
    return (
        *(offer.name, offer.accelerator, offer.chips, offer.hosts, offer.capacity),
        ",".join(offer.zones or ()),
        None if price is None else "free" if price == 0 else f"{price:.6g}",
        f"{offer.warm_slices}/{offer.slices}",
        offer.available_chips,
        shown_age(offer.start_seconds),
        offer.state,
        offer.sbatch,
    )


def _notes(found: Sequence[Offer]) -> Iterator[str]:
    """What has no room in a column. Pools that share a quota share its line."""
    quotas: dict[str, list[str]] = {}
    for offer in found:
        if offer.reason:
            yield f"Pool {offer.name} is {offer.reason}"
        if offer.groups:
            yield f"Pool {offer.name} is only for the groups {', '.join(offer.groups)}."
        for it in offer.quotas or ():
            terms = (", free of charge" * it.free_of_charge) + (f", until {it.expires}" if it.expires else "")
            left = f"{it.available_chips} of {it.chips} chips left in {', '.join(it.zones)}{terms}"
            line = (
                f"Quota {it.name} has {left}" if it.chips or not it.expires else _expired(it.name, it.expires)
            )
            quotas.setdefault(line, []).append(offer.name)
    yield from (f"{line}, for {', '.join(names)}." for line, names in quotas.items())


def _expired(quota: str, last_day: str) -> str:
    return f"Quota {quota} expired after {last_day}"
