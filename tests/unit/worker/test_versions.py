import pytest

from slurm_tpu.worker.versions import version_conflict


@pytest.mark.parametrize(
    ("worker", "controller"),
    [
        ("22.05.8", "22.05.8"),
        ("22.05.11", "22.05.2"),
        ("20.11.4", "22.05.8"),
        ("21.08.5", "23.02.7"),
        ("23.02.7", "24.05.1"),
        ("23.02.7", "24.11.5"),
        ("23.11.4", "25.05.0"),
        ("24.11.5", "26.05.1"),
    ],
)
def test_a_worker_within_the_controllers_window_is_accepted(worker, controller):
    assert version_conflict(worker, controller) is None


@pytest.mark.parametrize(
    ("worker", "controller", "why"),
    [
        ("23.02.0", "22.05.8", "newer"),
        ("23.11.4", "23.02.7", "newer"),
        ("21.08.5", "23.11.4", "3 releases older"),
        ("22.05.8", "24.05.1", "3 releases older"),
        ("22.05.8", "24.11.5", "4 releases older"),
        ("23.11.4", "25.11.0", "4 releases older"),
        ("unknown", "25.11.0", "cannot compare"),
    ],
)
def test_a_refusal_names_both_versions(worker, controller, why):
    conflict = version_conflict(worker, controller)
    assert why in conflict
    assert worker in conflict
    assert controller in conflict
