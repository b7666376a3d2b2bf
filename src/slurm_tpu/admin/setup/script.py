"""The whole script, and what it leaves to do."""

import ipaddress
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources

from slurm_tpu.admin.setup import accounts
from slurm_tpu.admin.setup.network import EPHEMERAL_PORTS, PRIVATE_RANGES, network_steps, ports_of_cluster
from slurm_tpu.admin.setup.project import project_steps
from slurm_tpu.admin.setup.shell import command, comment, function, quoted
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.site import Site

PARTS = ("project", "network")


@dataclass(frozen=True)
class Script:
    text: str
    warnings: list[str]


def script(
    config: Config,
    site: Site,
    *,
    account: str | None = None,
    ranges: Sequence[str] = (),
    parts: Sequence[str] = PARTS,
) -> Script:
    """`account` is the controller's, and `ranges` hold the addresses of the cluster's own hosts."""
    if config.project.isdecimal():
        raise UsageError("project: accounts are named after the project's id, so write that, not its number")
    if not config.pools:
        raise UsageError("pools: there is nothing to prepare the project for; add a pool")
    known = account or accounts.account_in_credentials(config)
    controller = known or accounts.new_controller_account(config)
    steps = {
        "project": project_steps(config, controller),
        "network": network_steps(config, site, controller, ranges or _default_ranges(config, site)),
    }
    main = [
        """number=$(gcloud projects describe "$project" --format='value(projectNumber)')""",
        *(f"prepare_{part}" for part in parts),
        *(command("echo", line) for line in _left_to_do(config, site, None if known else controller)),
    ]
    heading = (
        f"Prepares the project {config.project} for the cluster {config.cluster}. It deletes nothing, and is "
        "safe to run again, as after a change to the config. Run it as an owner of the project."
    )
    sections = [
        f"#!/bin/sh{comment(heading)}\nset -eu\nproject={quoted(config.project)}\n",
        (resources.files(__package__) / "templates/functions.sh").read_text(),
        *(function(f"prepare_{part}", list(steps[part])) for part in parts),
        function("main", main),
        "# In a pipe, nothing runs before the whole script has arrived, and no command can read it.\n"
        "main </dev/null\n",
    ]
    return Script("\n".join(sections), list(_warnings(config, site, controller)))


def _default_ranges(config: Config, site: Site) -> list[str]:
    """slurm.conf does not name login nodes, so every private address counts, and any other that we know."""
    ranges = [ipaddress.IPv4Network(it) for it in PRIVATE_RANGES]
    for text in (*site.controller_addresses.values(), *config.worker.hosts.values()):
        with suppress(ValueError):
            address = ipaddress.IPv4Address(text)
            if not (address.is_loopback or any(address in it for it in ranges)):
                ranges.append(ipaddress.IPv4Network(address))
    return list(map(str, ranges))


def _left_to_do(config: Config, site: Site, new_account: str | None) -> Iterator[str]:
    yield "Done. What this script cannot do:"
    if new_account:
        yield f"- Let the controller act as {new_account} (see Credentials in docs/install.md)."
    if version := config.worker.key.secret_version(config.project):
        secret = version.rpartition("/versions/")[0]
        yield f"- Store the key, if you have not: gcloud secrets versions add {secret} --data-file=KEY"
    ports = ", ".join(ports_of_cluster(config, site))
    yield f"- In firewalls outside this network, let workers reach the cluster on TCP {ports},"
    yield f"  and the cluster reach workers on {site.slurmd_port}."
    yield "- Ask Google for TPU quota in each zone."


def _warnings(config: Config, site: Site, controller: str) -> Iterator[str]:
    yield from accounts.default_account_warnings(config)
    for name, pool in config.pools.items():
        if accounts.worker_account(pool) == controller:
            yield f"pools.{name}: its account is the controller's, so every job could delete slices"
    if site.settings and not site.get("SrunPortRange"):
        yield f"slurm.conf has no SrunPortRange, so srun needs ports {EPHEMERAL_PORTS} open to workers"
