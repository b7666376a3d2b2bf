import pytest

from slurm_tpu.cli.wiring import Live
from tests.support.configs import config_text


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    (tmp_path / "slurm.conf").write_text("ClusterName=lab\nInclude more.conf\n")
    (tmp_path / "slurm-tpu.yaml").write_text(config_text())
    return Live(None, writes=False)


def test_a_changed_config_is_taken_up_and_a_broken_one_is_not(live, tmp_path):
    (tmp_path / "slurm-tpu.yaml").write_text(config_text({"slices": 7}))
    assert live().fleet.pools["big"].slices == 7
    (tmp_path / "slurm-tpu.yaml").write_text("pools: [")
    assert live().fleet.pools["big"].slices == 7


def test_an_include_that_appears_late_is_read(live, tmp_path):
    assert live().fleet.controller is None
    (tmp_path / "more.conf").write_text("SlurmctldHost=ctl\n")
    assert live().fleet.controller is not None
