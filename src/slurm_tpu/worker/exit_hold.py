"""Keeping a process's exit from its parent for a while.

When a batch script exits, slurmstepd reports the job as done, and Slurm judges the jobs that depend on it.
No Slurm command delays that. But Linux tells a traced process's parent of its exit only after the tracer has
let go, which it does at the latest by dying. Only that process is traced, and it runs on undisturbed.
"""

import ctypes
import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_CONTINUE, _SEIZE, _LISTEN = 7, 0x4206, 0x4208
_PAUSE = 0.01

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = (ctypes.c_long, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


@contextmanager
def held(pid: int) -> Iterator[None]:
    """A process that cannot be traced, as under a debugger, is only warned of."""
    seized, released = threading.Event(), threading.Event()
    # A tracer is a thread, and lets go when it ends.
    tracer = threading.Thread(target=_trace, args=(pid, seized, released), daemon=True)
    tracer.start()
    seized.wait()
    try:
        yield
    finally:
        released.set()
        tracer.join()


def _trace(pid: int, seized: threading.Event, released: threading.Event) -> None:
    if refused := _ptrace(_SEIZE, pid, None, None):
        logging.warning("cannot hold back the exit of pid %d: %s", pid, os.strerror(ctypes.get_errno()))
    seized.set()
    while not (refused or released.wait(_PAUSE)):
        # Without WEXITED, the exit is left for the parent.
        with suppress(ChildProcessError):
            if stop := os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG):
                _pass_on(pid, *divmod(stop.si_status, 256))


def _pass_on(pid: int, event: int, number: int) -> None:
    """A traced process stops for each signal. An event means that the signal stops or continues it."""
    if not event:
        _ptrace(_CONTINUE, pid, None, number)
    else:
        _ptrace(_CONTINUE if number == signal.SIGTRAP else _LISTEN, pid, None, None)
