"""Waiting for a condition, never for a number of seconds."""

import inspect
import time


def wait_for(condition, what=None, *, timeout=60, interval=0.2):
    """Returns the first true value of `condition()`, or fails the test at the deadline."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            what = what or inspect.getsource(condition).strip()
            raise AssertionError(f"waited {timeout} s in vain for: {what}")
        time.sleep(interval)
    return value
