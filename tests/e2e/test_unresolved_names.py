"""Our nodes' names do not resolve, and Debian's slurmctld freezes for 10 s on each that it looks up."""

import time

from slurm_tpu.state.lock import Lock


def test_slurmctld_looks_up_no_name_even_before_a_hook_has_seen_the_job(lab):
    lab = lab({"a": {"accelerator": "v6e-4", "slices": 2, "idle_time": 1}})
    lab.wait_for_job(lab.sbatch("-p", "a", "-w", "a-0", script="true"), "COMPLETED")
    lab.wait_for(lambda: "POWERED_DOWN" in lab.node("a-0").states and not lab.cloud.resources())

    with Lock(lab.dir / "state", time).held():
        used, unused = (lab.sbatch("-p", "a", "-w", name, script="true") for name in ("a-0", "a-1"))
        lab.wait_for(lambda: all("POWERING_UP" in node.states for node in lab.nodes().values()))
        lab.reconfigure()
        lab.run("scancel", used, unused)
        lab.wait_for_job(used, "CANCELLED")
        lab.wait_for_job(unused, "CANCELLED")

    assert "getaddrinfo" not in (lab.cluster.log_dir / "slurmctld.log").read_text()
