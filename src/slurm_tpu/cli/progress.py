"""Saying on standard error what a slow command is doing, so that it does not look hung.

These are whole lines and not a spinner, because the log, prompts and standard output share the terminal.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from slurm_tpu.core.text import printable, span

FIRST_ON_A_TERMINAL, FIRST_ELSEWHERE = 2.0, 30.0
"""Seconds until the first line. A script or a cron job hears only of work that is unusually slow."""
SHORTEST_PAUSE, LONGEST_PAUSE = 8.0, 60.0


@contextmanager
def progress(doing: str | Callable[[], str]) -> Iterator[None]:
    """While the block lasts, print lines such as `slurm-tpu: still listing every zone (10s)`."""
    ended = threading.Event()
    thread = threading.Thread(target=_report_until, args=(ended, doing), daemon=True)
    # The thread inherits this mask. Otherwise it would take the Ctrl-Z that the lock puts off.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _report_until(ended: threading.Event, doing: str | Callable[[], str]) -> None:
    began = time.monotonic()
    pause = FIRST_ON_A_TERMINAL if sys.stderr.isatty() else FIRST_ELSEWHERE
    while not ended.wait(pause):
        taken = time.monotonic() - began
        text = printable(doing if isinstance(doing, str) else doing())
        with suppress(OSError):  # The terminal may have hung up.
            print(f"slurm-tpu: still {text} ({span(taken)})\n", end="", file=sys.stderr, flush=True)
        pause = min(max(taken, SHORTEST_PAUSE), LONGEST_PAUSE)
