"""`sbatch` to the first task on hosts that start with nothing, and boot from their startup script."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from random import Random

import yaml

from benchmarks.jobs import TICK
from benchmarks.report import Figures
from benchmarks.runner import busy
from benchmarks.site import LATENCY, api_and_settings
from slurm_tpu.core import prologs
from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.racked import RackedSite
from tests.support.waiting import wait_for

JOBS, CREATE_SECONDS, TIMEOUT = 3, (4, 8), 200
HOSTS_MADE_IN = 3.5
"""The emulated hosts are made this long after the cloud asks for them."""
_RESTART = """
pid=$(cat /run/slurmctld/pid 2>/dev/null) && kill "$pid"
while [ -n "$pid" ] && grep -qs '^State:.[^Z]' "/proc/$pid/status"; do sleep 0.1; done
exec setpriv --reuid=slurm --regid=slurm --init-groups slurmctld >/dev/null 2>&1
"""


def first_tasks(stack: ExitStack, column: str, chance: Random) -> Iterator[Figures]:
    """Each job gets a new slice. Its four hosts fetch the bundle, mount /home, and are sent the key."""
    api, slurm = api_and_settings(column)
    pool = {"api": api, "accelerator": "v6e-16", "slices": JOBS, "cpus": 1, "memory_mb": 100}
    with busy():
        site = _stock_site(stack, pool, slurm)
    for number in range(JOBS):
        create = chance.uniform(*CREATE_SECONDS)
        site.cloud.configure(latency=LATENCY, create_seconds=create, boot_lead_seconds=HOSTS_MADE_IN)
        time.sleep(chance.uniform(0, TICK))
        try:
            seconds = _first_task(site, f"began-{number}")
        except AssertionError as error:
            raise RuntimeError(f"{error}\n{site.logs()}") from None
        yield {"`sbatch` to the first task, with the real boot from a bundle": {"seconds": seconds}}


def _first_task(site: RackedSite, file_name: str) -> float:
    """The job goes on running, so that the next needs another slice."""
    began, earlier = site.cluster.dir / "exports/home/ada" / file_name, set(site.vms.running)
    with busy():  # Four hosts that boot take two cores.
        submitted = time.time()
        site.sbatch("a", f"srun sh -c 'date +%s.%N >> {file_name}'; sleep infinity")
        wait_for(lambda: set(site.vms.running) - earlier, "a new host", timeout=TIMEOUT)
        vms = site.vms.of(site.vms.running[min(set(site.vms.running) - earlier)].worker.slice_name)
        assert not any(vm.boot_status() for vm in vms), "a boot failed"
    times = wait_for(lambda: began.exists() and began.read_text().split(), "a task", timeout=TIMEOUT)

    # The cloud's time runs from the request for the VMs until it starts the first one's script.
    asked = max(it.time for it in site.cloud.calls() if it.method.endswith((".create", ".createInstances")))
    return min(map(float, times)) - submitted - (min(vm.script_began for vm in vms) - asked)


def _stock_site(stack: ExitStack, pool: Mapping[str, object], slurm: Mapping[str, object]) -> RackedSite:
    disks = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    site = RackedSite(stack, disks, {"a": pool}, stock=True)
    site.vms.bare, cluster = True, site.cluster
    worker = {
        "mounts": [{"source": "ctl:/home", "target": "/home"}],
        "key": {"controller_file": str(cluster.dir / "slurm.key")},
    }
    ours = {"worker": worker, "slurm": {"restart_command": ["sh", "-c", _RESTART], **slurm}}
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
    if slurm:
        lock = f"/var/lib/slurm-tpu/{prologs.FOLDER}/ctl/{prologs.LOCK}"
        wait_for(lambda: site.run("sh", "-c", f"[ ! -e {lock} ] || echo there"), "sync to serve prologs")
    return site
