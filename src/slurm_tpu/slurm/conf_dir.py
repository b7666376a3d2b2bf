"""Changing the files beside slurm.conf so that the change can be undone, even by a later process."""

import fcntl
import json
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from slurm_tpu.core.errors import Error
from slurm_tpu.core.site import PROLOG_NAME
from slurm_tpu.slurm.files import READABLE, decoded, encoded, replace_file

JOURNAL_NAME = ".slurm-tpu.journal"


@dataclass(frozen=True)
class Edit:
    name: str
    before: str | None
    after: str | None
    """Like `before`, None for no file."""
    mode: int = READABLE
    """For a file that has to be created."""


class ConfDir:
    """The directory of slurm.conf."""

    def __init__(self, slurm_conf: Path) -> None:
        self.slurm_conf, self.path = slurm_conf, slurm_conf.parent
        self._journal = self.path / JOURNAL_NAME
        self._removes_prolog = False

    def read(self, name: str) -> str | None:
        try:
            return decoded((self.path / name).read_bytes())
        except FileNotFoundError:
            return None

    def mode(self, name: str) -> int:
        path = self.path / name
        return stat.S_IMODE(path.stat().st_mode) if path.exists() else READABLE

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        if not os.access(self.path, os.W_OK):
            raise Error(f"cannot write in {self.path}; run this as root, on the controller")
        with self._opened() as descriptor:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Error(f"another `slurm-tpu apply` is at work in {self.path}; let it end") from None
            yield

    @contextmanager
    def staged(self, edits: Sequence[Edit]) -> Iterator[Path]:
        """The slurm.conf of a scratch directory that looks like this one after the edits."""
        edited = {edit.name: edit.after for edit in edits}
        with tempfile.TemporaryDirectory(prefix="slurm-tpu-") as scratch:
            # An Include may lead to a neighbouring directory.
            here = self.path.resolve()
            stage = Path(scratch, here.name)
            stage.mkdir()
            with suppress(PermissionError):
                _link_entries(here.parent, Path(scratch), but={here.name})
            _link_entries(here, stage, but=set(edited))
            for name, text in edited.items():
                if text is not None:
                    (stage / name).write_bytes(encoded(text))
            yield stage / self.slurm_conf.name

    @property
    def unfinished(self) -> bool:
        """Whether files were written that Slurm is not known to have taken."""
        return self._journal.exists()

    def write(self, edits: Sequence[Edit]) -> None:
        """Follow this with `commit` or `undo`."""
        if stale := [edit.name for edit in edits if self.read(edit.name) != edit.before]:
            raise Error(f"{self.path / stale[0]} was edited meanwhile; nothing was changed, so run it again")
        replace_file(self._journal, json.dumps([asdict(edit) for edit in edits]), 0o600)
        self._flush()
        for edit in edits:
            self._put(edit, edit.after)
        self._flush()

    def undo(self) -> None:
        """Follow this with `commit`. A file that someone has edited since is theirs, and stays."""
        try:
            edits = [Edit(**entry) for entry in json.loads(self._journal.read_bytes())]
        except (ValueError, TypeError):
            raise Error(f"{self._journal} is damaged; check the files beside it, then remove it") from None
        self._removes_prolog = False
        for edit in reversed(edits):
            if self.read(edit.name) == edit.after:
                self._put(edit, edit.before)
        self._flush()

    def commit(self) -> None:
        if self._removes_prolog:
            (self.path / PROLOG_NAME).unlink(missing_ok=True)
        self._removes_prolog = False
        self._journal.unlink(missing_ok=True)

    def _put(self, edit: Edit, text: str | None) -> None:
        if text is None and edit.name == PROLOG_NAME:
            # Until slurmctld has reloaded it runs this for every job, and would fail each for lack of it.
            self._removes_prolog = True
        elif text is None:
            (self.path / edit.name).unlink()
        else:
            replace_file(self.path / edit.name, text, edit.mode)

    def _flush(self) -> None:
        with self._opened() as descriptor:
            os.fsync(descriptor)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _link_entries(source: Path, target: Path, but: set[str]) -> None:
    for entry in source.iterdir():
        if entry.name not in but:
            (target / entry.name).symlink_to(entry)
