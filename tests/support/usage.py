"""The month and the times of a scenario's usage."""

import pytest

from slurm_tpu.core.limits import Month

JANUARY = Month(2027, 1)
BOOT = 60


def about(value):
    return pytest.approx(value, abs=20)
