"""What a worker inherits: each path and plugin in the site's files that slurmd or a job will look for."""

import re
from collections.abc import Iterator
from pathlib import Path

from slurm_tpu.core.site import INCLUDE_NAME, Site, Version
from slurm_tpu.slurm.files import decoded
from slurm_tpu.worker.conf_syntax import files_at, included_by, lines_in, pairs_in
from slurm_tpu.worker.settings import Need

_SCRIPTS = {
    # With whether a job fails, or its node is drained, when the script is missing.
    "Prolog": True,
    "Epilog": True,
    "TaskProlog": True,
    "TaskEpilog": False,
    "SrunProlog": False,
    "SrunEpilog": False,
    "HealthCheckProgram": False,
    "UnkillableStepProgram": False,
}
_PLUGINS = {
    "AuthType": "auth",
    "ProctrackType": "proctrack",
    "TaskPlugin": "task",
    "MpiDefault": "mpi",
    "SwitchType": "switch",
    "JobAcctGatherType": "jobacct_gather",
    "AcctGatherEnergyType": "acct_gather_energy",
    "AcctGatherFilesystemType": "acct_gather_filesystem",
    "AcctGatherInterconnectType": "acct_gather_interconnect",
    "AcctGatherProfileType": "acct_gather_profile",
    "JobContainerType": "job_container",
    "NamespaceType": "namespace",
    "CliFilterPlugins": "cli_filter",
    "NodeFeaturesPlugins": "node_features",
    "PrepPlugins": "prep",
}
_CONTAINERS_BECAME_NAMESPACES: Version = (25, 11)
_YES = ("1", "yes", "true")


def read_needs(site: Site, version: Version, *, configless: bool) -> tuple[Need, ...]:
    """A file that cannot be read here adds nothing: slurmd then judges for itself."""
    if not site.settings:
        return ()
    conf = Path(site.slurm_conf)
    needs = (
        *_of_slurm_conf(conf, site, configless),
        *_plugins(site, version),
        *_spank_plugins(conf.parent / site.get("PlugStackConfig", "plugstack.conf"), site, configless),
        *_devices(conf.with_name("gres.conf"), site),
        *_container_files(conf, site),
    )
    return tuple(dict.fromkeys(needs))


def _of_slurm_conf(conf: Path, site: Site, configless: bool) -> Iterator[Need]:
    """From the lines, not the settings: Prolog and Epilog may each be given several times."""
    lines = [line for line, _ in _lines(conf, site)]
    settings = [pairs for pairs in map(pairs_in, lines) if pairs]
    for key, required in _SCRIPTS.items():
        paths = [pairs[key.lower()] for pairs in settings if key.lower() in pairs]
        for path in paths if key in ("Prolog", "Epilog") else paths[-1:]:
            # slurmctld itself sends a configless node the scripts that are named without a path.
            if path.startswith("/"):
                yield Need(key, path, "script", required)
    for folder in filter(None, site.get("PluginDir").split(":")):
        yield Need("PluginDir", folder, "plugin folder")
    if site.get("RebootProgram").startswith("/"):
        yield Need("RebootProgram", site.get("RebootProgram").split()[0], "file", required=False)
    if site.get("UsePAM").lower() in _YES:
        yield Need("UsePAM", "/etc/pam.d/slurm", "file", required=False)
    for line in lines if configless else ():
        if (
            (include := included_by(line, site.cluster_name))
            and include.startswith("/")
            and "*" not in include
        ):
            yield Need("Include", include, "include")


def _plugins(site: Site, version: Version) -> Iterator[Need]:
    for key, kind in _PLUGINS.items():
        if kind == "job_container" and version >= _CONTAINERS_BECAME_NAMESPACES:
            kind = "namespace"
        for name in (value.rpartition("/")[2].lower() for value in site.values(key)):
            if name != "none":
                # A job can choose another MPI plugin, and pmix's loads its library by itself.
                yield Need(key, f"{kind}_{name}.so", "plugin", required=kind != "mpi")
                if name.startswith("pmix"):
                    yield Need(key, "libpmix.so.2", "library", required=False)


def _spank_plugins(plugstack: Path, site: Site, configless: bool) -> Iterator[Need]:
    """A configless worker is not sent what is included by its full path, and does without it."""
    for line, by_full_path in _lines(plugstack, site):
        control, path, *_ = (*line.split(), "")
        if control.lower() in ("required", "optional") and path:
            required = control.lower() == "required" and not (configless and by_full_path)
            yield Need("SPANK plugin", path, "spank", required)


def _devices(gres_conf: Path, site: Site) -> Iterator[Need]:
    """A line without NodeName describes every node, and slurmd exits if a device of it is missing."""
    kinds = {kind.lower() for kind in site.values("GresTypes")}
    for pairs in (pairs_in(line) for line, _ in _lines(gres_conf, site)):
        files = pairs.get("file") or pairs.get("files") or pairs.get("multiplefiles")
        if files and "nodename" not in pairs and pairs.get("name", "").lower() in kinds:
            first = re.sub(r"\[(\d+)[^]]*]", r"\1", files).split(",")[0]
            yield Need(f"File of the GRES {pairs['name']}", first, "device")


def _container_files(conf: Path, site: Site) -> Iterator[Need]:
    if "tmpfs" not in site.get("JobContainerType") + site.get("NamespaceType"):
        return
    lines = (pairs_in(line) for line, _ in _lines(conf.with_name("job_container.conf"), site))
    settings = {key: value for pairs in lines if "nodename" not in pairs for key, value in pairs.items()}
    is_made = settings.get("autobasepath", "").lower() in _YES
    if (base := settings.get("basepath", "")).startswith("/") and "%" not in base and not is_made:
        yield Need("BasePath", base, "file")
    for key in ("InitScript", "CloneNSScript", "CloneNSEpilog"):
        if script := settings.get(key.lower()):
            yield Need(key, script, "script")


def _lines(
    file: Path, site: Site, by_full_path: bool = False, parents: tuple[Path, ...] = ()
) -> Iterator[tuple[str, bool]]:
    """Each line of a file and of those that it includes, with whether a full path led to it."""
    try:
        text = "" if file.resolve() in parents else decoded(file.read_bytes())
    except OSError:
        return
    for line in lines_in(text):
        yield line, by_full_path
        if include := included_by(line, site.cluster_name):
            for each in files_at(file.parent / include):
                if each.name != INCLUDE_NAME:
                    full = by_full_path or include.startswith("/")
                    yield from _lines(each, site, full, (*parents, file.resolve()))
