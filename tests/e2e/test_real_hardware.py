"""Other tests run with `config_overrides`, under which Slurm believes whatever slurm.conf says of a node."""

import pytest

from tests.support.hardware import give_workers_their_hardware

CHECKED = {"SlurmdParameters": None}
V6E_8 = {"tpu": {"accelerator": "v6e-8"}, "compute": {"accelerator": "v6e-8", "api": "compute"}}
OTHERS = ("v2-8", "v3-8", "v4-8", "v5e-1", "v5e-4", "v5e-8", "v5p-8", "v6e-1", "v6e-4", "tpu7x-8")


@pytest.mark.parametrize(
    "pools",
    [
        pytest.param(V6E_8, id="v6e-8"),
        pytest.param(
            {it.replace("-", "x"): {"accelerator": it} for it in OTHERS}, id="others", marks=pytest.mark.long
        ),
    ],
)
def test_slurm_accepts_a_host_with_the_cpus_and_memory_that_it_really_has(lab, monkeypatch, pools):
    lab = lab(pools, slurm_conf=CHECKED)
    give_workers_their_hardware(lab, monkeypatch)
    jobs = [lab.sbatch("-p", name, script="srun true") for name in pools]
    for job in jobs:
        lab.wait_for_job(job, "COMPLETED", timeout=120)
        assert lab.job(job).restarts == 0
