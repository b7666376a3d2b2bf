"""A cluster that its site has run for years, on which slurm-tpu is not installed yet."""

import os
import pwd
import socket
import sys
import threading
from contextlib import suppress
from functools import cache

import pytest
import yaml

from slurm_tpu.emulator.cluster.processes import ClusterError, program
from slurm_tpu.render.scheduling import TOPOLOGY_PER_PARTITION
from slurm_tpu.slurm.version import installed_version
from tests.support.lab import POOL, Lab
from tests.support.packaging import CHECKOUT, install

ONE_HOST = {"accelerator": "v6e-4"}

# The test owns slurmctld, so the restart command asks the test, much as systemctl asks systemd.
_RESTART = """#!{python}
import socket, sys
with socket.socket(socket.AF_UNIX) as manager:
    manager.connect({path!r})
    sys.exit(manager.makefile().read() or None)
"""

_WRITE_HOSTS = """#!/bin/sh
[ -z "$SLURM_STEP_ID" ] || exit 0
hosts={dir}/work/hosts-$SLURM_JOB_ID
echo "127.0.0.1 localhost $(hostname)" > $hosts
SLURM_CONF={dir}/slurm.conf sinfo -hN -n $SLURM_JOB_NODELIST -o '%o %N' >> $hosts
echo export NSS_WRAPPER_HOSTS=$hosts
echo export LD_PRELOAD=libnss_wrapper.so
"""


@cache
def slurm_version():
    return installed_version(None) or (0, 0)


under_a_tree = pytest.mark.skipif(slurm_version() >= TOPOLOGY_PER_PARTITION, reason="a slice is a block here")
with_topology_yaml = pytest.mark.skipif(slurm_version() < TOPOLOGY_PER_PARTITION, reason="needs Slurm 25.05")


class BareLab(Lab):
    """`start` writes slurm-tpu.yaml and the site's files, and leaves the rest to `apply`."""

    def __init__(self, stack, **options):
        super().__init__(stack, **options)
        self.restarts = 0
        self.restart_command = self.dir / "restart-slurmctld"
        self.restart_command.write_text(
            _RESTART.format(python=sys.executable, path=str(self.dir / "manager.sock"))
        )
        self.restart_command.chmod(0o755)

    def configure(self, config, settings=None, lines=()):
        slurm = {"restart_command": [str(self.restart_command)], **config.get("slurm", {})}
        self.cluster.write_site(self.whole_config({**config, "slurm": slurm}), settings, lines)
        self._serve_restarts()

    @property
    def must_restart(self):
        return self.run(program("slurmctld"), "-V").split()[1] < "23.11"

    def edit(self, **keys):
        config = yaml.safe_load(self.cluster.config.read_text()) | keys
        config["pools"] = {name: POOL | pool for name, pool in config["pools"].items()}
        self.cluster.config.write_text(yaml.safe_dump(config, sort_keys=False))

    def try_tpu(self, *args):
        return self.attempt(*self.cluster.slurm_tpu, *args)

    def slurm_files(self):
        """What is beside slurm.conf, but for the config that people edit and the daemons' own files."""
        return {
            path.name: (path.read_bytes(), path.stat().st_mode)
            for path in self.dir.iterdir()
            if path.is_file() and path != self.cluster.config and path.suffix not in (".pid", ".seed", ".log")
        }

    def _serve_restarts(self):
        manager = socket.socket(socket.AF_UNIX)
        manager.bind(str(self.dir / "manager.sock"))
        manager.listen()
        thread = threading.Thread(target=self._serve, args=[manager])
        thread.start()
        self._stack.callback(manager.close)
        self._stack.callback(thread.join)
        self._stack.callback(manager.shutdown, socket.SHUT_RDWR)

    def _serve(self, manager):
        while True:
            try:
                caller, _ = manager.accept()
            except OSError:
                return
            with caller, suppress(BrokenPipeError):
                self.restarts += 1
                try:
                    self.restart_slurmctld()
                except ClusterError as error:
                    caller.sendall(str(error).encode())


class StockLab(BareLab):
    """Slurm's own timers, and a package that `apply` installs. As root, SlurmUser is another account."""

    def __init__(self, stack, *, source=CHECKOUT, **options):
        super().__init__(stack, stock=True, **options)
        self.slurm_user = pwd.getpwnam("daemon") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        for name in ("slurmctld", "state", "log"):
            os.chown(self.dir / name, self.slurm_user.pw_uid, self.slurm_user.pw_gid)
        self.install(source)

    def install(self, source):
        """The first time, or as an upgrade."""
        self.cluster.slurm_tpu = (str(install(source, self.dir / "opt")),)

    def start(self, pools, *, slurm_conf=None, **options):
        """The emulated hosts have this machine's hardware, so the pools declare little."""
        pools = {name: {"cpus": 1, "memory_mb": 100, **pool} for name, pool in pools.items()}
        user = {"SlurmUser": self.slurm_user.pw_name, "SlurmctldPidFile": self.dir / "slurmctld/pid"}
        if self.must_restart:
            user["TaskProlog"] = self._give_jobs_a_hosts_file()
        super().start(pools, slurm_conf=user | (slurm_conf or {}), site_nodes=1, **options)
        self.tpu("apply")
        self.start_sync()
        return self

    def _give_jobs_a_hosts_file(self):
        """A real worker writes its job's nodes into /etc/hosts, and an emulated one has no such file.

        Before 23.11 `srun` needs those lines once slurmctld has restarted, which forgets the job's addresses.
        """
        prolog = self.dir / "write-hosts"
        prolog.write_text(_WRITE_HOSTS.format(dir=self.dir))
        prolog.chmod(0o755)
        return prolog
