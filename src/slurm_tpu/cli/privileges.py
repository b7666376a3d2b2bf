"""Becoming SlurmUser: a file that root left in the state or the log would lock the hooks out."""

import os
import pwd
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from slurm_tpu.core.errors import Error
from slurm_tpu.core.site import Site


def become_slurm_user(site: Site, directories: Sequence[Path]) -> None:
    """Root creates the missing directories and switches for good. Any other user stays who they are."""
    if os.geteuid() != 0:
        _insist_on_access(site, directories)
    elif (user := _slurm_user(site, directories)).pw_uid != 0:
        _become(user, directories, for_good=True)


@contextmanager
def as_slurm_user(site: Site, directories: Sequence[Path]) -> Iterator[None]:
    """Switch temporarily, since `apply` needs root again. A program started meanwhile stays SlurmUser."""
    with ExitStack() as back:
        if os.geteuid() == 0 and (user := _slurm_user(site, directories)).pw_uid != 0:
            back.callback(os.environ.update, _login_variables(pwd.getpwuid(0)) | os.environ)
            back.callback(os.setgroups, os.getgroups())
            back.callback(os.setresgid, *os.getresgid())
            back.callback(os.setresuid, *os.getresuid())
            _become(user, directories, for_good=False)
        yield


def make_public_directory(site: Site, directory: Path) -> None:
    """SlurmUser may write it and anyone read it. An existing one is another program's, and is left alone."""
    if os.geteuid() == 0:
        _make_directories(_slurm_user(site, ()), [directory], 0o755)


def _become(user: pwd.struct_passwd, directories: Sequence[Path], *, for_good: bool) -> None:
    _make_directories(user, directories)
    os.initgroups(user.pw_name, user.pw_gid)
    os.setresgid(user.pw_gid, user.pw_gid, user.pw_gid if for_good else 0)
    os.setresuid(user.pw_uid, user.pw_uid, user.pw_uid if for_good else 0)
    # Google's libraries look for credentials in HOME, and must find the same ones as in a hook.
    os.environ.update(_login_variables(user))
    # Modules are imported as they are needed, so this would otherwise fail later, with an obscure error.
    if not os.access(os.__file__, os.R_OK):
        raise Error(
            f"SlurmUser ({user.pw_name}) cannot read the Python in {sys.base_prefix}; "
            "install slurm-tpu with one that every user can run, such as /usr/bin/python3"
        )


def _login_variables(user: pwd.struct_passwd) -> dict[str, str]:
    return {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}


def _slurm_user(site: Site, directories: Sequence[Path]) -> pwd.struct_passwd:
    """SlurmUser's account or, if slurm.conf could not be read, that of the directories' owner."""
    name = site.slurm_user
    if not site.settings:
        name = next((str(it.stat().st_uid) for it in directories if os.access(it, os.F_OK)), name)
    try:
        return pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except KeyError:
        raise Error(f"SlurmUser is {name}, but this host has no such user") from None


def _make_directories(user: pwd.struct_passwd, directories: Sequence[Path], mode: int = 0o750) -> None:
    """Create the missing ones. A strict umask must not keep SlurmUser out of their parents."""
    umask = os.umask(0o022)
    for directory in directories:
        with suppress(OSError):
            directory.mkdir(mode=mode, parents=True)
            os.chown(directory, user.pw_uid, user.pw_gid)
    os.umask(umask)


def _insist_on_access(site: Site, directories: Sequence[Path]) -> None:
    """SlurmUser may go on without its directories. Anyone else would act without the hooks' lock."""
    closed = [it for it in directories if os.access(it, os.F_OK) and not os.access(it, os.W_OK | os.X_OK)]
    if closed and os.geteuid() != _slurm_user(site, directories).pw_uid:
        raise Error(f"cannot write in {closed[0]}; run this as SlurmUser or root")
