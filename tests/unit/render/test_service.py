from pathlib import Path

from slurm_tpu.render.service import logrotate, sync_unit
from tests.support.configs import config_with


def test_the_service_may_write_only_its_state_its_log_and_its_metrics():
    config = config_with(state_dir="/srv/100% ours", sync={"metrics_file": "/var/lib/exporter/tpu.prom"})
    unit = sync_unit(config, "slurm", Path("/etc/slurm/slurm.conf"), Path("/opt/slurm-tpu/bin")).splitlines()
    assert 'ReadWritePaths="-/srv/100%% ours" "-/var/log/slurm-tpu" "-/var/lib/exporter"' in unit
    assert {"ProtectSystem=strict", "User=slurm"} <= set(unit)


def test_the_logrotate_file_in_etc_is_the_one_for_the_defaults():
    rendered = logrotate(config_with().log_dir / "slurm-tpu.log", "slurm", "slurm")
    assert (Path(__file__).parents[3] / "etc/logrotate").read_text() == rendered
