import pytest

from slurm_tpu.emulator.cloud import Cloud, Settings
from tests.support.emulator import ManualClock, RecordingMachines


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def machines():
    return RecordingMachines()


@pytest.fixture
def cloud(clock, machines):
    return Cloud(Settings(create_seconds=100, delete_seconds=50, stockout_seconds=10), clock, machines)
