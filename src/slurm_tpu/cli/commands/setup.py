"""`slurm-tpu setup`."""

import ipaddress
import os
from pathlib import Path

import click

from slurm_tpu.admin.setup.accounts import EMAIL
from slurm_tpu.admin.setup.script import PARTS, script
from slurm_tpu.cli.options import config_option
from slurm_tpu.cli.output import warn
from slurm_tpu.config.load import load
from slurm_tpu.config.location import slurm_conf_path, source_path
from slurm_tpu.core.site import Site
from slurm_tpu.slurm.conf import read_site


def service_account(text: str) -> str:
    if not EMAIL.fullmatch(text):
        raise ValueError(f"{text!r} is not a service account; write NAME@PROJECT.iam.gserviceaccount.com")
    return text


def address_range(text: str) -> str:
    try:
        return str(ipaddress.IPv4Network(text, strict=False))
    except ValueError:
        raise ValueError(
            f"{text!r} is not a range of IPv4 addresses; write one such as 10.0.0.0/16"
        ) from None


@click.command()
@config_option
@click.option(
    "--controller-account",
    "account",
    type=service_account,
    metavar="EMAIL",
    help="The account that the controller acts as. Default: that of cloud.credentials, or a new one.",
)
@click.option(
    "--cluster-range",
    "ranges",
    type=address_range,
    metavar="CIDR",
    multiple=True,
    help="Where the cluster's own hosts are. May be repeated. Default: all private addresses.",
)
@click.option("--only", type=click.Choice(PARTS), help="One part, as when the network has another admin.")
def command(config_path: Path | None, account: str | None, ranges: tuple[str, ...], only: str | None) -> None:
    """Print the gcloud script that prepares the project.

    It covers APIs, service accounts, roles, the bucket, Private Google Access and firewall rules, and is
    safe to run again. This command contacts nothing: read the script, then pipe it to sh as an owner of the
    project.
    """
    config, slurm_conf = load(source_path(config_path, os.environ)), slurm_conf_path(os.environ)
    site = read_site(slurm_conf) if os.path.lexists(slurm_conf) else Site()
    written = script(config, site, account=account, ranges=ranges, parts=[only] if only else PARTS)
    if not site.settings:
        warn(f"warning: there is no {slurm_conf}, so the firewall rules have Slurm's default ports")
    for warning in written.warnings:
        warn(f"warning: {warning}")
    click.echo(written.text, nl=False)
