"""The cluster that the demo and the other tests stand on. Slices are planted, so no hook is involved."""

from slurm_tpu.emulator.cluster.network import answers


def test_site_nodes_run_jobs_at_their_own_addresses(lab):
    lab = lab({"a": {}}, site_nodes=2)
    job = lab.sbatch("-N2", script="srun printenv SLURMD_NODENAME")
    lab.wait_for_job(job, "COMPLETED")
    assert sorted(lab.output(job).split()) == ["cpu0", "cpu1"]
    assert answers((lab.node("cpu1").address, lab.cluster.slurmd_port))
    assert not answers(("127.0.0.1", lab.cluster.slurmd_port))
    assert "POWERED_DOWN" in lab.node("a-0-0").states
