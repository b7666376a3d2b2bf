"""The logs of the clusters that were running when a test failed."""

from contextlib import contextmanager

import pytest

_readers = []


@contextmanager
def logs_on_failure(read_logs):
    """Adds `read_logs()` to the report of any test that fails meanwhile."""
    _readers.append(read_logs)
    try:
        yield
    except (Exception, pytest.fail.Exception):
        print(_read(read_logs))  # The cluster will be gone when the report is made.
        raise
    finally:
        _readers.remove(read_logs)


def report_sections():
    return [("Logs of the cluster", _read(read_logs)) for read_logs in _readers]


def _read(read_logs):
    try:
        return read_logs()
    except Exception as error:  # noqa: BLE001 (A host may be off, and the test's own failure matters more.)
        return f"The logs could not be read: {error!r}"
