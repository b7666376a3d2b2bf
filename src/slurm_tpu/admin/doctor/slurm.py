"""Whether Slurm's files have all that the config needs, and slurmctld has loaded them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from slurm_tpu.admin.doctor.check import Check, Verdict, failures
from slurm_tpu.admin.partitions import partitions_taking_our_nodes
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.hostlist import expand, fold
from slurm_tpu.core.site import EPILOG_NAME, INCLUDE_NAME, PROLOG_NAME, Line, Site, Version
from slurm_tpu.core.text import count
from slurm_tpu.render import epilog
from slurm_tpu.render.files import render
from slurm_tpu.render.include import cluster_settings
from slurm_tpu.render.scheduling import Scheduling, choose
from slurm_tpu.slurm import live_config
from slurm_tpu.slurm.conf_dir import ConfDir
from slurm_tpu.slurm.controller import Controller

APPLY = "run `slurm-tpu apply`"
TAKE = f"{APPLY}; if that finds nothing to change, restart slurmctld"

_WITHOUT: Mapping[str, tuple[Verdict, str]] = {
    "ResumeProgram": ("fail", "no slice is created"),
    "SuspendProgram": ("fail", "idle slices go on billing"),
    "ResumeFailProgram": ("fail", "nodes that fail to boot stay down"),
    "ResumeRate": ("warn", "a slice may be split across calls"),
    "SuspendRate": ("warn", "a slice may be split across calls"),
    "SlurmctldParameters": ("fail", "workers cannot join, or keep a stale address"),
    "LaunchParameters": ("warn", "jobs may not know their user's name"),
    "PropagateResourceLimits": ("warn", "libtpu may be unable to pin memory"),
    "PropagateResourceLimitsExcept": ("warn", "libtpu may be unable to pin memory"),
    "SuspendExcNodes": ("warn", "static slices are deleted when idle"),
    "PrivateData": ("fail", "powered-down nodes are hidden"),
    "PrologSlurmctld": ("warn", "jobs start up to 30s later"),
    "EpilogSlurmctld": ("warn", "Slurm may leave a requeue unfinished"),
    "TopologyPlugin": ("fail", "a job may get parts of several slices"),
    "TopologyParam": ("warn", "a node that the site adds runs no job"),
    "Licenses": ("fail", "jobs under a quota are refused, or queue for the wrong number of chips"),
    "AccountingStorageTRES": ("warn", "Slurm's accounting counts no chips"),
    "JobSubmitPlugins": ("fail", "a job may be refused or get parts of several slices"),
}
_PARTITION_KEYS = ("MinNodes", "MaxNodes", "SuspendTime", "ResumeTimeout", "SuspendTimeout")


@dataclass(frozen=True)
class Installation:
    config: Config
    conf: ConfDir
    site: Site
    include: Site
    """Our own file, as it is on disk."""
    version: Version
    program_dir: Path

    @property
    def scheduling(self) -> Scheduling:
        return choose(self.config, self.site, self.version)


def check_before_applying(it: Installation) -> Iterator[Check]:
    """All that `apply` would add is missing, which is said once."""
    detail = f"slurm-tpu is not applied yet: {it.conf.slurm_conf} does not include {INCLUDE_NAME}"
    yield Check("files", "fail", detail, f"see `slurm-tpu plan`, then {APPLY}")
    try:
        render(it.config, it.site, it.version, it.program_dir)
    except UsageError as conflicts:
        yield from failures("slurm.conf", conflicts.problems, "correct slurm.conf")


def check_files(it: Installation) -> Iterator[Check]:
    if it.conf.unfinished:
        yield Check("files", "warn", "an `apply` is under way, or was interrupted", APPLY)
    # `check_partitions` reports those that take in our nodes.
    site = replace(it.site, partitions=tuple({**line, "nodes": ""} for line in it.site.partitions))
    try:
        rendered = render(it.config, site, it.version, it.program_dir)
    except UsageError as conflicts:
        yield from failures("slurm.conf", conflicts.problems, "correct slurm.conf")
        return
    for name, text in rendered.items():
        path, found = it.conf.path / name, it.conf.read(name)
        if (found or "") == text:
            yield Check("files", "ok", f"{path} is up to date")
        elif found is None:
            yield Check("files", "fail", f"{path} is missing", APPLY)
        else:
            fix = f"`slurm-tpu plan` shows how; then {APPLY}"
            yield Check("files", "warn", f"{path} differs from what `render` would write", fix)


def settings_on_disk(it: Installation) -> Line:
    """What slurmctld would run with, for when it cannot be asked."""
    late = {key: it.site.settings[key] for key in it.site.set_after_include}
    return {**it.site.settings, **it.include.settings, **late}


def check_settings(it: Installation, in_force: Line) -> Iterator[Check]:
    """A value is missing if `render` would add it to the settings that are in force."""
    # slurmctld does not start with more nodes than MaxNodeCount, so there is nothing to check in that.
    actual = replace(it.site, settings={**in_force, "maxnodecount": ""})
    unset = Site(files=it.site.files, slurm_conf=it.site.slurm_conf)
    needed = cluster_settings(it.config, unset, it.version, it.program_dir, it.scheduling)
    additions = cluster_settings(it.config, actual, it.version, it.program_dir, it.scheduling)
    for key in needed | additions:
        has = actual.get(key)
        lacks = _items(key, additions.get(key, has)) - _items(key, has)
        if lacks:
            status, harm = _WITHOUT.get(key, ("fail", "jobs may not start"))
            what = fold(sorted(lacks)) if key == "SuspendExcNodes" else ",".join(sorted(lacks))
            yield Check(key, status, f"is {has or 'not set'} but needs {what}, or else {harm}", TAKE)
        elif has:
            yield Check(key, "ok", has)
    if "cloud_dns" in actual.get("SlurmctldParameters").lower():
        yield Check("SlurmctldParameters", "fail", "has cloud_dns, so srun cannot find the TPU hosts", TAKE)
    if excepted := sorted(it.config.pools.keys() & actual.values("SuspendExcParts")):
        detail = f"has {', '.join(excepted)}, whose idle slices are therefore never deleted"
        yield Check("SuspendExcParts", "fail", detail, "take them out, and use the pool's static_slices")


def _items(key: str, value: str) -> set[str]:
    if key == "SuspendExcNodes":
        with suppress(Error):  # The site's may have counts, as in `cpu[0-9]:4`.
            return set(expand(value))
    return set(filter(None, value.split(",")))


def check_partitions(it: Installation, slurm: Controller | None) -> Iterator[Check]:
    fleet, members = it.config.fleet(), slurm.partitions() if slurm else None
    if problems := partitions_taking_our_nodes(fleet, it.site, members):
        yield from failures("partitions", problems, "")
    else:
        yield Check("partitions", "ok", "none of the site's takes in a TPU node")
    if slurm is None:
        return
    written = {line["partitionname"]: line for line in it.include.partitions}
    shown = {line["partitionname"]: line for line in live_config.partitions(slurm.programs)}
    for name, pool in fleet.pools.items():
        hosts = {host for slice_id in pool.slice_ids() for host in slice_id.host_names(pool.shape.hosts)}
        if name not in shown:
            yield Check("partitions", "fail", f"slurmctld has no partition {name}", TAKE)
        elif (nodes := nodes_in(shown[name])) != hosts:
            detail = f"{name} has {count(len(nodes), 'node')}, not the config's {len(hosts)}"
            yield Check("partitions", "fail", f"{detail}; {min(nodes ^ hosts)} differs", TAKE)
        elif (state := shown[name].get("state", "UP")) != "UP":
            # A state that the config asks for is no fault.
            status: Verdict = "warn" if state == written.get(name, {}).get("state", "").upper() else "fail"
            fix = f"run `scontrol update partition={name} state=up`"
            yield Check("partitions", status, f"{name} is {state}, so it runs no new job", fix)
        elif changed := _changed(written.get(name, {}), shown[name]):
            yield Check("partitions", "warn", f"{name} has {changed}", "run `scontrol reconfigure`")
        else:
            yield Check("partitions", "ok", f"{name} has its {count(len(hosts), 'node')}")


def check_nodes(it: Installation, slurm: Controller) -> Iterator[Check]:
    fleet = it.config.fleet()
    ours = [host for name, host in slurm.hosts().items() if name in fleet.slices_by_host]
    for name, pool in fleet.pools.items():
        drained = [h.name for h in ours if h.drained_by_admin and fleet.slices_by_host[h.name].pool == name]
        if len({fleet.slices_by_host[host] for host in drained}) == pool.slices:
            detail = f"every slice of {name} has a drained host, so no job can run there"
            yield Check(
                "nodes", "fail", detail, f"run `scontrol update nodename={fold(drained)} state=resume`"
            )
    if flagged := [host.name for host in ours if host.wrongly_not_responding]:
        detail = f"Slurm has {fold(flagged)} as not responding, and after a reconfigure may give them no job"
        yield Check("nodes", "warn", detail, "run `slurm-tpu sync`")


def check_scripts(it: Installation) -> Iterator[Check]:
    for key, name in (("PrologSlurmctld", PROLOG_NAME), ("EpilogSlurmctld", EPILOG_NAME)):
        path = it.conf.path.absolute() / name
        if path.exists() and not os.access(path, os.X_OK):
            yield Check(key, "fail", f"{path} cannot be run", f"chmod 755 {path}")
    ours, theirs = it.conf.path.absolute() / EPILOG_NAME, it.site.get("EpilogSlurmctld")
    if theirs and epilog.is_needed(it.config, it.version):
        with suppress(OSError):
            if EPILOG_NAME.encode() not in Path(theirs).read_bytes():
                detail = f"{theirs} does not call ours, so Slurm may leave a requeue unfinished"
                yield Check("EpilogSlurmctld", "warn", detail, f"have it run {ours} last")


def _changed(written: Line, shown: Line) -> str:
    pairs = ((key, written.get(key.lower()), shown.get(key.lower())) for key in _PARTITION_KEYS)
    return "; ".join(f"{key}={has}, not {ours}" for key, ours, has in pairs if ours and has and has != ours)


def nodes_in(line: Line) -> frozenset[str]:
    return frozenset(expand(line.get("nodes", "").replace("(null)", "")))
