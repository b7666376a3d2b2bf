"""A running cluster whose workers start with nothing, and get a bundle and the key from the controller."""

import yaml

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.racked import RackedSite


def bare_site(stack, disks, pools, worker=None):
    home = {"mounts": [{"source": "ctl:/home", "target": "/home"}]}
    site = RackedSite(stack, disks, pools, home | (worker or {}))
    site.vms.bare = True
    config = yaml.safe_load(site.cluster.config.read_text())
    config["worker"]["key"] = {"controller_file": str(site.cluster.dir / "slurm.key")}
    site.cluster.config.write_text(yaml.safe_dump(config))
    site.run(*SLURM_TPU, "bundle", "--upload")
    site.start_slurmctld(site.controller)
    return site
