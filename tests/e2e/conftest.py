from contextlib import ExitStack

import pytest

from tests.support.failure_logs import logs_on_failure
from tests.support.lab import Lab
from tests.support.site import BareLab
from tests.support.still_works import proving_it_still_works


def _labs(request):
    labs = []
    with ExitStack() as stack, proving_it_still_works(request, labs):

        def start(pools, *, emulator=None, **options):
            lab = Lab(stack, emulator=emulator)
            labs.append(lab)
            stack.enter_context(logs_on_failure(lab.logs))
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


@pytest.fixture
def bare_lab():
    """A `BareLab` that has yet to be started."""
    with ExitStack() as stack:
        lab = BareLab(stack)
        with logs_on_failure(lab.logs):
            yield lab


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a cluster go to one xdist worker, or each worker would start its own."""
    for item in items:
        if "module_lab" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
