"""Files as text that comes back byte for byte, and replacing one so that no reader sees half of it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

READABLE, EXECUTABLE = 0o644, 0o755


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decoded(content: bytes) -> str:
    """The site's files may be in any encoding, and must come back byte for byte."""
    return content.decode(errors="surrogateescape")


def replace_file(path: Path, text: str, mode: int = READABLE) -> None:
    """In one step, since slurmctld rereads job_submit.lua whenever it changes. Mode, owner and links stay."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(encoded(text))
            file.flush()
            with suppress(FileNotFoundError):
                old = path.stat()
                mode = stat.S_IMODE(old.st_mode)
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
