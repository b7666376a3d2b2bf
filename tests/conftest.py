import os
import signal
import tempfile
from pathlib import Path

import pytest

from slurm_tpu.emulator.cluster.network import host_address
from tests.support import failure_logs, guard

collect_ignore = ["booted"]  # Too slow for every run: see `make test-booted`.
LONGEST = ("test_a_short_soak", "test_ansible", "test_state_machine", "test_upgrade")
"""These take minutes, so they start first and side by side."""


def pytest_configure(config):
    config.addinivalue_line("markers", "root: needs root, for namespaces or to change user")
    config.addinivalue_line("markers", "long: left to `make test-slurm`, so that `make test` stays short")
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    # A real cluster's settings must not reach the tests, nor a proxy carry requests past the guard.
    for name in list(os.environ):
        if name.startswith("SLURM_") or name.lower().endswith("_proxy"):
            environment.delenv(name)
    attempts = tempfile.NamedTemporaryFile(prefix="slurm-tpu-guard-")  # noqa: SIM115
    config.add_cleanup(attempts.close)
    environment.setenv(guard.ATTEMPTS, attempts.name)
    environment.setenv(guard.OWN_HOSTS, host_address() or "")
    environment.setenv("PYTHONPATH", str(Path(guard.__file__).with_name("guarded")), prepend=os.pathsep)
    guard.install()
    # A shell ignores SIGINT in a background job, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.stem not in LONGEST)
    if os.geteuid() != 0:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("root")])
        items[:] = [item for item in items if not item.get_closest_marker("root")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += failure_logs.report_sections()
    return report


def pytest_terminal_summary(terminalreporter):
    if os.geteuid() != 0:
        terminalreporter.write_line("Tests marked `root` were left out: run as root to include them.")


@pytest.fixture(autouse=True)
def _no_outside_connections():
    yield
    if attempts := guard.take_attempts():
        pytest.fail(f"the test tried to reach {', '.join(attempts)}", pytrace=False)


@pytest.fixture
def own_hosts(monkeypatch):
    """`own_hosts("10.77.0.0/24", "name")` lets the test reach hosts that it has set up itself."""
    return lambda *hosts: monkeypatch.setenv(guard.OWN_HOSTS, " ".join(hosts), prepend=" ")
