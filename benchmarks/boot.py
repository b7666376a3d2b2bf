"""`sbatch` to the first task on hosts that start with nothing, and boot from their startup script."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random

import yaml

from benchmarks.jobs import CREATE_SECONDS, TICK
from benchmarks.report import Figures
from benchmarks.runner import busy
from benchmarks.site import LATENCY
from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.racked import RackedSite
from tests.support.waiting import wait_for

HOSTS_MADE_IN = 3.5
"""The emulated hosts are made this long after the cloud asks for them."""
_RESTART = """
pid=$(cat /run/slurmctld/pid 2>/dev/null) && kill "$pid"
while [ -n "$pid" ] && grep -qs '^State:.[^Z]' "/proc/$pid/status"; do sleep 0.1; done
exec setpriv --reuid=slurm --regid=slurm --init-groups slurmctld >/dev/null 2>&1
"""


def first_task(stack: ExitStack, api: str, chance: Random) -> Figures:
    """Each of four hosts fetches the bundle, mounts /home, and is sent the key by the controller."""
    create = chance.uniform(*CREATE_SECONDS)
    with busy:
        site = _stock_site(stack, {"api": api, "accelerator": "v6e-16", "cpus": 1, "memory_mb": 100})
    site.cloud.configure(latency=LATENCY, create_seconds=create, boot_lead_seconds=HOSTS_MADE_IN)
    began = site.cluster.dir / "exports/home/ada/began"

    time.sleep(chance.uniform(0, TICK))
    with busy:  # Four hosts that boot take both cores.
        submitted = time.time()
        site.sbatch("a", "srun sh -c 'date +%s.%N >> began'")
        try:
            times = wait_for(lambda: began.exists() and began.read_text().split(), "a task", timeout=200)
        except AssertionError as error:
            raise RuntimeError(f"{error}\n{site.logs()}") from None

    # The cloud's time ends when it starts the first host's script.
    asked = max(it.time for it in site.cloud.calls() if it.method.endswith((".create", ".createInstances")))
    clouds = min(vm.script_began for vm in site.vms.of("lab-a-0")) - asked
    seconds = min(map(float, times)) - submitted - clouds
    return {"`sbatch` to the first task, with the real boot from a bundle": {"seconds": seconds}}


def _stock_site(stack: ExitStack, pool: dict[str, object]) -> RackedSite:
    disks = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    site = RackedSite(stack, disks, {"a": pool}, stock=True)
    site.vms.bare, cluster = True, site.cluster
    worker = {
        "mounts": [{"source": "ctl:/home", "target": "/home"}],
        "key": {"controller_file": str(cluster.dir / "slurm.key")},
    }
    ours = {"worker": worker, "slurm": {"restart_command": ["sh", "-c", _RESTART]}}
    cluster.config.write_text(yaml.safe_dump(yaml.safe_load(cluster.config.read_text()) | ours))
    with cluster.slurm_conf.open("a") as conf:
        conf.write("NodeName=cpu0 NodeAddr=127.0.0.2\nPartitionName=cpu Nodes=cpu0 Default=YES\n")
    site.run("sh", "-c", _RESTART)
    wait_for(lambda: " is UP" in site.run("scontrol", "ping", check=False))
    site.run(*SLURM_TPU, "bundle", "--upload")
    site.run(*SLURM_TPU, "apply")
    log = stack.enter_context((cluster.log_dir / "sync.log").open("w"))
    environ = {"SLURM_CONF": str(cluster.slurm_conf)}
    site.controller.spawn(*SLURM_TPU, "sync", "--watch", user="slurm", env=environ, stdout=log, stderr=log)
    return site
