"""One log for all processes, with syslog as the last resort."""

import logging
import logging.handlers
import sys
import syslog
from pathlib import Path

from slurm_tpu.config.location import LOG_NAME
from slurm_tpu.core.text import printable

_log = logging.getLogger("slurm_tpu")


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _Syslog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        priority = syslog.LOG_ERR if record.levelno >= logging.ERROR else syslog.LOG_INFO
        syslog.syslog(syslog.LOG_DAEMON | priority, printable(self.format(record)))


class _SharedFile(logging.handlers.WatchedFileHandler):
    """It reopens the file when logrotate has moved it. What cannot be written there goes to syslog."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            super().emit(record)
        except (OSError, ValueError):
            self.handleError(record)

    def handleError(self, record: logging.LogRecord) -> None:
        _SYSLOG.handle(record)


_SYSLOG = _Syslog()


def start(program: str, *, debug: bool = False, terminal: int | None = logging.WARNING) -> None:
    """Call this before the config is read, so that its errors are logged.

    Only our own loggers are enabled: Google's libraries log tokens at their debug level.
    """
    syslog.openlog(program, syslog.LOG_PID)
    _log.setLevel(logging.DEBUG if debug else logging.INFO)
    _log.propagate = False
    _log.handlers = [_SYSLOG]
    logging.getLogger().addHandler(logging.NullHandler())
    if terminal is not None:
        stderr = logging.StreamHandler(sys.stderr)
        stderr.setLevel(logging.DEBUG if debug else terminal)
        stderr.setFormatter(_OneLine(f"{program}: %(message)s"))
        stderr.addFilter(lambda record: not getattr(record, "file_only", False))
        _log.addHandler(stderr)


def to_file(program: str, log_dir: Path) -> None:
    try:
        log_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        handler = _SharedFile(log_dir / LOG_NAME, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        _log.warning("cannot write the log in %s (%s); logging to syslog", log_dir, error.strerror)
        return
    handler.setFormatter(_OneLine(f"%(asctime)s {program}[%(process)d] %(levelname)s %(message)s"))
    _log.addHandler(handler)
    _log.removeHandler(_SYSLOG)


def discard() -> None:
    """For a command that prints its own findings. With no handler, Python would print warnings too."""
    _log.addHandler(logging.NullHandler())
