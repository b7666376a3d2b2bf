"""A cluster on a `Rack`: the controllers are emulated hosts, and workers boot from their startup script."""

import re
import shutil
import subprocess
from contextlib import closing

from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from slurm_tpu.emulator.cluster.controller import Cluster
from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.hosts import GATEWAY, NETWORK, Rack
from tests.support.vms import Vms
from tests.support.waiting import wait_for

ZONE = "europe-west4-a"
BACKUP = "10.77.255.253"
_WORKER = {
    "key": {"file": "/mnt/keys/key"},
    "mounts": [{"source": "ctl:/keys", "target": "/mnt/keys"}, {"source": "ctl:/home", "target": "/home"}],
}
_CONTROLLER = """
sed -i "s/^[0-9.]* $0$/$1 $0/" /etc/hosts
ip address replace $1/16 dev rack
groupadd --gid=7100 physics
useradd --create-home --uid=7001 --groups=physics ada
useradd --create-home --uid=7002 bob
install -d -o slurm /var/lib/slurm-tpu /run/slurmctld
chown -R slurm: "$2/log" "$2/slurmctld" "$2/slurm.key"
"""


class RackedSite:
    """With `backup`, slurm.conf names a second controller, which shares Slurm's state but not ours.

    A `stock` site has Slurm's own timers, and leaves our files to `apply`.
    """

    def __init__(
        self, stack, disks, pools, worker=None, *, chipless=(), backup=False, munge=True, stock=False
    ):
        self._stack, self._rack = stack, stack.enter_context(Rack(disks))
        self.cluster = cluster = stack.enter_context(Cluster(stock=stock))
        exports = cluster.dir / "exports"
        (exports / "home").mkdir(parents=True)
        (exports / "keys").mkdir(mode=0o700)
        shutil.copy(cluster.dir / "munge.key", exports / "keys/key")
        shutil.copy(cluster.dir / "munge.key", cluster.dir / "slurm.key")
        self.vms = stack.enter_context(closing(Vms(self._rack, exports, chipless)))
        settings = Settings(address_range=NETWORK, vm_order_is_worker_order=False)
        self.cloud = self.vms.cloud = Cloud(settings, machines=self.vms)
        (cluster.write_site if stock else cluster.configure)(
            {
                "cluster": "lab",
                "project": "my-project",
                "state_dir": "/var/lib/slurm-tpu",
                "cloud": {
                    "credentials": "anonymous",
                    "endpoint": stack.enter_context(Server(self.cloud)).url,
                },
                "worker": _WORKER | (worker or {}),
                "pools": {name: {"zones": [ZONE], **pool} for name, pool in pools.items()},
            },
            {
                "SlurmctldHost": f"ctl({GATEWAY})",
                "CommunicationParameters": "NoCtldInAddrAny",
                "SlurmUser": "slurm",
                "SlurmctldPidFile": "/run/slurmctld/pid",
                "DebugFlags": None,
                **({} if munge else {"AuthType": "auth/slurm", "CredType": "cred/slurm", "AuthInfo": None}),
            },
            [f"SlurmctldHost=backup({BACKUP})", "SlurmctldTimeout=10"] if backup else [],
        )
        if not (cgroup_conf := cluster.dir / "cgroup.conf").exists():
            cgroup_conf.write_text("CgroupPlugin=cgroup/v1\n")  # Unused, but the hosts have none to detect.
        self.controller = self._controller("ctl", GATEWAY)
        self.backup = self._controller("backup", BACKUP) if backup else None

    def start_slurmctld(self, host):
        log = self._stack.enter_context((self.cluster.log_dir / f"slurmctld-{host.name}.log").open("a"))
        conf = {"SLURM_CONF": str(self.cluster.slurm_conf)}
        host.spawn("slurmctld", "-D", user="slurm", env=conf, stdout=log, stderr=subprocess.STDOUT)
        wait_for(lambda: f"at {host.name} is UP" in self.run("scontrol", "ping", check=False))

    def run(self, *command, user=None, on=None, **options):
        env = {"SLURM_CONF": str(self.cluster.slurm_conf), "HOME": f"/home/{user}", "JAX_PLATFORMS": "cpu"}
        env["SLURM_TIME_FORMAT"] = "%s"
        home = ["env", f"--chdir=/home/{user}"] if user else []
        return (on or self.controller).run(*home, *command, user=user, env=env, **options)

    def tpu(self, *args, **options):
        return self.run(*SLURM_TPU, *args, **options)

    def srun(self, pool, script, user="ada"):
        return self.run("srun", "--quiet", "-p", pool, "sh", "-ec", script, user=user).splitlines()

    def sbatch(self, pool, script, *flags):
        return self.run("sbatch", "--parsable", "-p", pool, *flags, "--wrap", script, user="ada").strip()

    def prove_it_still_works(self, *pools):
        """After a reconfigure, every slice of these pools takes another job."""
        self.run("scancel", "--user=ada")
        self.run("scontrol", "reconfigure")
        wait_for(lambda: " is UP" in self.run("scontrol", "ping", check=False))
        slices = {}
        for name in self.run("sinfo", "-hN", "-p", ",".join(pools), "-o%N").split():
            slices.setdefault(tuple(name.split("-")[:2]), []).append(name)
        jobs = [
            self.sbatch(pool, "true", f"-N{len(it)}", "-w", ",".join(it)) for (pool, _), it in slices.items()
        ]
        wait_for(lambda: all(self.show("job", job, "JobState") == "COMPLETED" for job in jobs), timeout=200)

    def show(self, kind, name, key):
        shown = self.run("scontrol", "-o", "show", kind, name)
        return re.search(rf"\b{key}=(.*?)(?= \w+=|$)", shown)[1].strip()

    def output(self, job):
        return self.run("cat", f"/home/ada/slurm-{job}.out", check=False)

    def logs(self):
        lines = []
        for log in self.cluster.log_dir.iterdir():
            lines += [log.name, *log.read_text().splitlines()[-20:]]
        for vm in list(self.vms.running.values()):
            lines += [vm.worker.vm_name, vm.logs()]
        return "\n".join(lines)

    def _controller(self, name, address):
        """On the rack's own network stack, where the emulator's loopback is."""
        folder = self.cluster.dir
        host = self._rack.host(name, shares={folder: folder, "/home": folder / "exports/home"})
        host.run("sh", "-ec", _CONTROLLER, name, address, folder)
        return host
