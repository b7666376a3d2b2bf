"""The bare process that slurmctld starts: no PATH, no HOME, and on 22.05 no descriptors and no signals."""

import os
import pwd
import signal
import sys
from contextlib import suppress
from pathlib import Path


def make_habitable() -> None:
    """First of all, or the first file opened becomes the standard output of every child."""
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


def called_by_slurmctld() -> bool:
    """Directly, or through a wrapper of the site's."""
    if "SLURM_RESUME_FILE" in os.environ:
        return True
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1:
            name, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
            if name.partition("(")[2] in ("slurmctld", "slurmscriptd"):
                return True
            pid = int(rest.split()[1])
    # A hook that slurmctld has outlived, or been restarted under, belongs to init.
    return os.getppid() == 1 and not os.isatty(2)
