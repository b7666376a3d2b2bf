"""Whatever happens, in whatever order: nothing is wrongly deleted, and in the end nothing has leaked.

STATE_MACHINE_RUNS and STATE_MACHINE_SEED make a longer search than the one that `make test` runs.
"""

import os

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.support.kept_connections import kept_connections
from tests.support.state_machine import Cluster

RUNS = int(os.environ.get("STATE_MACHINE_RUNS", "30"))
SEED = int(os.environ.get("STATE_MACHINE_SEED", "1"))


@pytest.mark.timeout(0 if "STATE_MACHINE_RUNS" in os.environ else 600)
def test_no_history_harms_a_job_or_leaks_a_slice(api, monkeypatch):
    machine = seed(SEED)(type(f"Cluster_{api}", (Cluster,), {"api": api}))
    limits = settings(
        max_examples=RUNS,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    with kept_connections(monkeypatch):
        run_state_machine_as_test(machine, settings=limits)
