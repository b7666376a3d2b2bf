"""Becoming SlurmUser: a file that root left in the state or the log would lock the hooks out."""

import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from slurm_tpu.core.errors import Error
from slurm_tpu.core.site import Site


def become_slurm_user(site: Site, directories: Iterable[Path]) -> None:
    """As root, first make those of the directories that are missing. Anyone else stays who they are."""
    if os.geteuid() != 0:
        return
    name = site.slurm_user
    try:
        user = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except KeyError:
        raise Error(f"slurm.conf has SlurmUser={name}, but this host has no such user") from None
    if user.pw_uid == 0:
        return
    for directory in directories:
        with suppress(OSError):
            directory.mkdir(mode=0o750, parents=True)
            os.chown(directory, user.pw_uid, user.pw_gid)
    os.initgroups(user.pw_name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    os.environ |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
