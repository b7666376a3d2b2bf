"""A cluster that its site has run for years, on which slurm-tpu is not installed yet."""

import socket
import sys
import threading
from contextlib import suppress

import yaml

from slurm_tpu.emulator.cluster.processes import SLURM_TPU, ClusterError
from tests.support.lab import POOL, Lab

ONE_HOST = {"accelerator": "v6e-4"}

# The test owns slurmctld, so the restart command asks the test, much as systemctl asks systemd.
_RESTART = """#!{python}
import socket, sys
with socket.socket(socket.AF_UNIX) as manager:
    manager.connect({path!r})
    sys.exit(manager.makefile().read() or None)
"""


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
        """With a pool of single hosts, `render` adds only the include and its line, which go again."""
        slurm = {"restart_command": [str(self.restart_command)], **config.get("slurm", {})}
        super().configure({**config, "slurm": slurm, "pools": {"none": POOL | ONE_HOST}}, settings, lines)
        (self.dir / "slurm-tpu.conf").unlink()
        conf = self.cluster.slurm_conf
        conf.write_text(conf.read_text().removesuffix("\nInclude slurm-tpu.conf\n"))
        self.edit(pools=config["pools"])
        self._serve_restarts()

    @property
    def must_restart(self):
        return self.run("sinfo", "--version").split()[1] < "23.11"

    def edit(self, **keys):
        config = yaml.safe_load(self.cluster.config.read_text()) | keys
        config["pools"] = {name: POOL | pool for name, pool in config["pools"].items()}
        self.cluster.config.write_text(yaml.safe_dump(config, sort_keys=False))

    def try_tpu(self, *args):
        return self.attempt(*SLURM_TPU, *args)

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
