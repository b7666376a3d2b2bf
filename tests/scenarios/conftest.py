import pytest

from tests.support.kept_connections import kept_connections
from tests.support.memory import directory_in_memory
from tests.support.world import World


@pytest.fixture(params=["tpu", "compute"])
def api(request):
    return request.param


@pytest.fixture
def state_dir():
    with directory_in_memory() as directory:
        yield directory


@pytest.fixture
def world_with(state_dir, monkeypatch):
    """`world_with(pools)`. At the end of the test, no running job may have been harmed."""
    made = []

    def make(pools, **options):
        made.append(World(state_dir, pools, **options))
        return made[-1]

    with kept_connections(monkeypatch):
        yield make
        for world in made:
            world.check()


@pytest.fixture
def world_of(world_with, api):
    """`world_of(**settings)`: one pool, `a`, on each API in turn."""
    return lambda emulator=None, **pool: world_with({"a": {"api": api, **pool}}, emulator=emulator)
