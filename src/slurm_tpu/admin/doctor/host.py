"""Whether the hooks and `sync` can work on this host. The caller is SlurmUser, if it can be."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from slurm_tpu.admin.doctor.check import Check
from slurm_tpu.config.location import LOG_NAME, active_path
from slurm_tpu.config.schema import Config, SlurmConfig
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.text import span
from slurm_tpu.planner.stuck import advice
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.sync import SYNC
from slurm_tpu.slurm.programs import Programs, SlurmError
from slurm_tpu.state.lock import LOCK_NAME
from slurm_tpu.state.store import DATABASE_NAME

HOOK_TIMEOUT = 60
SLOWEST_RECONCILE = 120


def check_hooks(program_dir: Path, slurm_conf: Path, slurm: SlurmConfig, *, applied: bool) -> Iterator[Check]:
    """slurmctld gives a hook no PATH and no HOME, and none of the admin's variables."""
    environ = {"SLURM_CONF": str(slurm_conf)}
    for hook in Hook:
        yield _starts(program_dir / hook.program, environ)
        if (other := getattr(slurm, hook.other_key)) and not (os.access(other, os.X_OK) and other.is_file()):
            fix = f"make it executable by SlurmUser, or correct slurm.{hook.other_key}"
            yield Check("hooks", "fail", f"the site's own program {other} cannot be run", fix)
    if applied and not os.access(config := active_path(None, environ), os.R_OK):
        fix = "run `slurm-tpu apply`, and let SlurmUser read the copy that it keeps"
        yield Check("hooks", "fail", f"the hooks look for the config at {config}, and cannot read it", fix)
    try:
        Programs(slurm.bin_dir, environ).find("scontrol")
    except SlurmError as error:
        yield Check("hooks", "fail", f"for a hook, {error.problems[0].what}", "set slurm.bin_dir")


def _starts(program: Path, environ: dict[str, str]) -> Check:
    try:
        done = subprocess.run(
            (program, "--help"),
            env=environ,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=HOOK_TIMEOUT,
        )
    except OSError as error:
        why = error.strerror
    except subprocess.TimeoutExpired:
        why = f"it did not end in {span(HOOK_TIMEOUT)}"
    else:
        if done.returncode == 0:
            return Check("hooks", "ok", f"{program} starts in slurmctld's bare environment")
        why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    fix = "install slurm-tpu and its Python where SlurmUser can run them, then run `slurm-tpu apply`"
    return Check("hooks", "fail", f"{program} does not start: {why or 'it failed without a word'}", fix)


def check_directories(config: Config, user: str) -> Iterator[Check]:
    yield _writable("state_dir", config.state_dir, (DATABASE_NAME, LOCK_NAME), user)
    yield _writable("log_dir", config.log_dir, (LOG_NAME,), user)
    if metrics := config.sync.metrics_file:
        yield _metrics_directory(metrics.parent, user)


def _metrics_directory(directory: Path, user: str) -> Check:
    """The service cannot create it. If it exists, it should stay owned by node_exporter."""
    if os.access(directory, os.W_OK | os.X_OK):
        return Check("metrics", "ok", f"{user} can write in {directory}")
    fix = f"setfacl -m u:{user}:rwx" if os.path.lexists(directory) else f"install -d -o {user}"
    return Check("metrics", "warn", f"{user} cannot write in {directory}", f"{fix} {directory}")


def _writable(name: str, directory: Path, files: tuple[str, ...], user: str) -> Check:
    """A directory that is missing will be made, if its parent allows."""
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):  # noqa: PTH112
        fix = f"install -d -o {user} {directory}"
        return Check(name, "fail", f"{user} cannot write in {directory}", fix)
    for path in (directory / file for file in files):
        if os.path.lexists(path) and not os.access(path, os.R_OK | os.W_OK):
            return Check(name, "fail", f"{user} cannot write {path}", f"chown -R {user} {directory}")
    return Check(name, "ok", f"{user} can write in {directory}")


def check_sync(cluster: Cluster) -> Iterator[Check]:
    if host := cluster.other_host_in_control():
        yield Check("sync", "ok", f"standing by: {host} is the controller in charge")
        return
    if held := cluster.lock.problem():
        yield Check("lock", "fail", held, "continue that process or end it")
    synced_at, pools = cluster.store.time_of(SYNC), cluster.store.state().pools
    if problem := cluster.store.database.take_problem():
        yield Check("ledger", "warn", problem, "run `slurm-tpu sync`")
        return
    age = None if synced_at is None else cluster.clock.time() - synced_at
    last = "sync has never run" if age is None else f"sync last ran {span(age)} ago"
    if age is not None and age <= 2 * cluster.config.sync.interval + SLOWEST_RECONCILE:
        yield Check("sync", "ok", last)
    else:
        detail = f"{last}, so nothing notices preemptions, deadlines or orphans"
        yield Check("sync", "warn", detail, "run `slurm-tpu sync --watch` as a service")
    all_paused = all(name in pools and pools[name].paused for name in cluster.config.pools)
    for name, record in pools.items():
        if record.paused and name in cluster.config.pools:
            unpause = f"`slurm-tpu unpause {name}`"
            fix = f"put that right; it tries again by itself, or at once with {unpause}"
            fix = f"run {unpause}" if record.paused_by_admin else fix
            yield Check("pools", "fail" if all_paused else "warn", f"pool {name} is {record.closed}", fix)
        if record.stuck and name in cluster.config.pools:
            yield Check("pools", "fail", f"pool {name} is stuck: {record.stuck}", advice(name))
