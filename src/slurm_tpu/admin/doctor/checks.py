"""The order of `doctor`'s checks, each run with as much as could be read."""

import os
import pwd
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from slurm_tpu.admin.doctor import slurm as slurm_checks
from slurm_tpu.admin.doctor.check import Check, failures
from slurm_tpu.admin.doctor.cloud import check_cloud
from slurm_tpu.admin.doctor.host import check_directories, check_hooks, check_sync
from slurm_tpu.admin.doctor.key import check_key
from slurm_tpu.admin.doctor.scheduling import check_filter, check_plugins, check_topology
from slurm_tpu.admin.doctor.worker import check_stored_bundle, check_workers
from slurm_tpu.config.load import load
from slurm_tpu.config.location import active_path, slurm_conf_path, source_path
from slurm_tpu.config.partial import load_partially
from slurm_tpu.config.rules import warnings
from slurm_tpu.config.schema import Config, SlurmConfig
from slurm_tpu.core.errors import Error, Problem
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.site import OLDEST_SLURM, Line, Site, written_version
from slurm_tpu.core.text import count
from slurm_tpu.gcp.retry import Retry
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.slurm import live_config
from slurm_tpu.slurm.conf import our_include, read_site, read_site_with_files
from slurm_tpu.slurm.conf_dir import ConfDir
from slurm_tpu.slurm.daemon import Slurmctld
from slurm_tpu.slurm.plugins import with_plugins
from slurm_tpu.slurm.version import installed_version, parse_version, supported

CONFIG = "config"
SHORT_RETRY = Retry(within=2)
_LOGIN_VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG")


@dataclass(frozen=True)
class Process:
    """What the checks need from the command line layer."""

    program_dir: Path
    as_slurm_user: Callable[[Site], AbstractContextManager[None]]
    connect: Callable[[Config, Retry], Cluster]


def run_checks(option: Path | None, process: Process) -> Iterator[Check]:
    path, conf = active_path(option, os.environ), ConfDir(slurm_conf_path(os.environ))
    config = site = None
    try:
        config = load(path)
    except Error as error:
        yield from failures(CONFIG, error.problems, f"correct {path}")
    else:
        yield from _config(config, path, source_path(option, os.environ))
    try:
        site = read_site_with_files(conf.slurm_conf)
    except Error as error:
        yield Check("slurm.conf", "fail", str(error), "run this on the controller, or set SLURM_CONF")
    programs = config.slurm if config else load_partially(path).slurm
    if site:
        yield from _guarded("slurm", _slurm(config, programs, conf, site, process))
    if site and config:
        yield from _guarded("key", check_key(config, site, partial(process.as_slurm_user, site)))

    # `apply` makes the directories and the hooks' copy of the config, and sync needs those.
    applied = site is None or site.includes_us
    with ExitStack() as stack:
        if site:
            yield from _guarded("SlurmUser", _become_slurm_user(stack, site, process))
            yield from _guarded("hooks", _hooks(conf, programs, process, applied=applied))
        if config:
            # For any other user the suggested fix, a chown to that user, would lock the hooks out.
            if applied and (not site or _is_slurm_user(site)):
                yield from _guarded("state_dir", check_directories(config, _user()))
            yield from _forget_our_environment(config)
            cluster = process.connect(config, SHORT_RETRY)
            if applied:
                yield from _guarded("sync", check_sync(cluster))
            yield from _guarded("api", check_cloud(cluster))
            yield from _guarded("bundle", check_stored_bundle(cluster))


def _guarded(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    """An import can fail too: SlurmUser may be unable to read what root installed."""
    try:
        yield from checks
    except (Error, OSError, ImportError) as error:
        problems = error.problems if isinstance(error, Error) else [Problem(str(error))]
        yield from failures(name, problems, "put that right, and run this again")


def _config(config: Config, path: Path, source: Path) -> Iterator[Check]:
    yield Check(CONFIG, "ok", f"{path} is valid: {count(len(config.pools), 'pool')}")
    yield from (Check(CONFIG, "warn", it, f"check {source}") for it in warnings(config))
    with suppress(OSError):
        if source.read_bytes() != path.read_bytes():
            detail = f"{source} differs from the applied copy, which is what is checked here"
            yield Check(CONFIG, "warn", detail, "see `slurm-tpu plan`, then run `slurm-tpu apply`")


def _slurm(
    config: Config | None, programs: SlurmConfig, conf: ConfDir, site: Site, process: Process
) -> Iterator[Check]:
    slurmctld = Slurmctld(programs.bin_dir, (), os.environ)
    live: Line = {}
    try:
        live = live_config.settings(slurmctld.programs) if slurmctld.answers() else {}
    except Error as error:
        yield from failures("slurmctld", error.problems, "see slurmctld's log")
    else:
        if live:
            yield Check("slurmctld", "ok", f"answers, and is Slurm {live['slurm_version']}")
        else:
            fix = "start slurmctld, and see its log if it stops again"
            yield Check("slurmctld", "fail", "does not answer, so only its files are checked", fix)
    if config is None:
        return

    version = parse_version(live.get("slurm_version", "")) or installed_version(programs.bin_dir)
    include, hooks = our_include(conf.slurm_conf), _program_dir(conf) or process.program_dir
    site = with_plugins(site, programs.bin_dir)
    it = slurm_checks.Installation(config, conf, site, include, supported(version or OLDEST_SLURM), hooks)
    if site.includes_us:
        yield from _applied(it, slurmctld, live)
    else:
        yield from _guarded("files", slurm_checks.check_before_applying(it))
    yield from check_plugins(it)
    if version:
        yield from check_workers(config, site, live.get("slurm_version") or written_version(version))


def _applied(it: slurm_checks.Installation, slurmctld: Slurmctld, live: Line) -> Iterator[Check]:
    yield from _guarded("files", slurm_checks.check_files(it))
    yield from slurm_checks.check_settings(it, live or slurm_checks.settings_on_disk(it))
    yield from _guarded("partitions", slurm_checks.check_partitions(it, slurmctld if live else None))
    yield from slurm_checks.check_scripts(it)
    yield from check_filter(it)
    if live:
        yield from _guarded("nodes", slurm_checks.check_nodes(it, slurmctld))
        yield from _guarded("topology", check_topology(it, slurmctld))


def _program_dir(conf: ConfDir) -> Path | None:
    """Where Slurm is told the hooks are, which need not be beside this program."""
    for site in (our_include(conf.slurm_conf), read_site(conf.slurm_conf)):
        if (program := Path(site.get("ResumeProgram"))).name == Hook.RESUME.program:
            return program.parent
    return None


def _hooks(conf: ConfDir, programs: SlurmConfig, process: Process, *, applied: bool) -> Iterator[Check]:
    """A generator, so that `_guarded` also catches an error in finding the directory."""
    yield from check_hooks(
        _program_dir(conf) or process.program_dir, conf.slurm_conf, programs, applied=applied
    )


def _become_slurm_user(stack: ExitStack, site: Site, process: Process) -> Iterator[Check]:
    stack.enter_context(process.as_slurm_user(site))
    if _is_slurm_user(site):
        yield Check("SlurmUser", "ok", f"what follows is checked as {_user()}")
    else:
        detail = f"what follows is checked as {_user()}, and the directories are not"
        fix = "run this as root" + ("" if site.slurm_user == "root" else f" or {site.slurm_user}")
        yield Check("SlurmUser", "warn", f"the hooks run as {site.slurm_user}, but {detail}", fix)


def _is_slurm_user(site: Site) -> bool:
    return site.slurm_user in (_user(), str(os.geteuid()))


def _user() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.geteuid()).pw_name
    return str(os.geteuid())


def _forget_our_environment(config: Config) -> Iterator[Check]:
    """Credentials that only the admin's shell has would pass here, and fail in a hook."""
    for name in _LOGIN_VARIABLES:
        if os.environ.pop(name, None) and config.cloud.credentials == "default":
            detail = f"${name} is ignored here, since slurmctld does not pass it to the hooks"
            yield Check("credentials", "warn", detail, "name the key file in cloud.credentials")
    if not config.cloud.endpoint and (os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")):
        detail = "this shell reaches Google through $HTTPS_PROXY, which slurmctld does not pass to the hooks"
        yield Check("api", "warn", detail, "run this again without it")
