from contextlib import ExitStack

import pytest

from tests.support.lab import Lab
from tests.support.still_works import proving_it_still_works

_running = []


def _labs(request):
    labs = []
    with ExitStack() as stack, proving_it_still_works(request, labs):

        def start(pools, *, emulator=None, **options):
            lab = Lab(stack, emulator=emulator)
            labs.append(lab)
            _running.append(lab)
            stack.callback(_running.remove, lab)
            return lab.start(pools, **options)

        yield start


@pytest.fixture
def lab(request):
    """`lab(pools, ...)` starts a cluster; see `Lab.start`. `emulator` holds the cloud's settings."""
    yield from _labs(request)


@pytest.fixture(scope="module")
def module_lab(request):
    """The same, for a fixture that shares one cluster among a module's tests."""
    yield from _labs(request)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [(f"logs of {lab.dir}", lab.logs()) for lab in _running]
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a cluster go to one xdist worker, or each worker would start its own."""
    for item in items:
        if "module_lab" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
