"""SlurmUser's copy of the cluster's key, for where the site's own file is closed to the hooks."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Error, Problem
from slurm_tpu.core.site import Site
from slurm_tpu.reconciler.keys.folder import KeyFolder
from slurm_tpu.reconciler.keys.source import Forbidden, key_file, read_key

AsSlurmUser = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class KeyCopy:
    """How the copy stands, and what would put it right."""

    folder: KeyFolder
    source: Path | None = None
    """The site's file, if the controller delivers the key and can tell which it is."""
    action: Literal["create", "update", "remove"] | None = None
    problem: Problem | None = None
    """Why the hooks may have no key to deliver."""
    key: bytes = field(default=b"", repr=False)

    def carry_out(self) -> None:
        """As SlurmUser, whose directory it is: root would follow a link that was left there."""
        with suppress(OSError):
            self.folder.path.mkdir(mode=0o700)
        try:
            if self.action == "remove":
                self.folder.copy.unlink(missing_ok=True)
            elif self.action:
                self.folder.write(self.folder.copy, self.key)
        except OSError as error:
            fix = "new workers may get no key until this is run again"
            raise Error(Problem(f"cannot {self.action} {self.folder.copy}: {error.strerror}", fix)) from None


def inspect(config: Config, site: Site, as_slurm_user: AsSlurmUser, *, leaving: bool = False) -> KeyCopy:
    folder, copy = KeyFolder(config.state_dir), None
    with as_slurm_user():
        exists = os.path.lexists(folder.copy)
        with suppress(Error):
            copy = read_key(folder.copy)
    if leaving or not config.worker.key.delivered:
        return KeyCopy(folder, action="remove" if exists else None)
    source = None
    try:
        key = read_key(source := key_file(config.worker.key, site))
    except Forbidden:
        problem = Problem(f"only root can check or copy {source}", "run `slurm-tpu apply` as root")
        return KeyCopy(folder, source, problem=None if copy else problem)
    except Error as error:
        return KeyCopy(folder, source, problem=error.problems[0])
    with as_slurm_user(), suppress(Error):
        read_key(key_file(config.worker.key, site))
        return KeyCopy(folder, source, "remove" if exists else None)
    return KeyCopy(folder, source, None if copy == key else "update" if exists else "create", key=key)
