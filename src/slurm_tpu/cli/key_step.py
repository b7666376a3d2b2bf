"""What `plan` and `apply` say and do about the key."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from slurm_tpu.admin.apply.proposal import Request
from slurm_tpu.admin.key_copy import inspect
from slurm_tpu.admin.setup.accounts import default_account_warnings
from slurm_tpu.cli.output import say, warn
from slurm_tpu.cli.privileges import as_slurm_user
from slurm_tpu.config.load import load
from slurm_tpu.config.location import APPLIED_NAME
from slurm_tpu.core.errors import Error
from slurm_tpu.reconciler.keys.folder import KeyFolder
from slurm_tpu.slurm.conf import read_site


class KeyStep:
    """Make it before the config is applied."""

    def __init__(self, request: Request) -> None:
        self._config, self._site = request.config, read_site(request.conf.slurm_conf)
        leaving = request.content is None
        self._copy = inspect(
            self._config, self._site, partial(as_slurm_user, self._site, ()), leaving=leaving
        )
        self._delivers = self._config.worker.key.delivered and not leaving
        self._is_news = self._delivers and not _has_delivered(request, self._copy.folder)

    @property
    def changes_anything(self) -> bool:
        return self._copy.action is not None

    def show(self) -> None:
        for line in self._warnings():
            warn(line)
        for line in self._news():
            say(line)

    def described(self, proposal: dict[str, Any]) -> dict[str, Any]:
        copy = self._copy
        key = {
            "delivered": self._delivers,
            "source": copy.source and str(copy.source),
            "copy": copy.action and {"path": str(copy.folder.copy), "action": copy.action},
            "notes": [*self._warnings(), *self._news()],
        }
        return proposal | {"changed": proposal["changed"] or self.changes_anything, "key": key}

    def carry_out(self) -> None:
        if self.changes_anything or self._is_news:
            with as_slurm_user(self._site, (self._config.state_dir,)):
                self._copy.carry_out()

    def _warnings(self) -> Iterator[str]:
        if problem := self._copy.problem:
            yield f"warning: worker.key: the controller has no key to deliver to new workers: {problem}"
        if self._is_news:
            yield from (f"warning: {it}" for it in default_account_warnings(self._config))

    def _news(self) -> Iterator[str]:
        copy = self._copy
        if self._is_news:
            key = f"the cluster's key, {copy.source}," if copy.source else "the cluster's key"
            otherwise = "to prevent that, set worker.key.file or worker.key.secret"
            yield f"the controller will deliver {key} to each new worker, once, over TLS; {otherwise}"
        if copy.action:
            yield f"{copy.action} {copy.folder.copy}, SlurmUser's copy of the key"


def _has_delivered(request: Request, folder: KeyFolder) -> bool:
    """Release 0.1.0 also took a config without a source, but it made no such folder."""
    with suppress(Error, OSError):
        return load(request.conf.path / APPLIED_NAME).worker.key.delivered and folder.path.exists()
    return False
