import getpass
from types import SimpleNamespace

import pytest

from slurm_tpu.cli.key_step import KeyStep
from slurm_tpu.slurm.conf_dir import ConfDir
from tests.support.configs import config_with

OWN_ACCOUNT = {"service_account": {"email": "tpu-worker@my-project.iam.gserviceaccount.com"}}


@pytest.mark.parametrize(("pool", "warned"), [({}, True), (OWN_ACCOUNT, False)])
def test_the_first_plan_warns_that_the_default_account_opens_the_key_to_jobs(tmp_path, capsys, pool, warned):
    key, slurm_conf = tmp_path / "munge.key", tmp_path / "slurm.conf"
    key.write_bytes(64 * b"k")
    slurm_conf.write_text(f"SlurmUser={getpass.getuser()}\n")
    config = config_with(pool, worker={"key": {"controller_file": str(key)}}, state_dir=str(tmp_path))
    KeyStep(SimpleNamespace(config=config, content=b"", conf=ConfDir(slurm_conf))).show()
    said = capsys.readouterr()
    assert "the controller will deliver" in said.out
    assert ("lets a job read the cluster's key" in said.err) == warned
