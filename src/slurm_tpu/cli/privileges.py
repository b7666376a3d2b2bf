"""Being SlurmUser for a while: `apply` needs root again afterwards, for the files beside slurm.conf."""

import os
import pwd
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from slurm_tpu.core.errors import Error
from slurm_tpu.core.site import Site


@contextmanager
def as_slurm_user(site: Site, directories: Iterable[Path]) -> Iterator[None]:
    """As `become_slurm_user`. Only the saved ids stay root's, and a program that we start loses those too."""
    with ExitStack() as back:
        if os.geteuid() == 0 and (user := _account(site.slurm_user)).pw_uid != 0:
            for directory in directories:
                with suppress(OSError):
                    directory.mkdir(mode=0o750, parents=True)
                    os.chown(directory, user.pw_uid, user.pw_gid)
            back.callback(os.setgroups, os.getgroups())
            back.callback(os.setresgid, *os.getresgid())
            back.callback(os.setresuid, *os.getresuid())
            os.initgroups(user.pw_name, user.pw_gid)
            os.setresgid(user.pw_gid, user.pw_gid, 0)
            os.setresuid(user.pw_uid, user.pw_uid, 0)
            # Google's libraries look for credentials there, and must find the same ones as in a hook.
            back.callback(os.environ.update, HOME=os.environ.get("HOME", "/"))
            os.environ["HOME"] = user.pw_dir
        yield


def _account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except KeyError:
        raise Error(f"slurm.conf has SlurmUser={name}, but this host has no such user") from None
