"""slurmctld starts a hook with no PATH or HOME, and on 22.05 with closed streams and blocked signals."""

import os
import pwd
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path


def repair_environment() -> None:
    """Call this first, or the first file that is opened becomes the standard output of every child."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or os.fdopen(1, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(2, "w", closefd=False)

    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # If it is ignored, the kernel discards the exit status of Slurm's commands.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.environ.setdefault("PATH", os.defpath)
    with suppress(KeyError):
        os.environ.setdefault("HOME", pwd.getpwuid(os.geteuid()).pw_dir)


def called_by_slurmctld(environ: Mapping[str, str]) -> bool:
    """Directly, or through a wrapper of the site's. `environ` is as we were given it."""
    ancestors = dict(_ancestors())
    if "SLURM_RESUME_FILE" in environ or not {"slurmctld", "slurmscriptd"}.isdisjoint(ancestors.values()):
        return True
    # A restart or a reconfigure orphans a hook, and /proc may hide its parent. Such a hook has Slurm's
    # environment, and a session that has no leader and in which its only ancestor, if any, is a wrapper.
    session = os.getsid(0)
    orphaned = session not in ancestors and sum(_session_of(pid) == session for pid in ancestors) <= 2
    return orphaned and "SLURM_CONF" in environ and "HOME" not in environ


def _session_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getsid(pid)
    return None


def slurmctld_waits_for_us() -> bool:
    """If slurmscriptd runs the hooks, a reconfigure or a shutdown blocks slurmctld until they exit."""
    return any(name == "slurmscriptd" for _, name in _ancestors())


def fork_out_of_sight() -> bool:
    """Returns True in the child, which has left the process group and the pipes that Slurm watches."""
    reader, writer = os.pipe()
    in_child = os.fork() == 0
    if in_child:
        os.setsid()
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(null, descriptor)
        os.close(null)
    os.close(writer)
    # Slurm kills the group when the parent exits, so that must not happen before the child is out of it.
    os.read(reader, 1)
    os.close(reader)
    return in_child


def _ancestors() -> Iterator[tuple[int, str]]:
    """The id and name of this process and of each above it, as far as /proc shows them."""
    pid = os.getpid()
    with suppress(OSError):
        while pid:
            name, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
            yield pid, name.partition("(")[2]
            pid = int(rest.split()[1])
