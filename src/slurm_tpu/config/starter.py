"""The commented config that `slurm-tpu init` writes."""

import textwrap
from collections.abc import Mapping
from datetime import datetime, timezone
from importlib import resources
from string import Template
from typing import Any

import yaml

_NO_RESTART = (
    "  # restart_command: [systemctl, restart, slurmctld]    # `apply` needs it before Slurm 23.11\n"
)
_NO_HOSTS = (
    "  # hosts: {ctl: 10.0.0.2}        # EDIT: the controller's address, unless the cloud's DNS knows it\n"
)


def starter(seen: Mapping[str, Any], *, grant: bool = False) -> str:
    """`seen` has the settings that are known already, in the shape of a config."""
    slurm, worker = seen.get("slurm", {}), seen.get("worker", {})
    # A grant whose date is left unedited ends tonight, so its chips are never taken for free once billed.
    today = datetime.now(timezone.utc).date()
    return _template("starter").substitute(
        pools=_template("grant" if grant else "pools").substitute(today=today).rstrip(),
        cluster=_lines({"cluster": seen.get("cluster", "lab")}).strip().ljust(31),
        slurm=_lines(slurm) + ("" if "restart_command" in slurm else _NO_RESTART),
        hosts=_lines(worker) or _NO_HOSTS,
    )


def _template(name: str) -> Template:
    return Template((resources.files("slurm_tpu.config") / f"templates/{name}.yaml").read_text())


def _lines(settings: Mapping[str, object]) -> str:
    return textwrap.indent(yaml.safe_dump(settings, sort_keys=False, width=1000), "  ") if settings else ""
