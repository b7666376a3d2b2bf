"""`STATE_DIR/key`: the tickets, the controller's certificate, and SlurmUser's copy of the key.

A ticket is a directory with an empty file for each worker. Only one process can remove a file, so spending
needs neither the lock nor the state database, and whatever is lost can only keep the key back.
"""

import fcntl
import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slurm_tpu.config.schema import Config
from slurm_tpu.core.cloud import Location
from slurm_tpu.core.names import SliceId
from slurm_tpu.planner.tickets import Ticket

_DETAILS = "ticket.json"
_MEMORY = Path("/dev/shm")
_ROOM_NEEDED = 65536


class KeyFolder:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / "key"
        self.copy, self.identity = self.path / "cluster.key", self.path / "controller.pem"
        self.spare = _MEMORY / f"slurm-tpu-{hashlib.sha256(bytes(state_dir)).hexdigest()[:12]}"
        """Once the disk has refused a write, the tickets are here until the next reboot."""

    def spare_the_disk_if_need_be(self) -> bool:
        """Returns whether the tickets have just moved to memory. The caller holds the lock."""
        if self._work == self.spare:
            shutil.rmtree(self.path / "tickets", ignore_errors=True)
            return False
        if not self.path.exists() or _takes_a_write(self.path):
            return False
        draft = Path(tempfile.mkdtemp(dir=_MEMORY))
        try:
            with suppress(FileNotFoundError):
                shutil.copytree(self._tickets, draft / "tickets")
            draft.rename(self.spare)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return True

    @property
    def _work(self) -> Path:
        """Anyone can make a folder in memory, so it counts only if it is ours."""
        with suppress(OSError):
            if (
                status := self.spare.lstat()
            ).st_uid == os.geteuid() and status.st_mode == stat.S_IFDIR | 0o700:
                return self.spare
        return self.path

    @property
    def _tickets(self) -> Path:
        return self._work / "tickets"

    def write(self, file: Path, content: bytes) -> None:
        """In one step, and for its owner alone."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=".")
        try:
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(content)
                stream.flush()
                if file.parent == self.path:  # A ticket that is lost is only void.
                    os.fsync(descriptor)
            Path(draft).replace(file)
        finally:
            Path(draft).unlink(missing_ok=True)

    def has_tickets(self) -> bool:
        """Cheap enough for every waiting process to ask twice a second."""
        return bool(self._folders())

    def tickets(self, slice_id: SliceId | None = None) -> list[Ticket]:
        found = []
        for name in sorted(self._folders(slice_id)):
            # It may be half issued, half voided, or damaged.
            with suppress(OSError, ValueError, TypeError, AttributeError):
                found.append(_read(self._tickets / name))
        return found

    def issue(self, ticket: Ticket) -> None:
        """It takes the place of any other ticket of its slice."""
        for name in self._folders(ticket.slice):
            shutil.rmtree(self._tickets / name, ignore_errors=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        self._folder(ticket).mkdir(parents=True)
        for worker in ticket.unspent:
            (self._folder(ticket) / str(worker)).touch()
        self.update(ticket)

    def update(self, ticket: Ticket) -> None:
        """This brings back neither a spent worker nor a void ticket."""
        details = {key: value for key, value in vars(ticket).items() if key != "unspent"}
        with suppress(FileNotFoundError):
            self.write(self._folder(ticket) / _DETAILS, json.dumps(details).encode())

    def spend(self, ticket: Ticket, worker: int) -> bool:
        """True for one caller only, and only when a power cut can no longer undo it."""
        try:
            (self._folder(ticket) / str(worker)).unlink()
        except FileNotFoundError:
            return False
        # A reconcile removes a ticket that is all spent, and may just have done so.
        with suppress(FileNotFoundError):
            _sync(self._folder(ticket))
            return True
        _sync(self._tickets)
        return True

    def void(self, ticket: Ticket) -> None:
        shutil.rmtree(self._folder(ticket), ignore_errors=True)

    @contextmanager
    def claimed(self, role: str) -> Iterator[bool]:
        """Whether this process has the role, which one has at a time. It never waits."""
        with (self._work / f"{role}.lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                ours = True
            except BlockingIOError:
                ours = False
            yield ours

    def note(self, event: str, now: float) -> None:
        """Tell the other processes when something was last done."""
        (stamp := self._work / f"{event}.stamp").touch()
        os.utime(stamp, (now, now))

    def happened_within(self, event: str, seconds: float, now: float) -> bool:
        try:
            return abs(now - (self._work / f"{event}.stamp").stat().st_mtime) < seconds
        except FileNotFoundError:
            return False

    def _folders(self, slice_id: SliceId | None = None) -> list[str]:
        try:
            names = os.listdir(self._tickets)  # noqa: PTH208 (a Path for each would slow a mass resume)
        except OSError:
            return []
        start = f"{slice_id}." if slice_id else ""
        return [name for name in names if name.startswith(start)]

    def _folder(self, ticket: Ticket) -> Path:
        return self._tickets / f"{ticket.slice}.{ticket.nonce}"


def key_folder(config: Config) -> KeyFolder | None:
    """None if workers get the key elsewhere."""
    return KeyFolder(config.state_dir) if config.worker.key.delivered else None


def _read(folder: Path) -> Ticket:
    details = json.loads((folder / _DETAILS).read_bytes())
    return Ticket(
        **details
        | {
            "slice": SliceId(*details.get("slice", ())),
            "location": Location(*details.get("location", ())),
            "addresses": tuple(details.get("addresses", ())),
            "unspent": frozenset(int(it.name) for it in folder.iterdir() if it.name.isdecimal()),
        }
    )


def _takes_a_write(folder: Path) -> bool:
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as probe:
        os.posix_fallocate(probe.fileno(), 0, _ROOM_NEEDED)
        return True
    return False


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
