"""What workers inherit from the site's files, and whether the config supplies it."""

from collections.abc import Iterator
from pathlib import PurePath

from slurm_tpu.admin.doctor.check import Check, Verdict
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import Site, Version
from slurm_tpu.slurm.inherited import read_needs
from slurm_tpu.worker.bundle import Manifest
from slurm_tpu.worker.settings import Need

NAME = "worker needs"
_IN_EVERY_IMAGE = (
    "/bin/true",
    "/usr/bin/true",
    "/sbin/reboot",
    "/usr/sbin/reboot",
    "/dev/null",
    "/tmp",
    "/var/tmp",
)


def check_inherited(config: Config, site: Site, version: Version, bundle: Manifest | None) -> Iterator[Check]:
    """A check for each path and plugin, or several where the pools differ."""
    needs = read_needs(site, version, configless=not config.worker.slurm_conf)
    for need in needs:
        pools_by_outcome: dict[tuple[Verdict, str], list[str]] = {}
        for name, pool in config.pools.items():
            pools_by_outcome.setdefault(_outcome(need, config, pool, bundle), []).append(name)
        for (status, words), pools in pools_by_outcome.items():
            where = f" in {', '.join(pools)}" if len(pools_by_outcome) > 1 else ""
            yield Check(NAME, status, f"{need}{where}: {words}", "" if status == "ok" else need.fix)
    for key in ("Prolog", "Epilog") if config.worker.skip_node_scripts else ():
        if (script := site.get(key)) and not script.startswith("/"):
            detail = f"{script} ({key}): slurmctld sends it to every node, so workers cannot skip it"
            guard = "begin it with: [ -e /run/slurm-tpu/node.json ] && exit 0"
            yield Check(NAME, "warn", detail, guard)


def _outcome(need: Need, config: Config, pool: PoolConfig, bundle: Manifest | None) -> tuple[Verdict, str]:
    if source := _source(need, config, pool, bundle):
        return "ok", source
    if need.kind == "plugin":
        lack, uncertain = "the bundle lacks it", False
    elif need.kind == "device":
        lack, uncertain = "its line is for every node, and TPU hosts have no such device", False
    else:
        lack = "no mount supplies it"
        own_image = pool.api == "compute" and pool.runtime != pool.shape.default_runtime("compute")
        uncertain = bool(config.worker.script or pool.script or config.worker.packages or own_image)
    if not need.required:
        return "warn", f"{lack}; workers boot without it"
    if uncertain:
        return "warn", f"{lack}, so each boot fails unless the image, a package or the script does"
    return "fail", f"{lack}, so each boot would fail"


def _source(need: Need, config: Config, pool: PoolConfig, bundle: Manifest | None) -> str:
    path = PurePath(need.path)
    if need.kind == "script" and config.worker.skip_node_scripts:
        return "skipped on workers"
    if bundle and need.kind != "library":
        in_plugin_dir = not path.is_absolute() or str(path.parent) in bundle.plugin_dirs
        if need.path in bundle.plugin_dirs or (in_plugin_dir and path.name in bundle.plugins):
            return "in the bundle"
    elif need.kind == "plugin" or (need.kind == "spank" and not path.is_absolute()):
        return "must come with the workers' Slurm, which each boot checks"
    mounts = [it for it in config.worker.mounts_with(pool.mounts) if path.is_relative_to(it.target)]
    if mounts:
        return f"on the mount {mounts[-1].target}"
    if config.worker.slurm_prefix and path.is_relative_to(config.worker.slurm_prefix):
        return "in worker.slurm_prefix"
    return "in every image" if need.path in _IN_EVERY_IMAGE else ""
