"""The configuration that slurmctld runs with, which may lag behind its files."""

import re

from slurm_tpu.core.site import Line
from slurm_tpu.slurm.programs import Programs

_SETTING = re.compile(r"^(\w+)(?:\[\d+\])? *= (.*?)(?: nodes/min)? *$", re.MULTILINE)


def settings(programs: Programs) -> Line:
    """As `Site.settings`, and with `slurm_version`. Several scripts for one key are joined by commas."""
    values: dict[str, list[str]] = {}
    for key, value in _SETTING.findall(programs.run("scontrol", "show", "config")):
        if value not in ("(null)", "none"):
            values.setdefault(key.lower(), []).append(value)
    return {key: ",".join(dict.fromkeys(each)) for key, each in values.items()}


def partitions(programs: Programs) -> list[Line]:
    return _lines(programs.run("scontrol", "--all", "--oneliner", "show", "partitions"), "partitionname")


def leaf_switches(programs: Programs) -> list[Line]:
    switches = _lines(programs.run("scontrol", "show", "topology", check=False), "switchname")
    return [line for line in switches if line.get("level") == "0"]


def blocks(programs: Programs, topology: str) -> list[Line]:
    return _lines(programs.run("scontrol", "show", "topology", topology, check=False), "blockname")


def _lines(text: str, kind: str) -> list[Line]:
    lines = ({key.lower(): it for key, it in re.findall(r"(\w+)=(\S*)", line)} for line in text.splitlines())
    return [line for line in lines if kind in line]
