"""Keeps the image's rights from jobs.

A job has the cluster's uid and gids. The image gives `ubuntu` uid 1000 and `google-sudoers` a gid near it,
just where most clusters begin. So accounts and groups that lead to root get other numbers. Their rights go
by name, and stay theirs.
"""

import fcntl
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.settings import FIRST_USER_UID, HOME

SPARE_IDS = range(60600, 61100)
"""Above what useradd hands out, and below systemd's dynamic users."""

_ROOT_GROUPS = frozenset({"sudo", "admin", "google-sudoers", "docker", "lxd"})
_SOCKET_FOLDERS = ("/run", "/var/snap/lxd/common/lxd", "/var/snap/lxd/common/lxd-user")
_DONE = f"{HOME}/renumbered"
_NOBODY = 65534

_Rows = list[list[str]]


def renumber_admins(machine: Machine) -> None:
    """Once for a disk: rights that the site's script grants afterwards are meant."""
    if machine.path(_DONE).exists():
        return
    # Not usermod, which refuses an account that runs a process. This is the lock that it takes.
    with machine.path("/etc/.pwd.lock").open("a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        users, groups = _table(machine, "/etc/passwd", 7), _table(machine, "/etc/group", 4)
        admins, their_groups = _admins(users, groups, set(_sudoers(machine)))
        uids, gids = _spare_ids(admins, users), _spare_ids(their_groups, groups)
        for user in admins:
            logging.info("%s has root's rights, so its uid %s becomes %s", user[0], user[2], uids[user[2]])
            _give_files(_home_files(machine, user[5]), uids, gids)
        for folder in _SOCKET_FOLDERS:
            _give_files(machine.path(folder).glob("*.sock*"), {}, gids)
        _renumber(machine, "/etc/group", {2: gids})
        _renumber(machine, "/etc/passwd", {2: uids, 3: gids})
    _number_later_accounts(machine)
    machine.write(_DONE, "")


def _table(machine: Machine, file: str, columns: int) -> _Rows:
    rows = (line.split(":") for line in machine.read(file).splitlines())
    return [row for row in rows if len(row) == columns and row[2].isdecimal()]


def _admins(users: _Rows, groups: _Rows, sudoers: set[str]) -> tuple[_Rows, _Rows]:
    """The people who can become root; and the groups that let them, with each one's private group."""
    powerful = [it for it in groups if it[2] != "0" and (it[0] in _ROOT_GROUPS or f"%{it[0]}" in sudoers)]
    names, gids = sudoers.union(*(it[3].split(",") for it in powerful)), {it[2] for it in powerful}
    admins = [it for it in users if (it[0] in names or it[3] in gids) and _is_a_person(it)]
    private = {(user[0], user[3]) for user in admins}
    return admins, powerful + [it for it in groups if (it[0], it[2]) in private]


def _is_a_person(user: list[str]) -> bool:
    return int(user[2]) >= FIRST_USER_UID and int(user[2]) != _NOBODY


def _sudoers(machine: Machine) -> Iterator[str]:
    """The users, and the groups as `%name`, with which sudo's rules begin."""
    for file in (machine.path("/etc/sudoers"), *machine.root.glob("etc/sudoers.d/*")):
        with suppress(FileNotFoundError, IsADirectoryError):
            for names in re.findall(r"(?m)^[ \t]*([%\w.-]+(?:, *[%\w.-]+)*)[ \t]+\S+ *=", file.read_text()):
                yield from re.split(", *", names)


def _spare_ids(wanted: _Rows, taken: _Rows) -> dict[str, str]:
    used = {row[2] for row in taken}
    free = (str(number) for number in itertools.count(SPARE_IDS.start) if str(number) not in used)
    return {
        old: old if int(old) in SPARE_IDS else next(free) for old in dict.fromkeys(row[2] for row in wanted)
    }


def _home_files(machine: Machine, home: str) -> Iterator[Path]:
    """Only those on the boot disk: an image may have mounted the site's own."""
    top, disk = machine.path(home), machine.root.stat().st_dev
    for folder, folders, files in os.walk(top) if top != machine.root else ():
        if Path(folder).stat().st_dev == disk:
            yield from (Path(folder, name) for name in (".", *files))
        else:
            folders.clear()


def _give_files(files: Iterable[Path], uids: Mapping[str, str], gids: Mapping[str, str]) -> None:
    for file in files:
        with suppress(FileNotFoundError):
            status = file.lstat()
            uid, gid = uids.get(str(status.st_uid), "-1"), gids.get(str(status.st_gid), "-1")
            if (uid, gid) != ("-1", "-1"):
                os.lchown(file, int(uid), int(gid))


def _renumber(machine: Machine, file: str, columns: Mapping[int, Mapping[str, str]]) -> None:
    rows = (line.split(":") for line in machine.read(file).splitlines())
    lines = (":".join(columns.get(n, {}).get(cell, cell) for n, cell in enumerate(row)) for row in rows)
    machine.write(file, "".join(f"{line}\n" for line in lines))


def _number_later_accounts(machine: Machine) -> None:
    """Google's guest agent adds an account, with sudo, for each SSH key that appears in the metadata."""
    kept = re.sub(r"(?m)^[UG]ID_(MIN|MAX)\b.*\n?", "", machine.read("/etc/login.defs"))
    limits = (f"{kind}_MIN {SPARE_IDS[0]}\n{kind}_MAX {SPARE_IDS[-1]}\n" for kind in ("UID", "GID"))
    # The top of the system's ids would otherwise follow the bottom of the users'.
    system = (f"SYS_{kind}_MAX 999\n" for kind in ("UID", "GID") if f"\nSYS_{kind}_MAX" not in kept)
    machine.write("/etc/login.defs", "".join([kept.rstrip("\n"), "\n", *limits, *system]))
