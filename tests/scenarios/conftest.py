import pytest

from tests.support.world import World


@pytest.fixture(params=["tpu", "compute"])
def api(request):
    return request.param


@pytest.fixture
def world_with(tmp_path):
    """`world_with(pools)`. At the end of the test, no running job may have been harmed."""
    made = []

    def make(pools, **options):
        made.append(World(tmp_path, pools, **options))
        return made[-1]

    yield make
    for world in made:
        world.check()


@pytest.fixture
def world_of(world_with, api):
    """`world_of(**settings)`: one pool, `a`, on each API in turn."""
    return lambda emulator=None, **pool: world_with({"a": {"api": api, **pool}}, emulator=emulator)
