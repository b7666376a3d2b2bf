"""A private Slurm cluster whose slices come from an emulated cloud."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from slurm_tpu.emulator.cluster.controller import Cluster
from slurm_tpu.emulator.cluster.machines import ADDRESS_REST, SlurmdMachines
from slurm_tpu.emulator.cluster.processes import SLURM_TPU, Daemon


class Sandbox:
    """`stack` ends all that this starts. Call `configure`, then `cluster.start`."""

    def __init__(self, stack: ExitStack, name: str, settings: Settings) -> None:
        self.name = name
        self.cluster = stack.enter_context(Cluster())
        self.machines = stack.enter_context(SlurmdMachines(self.cluster.slurm_conf, name))
        self.cloud = Cloud(replace(settings, address_rest_seconds=ADDRESS_REST), machines=self.machines)
        self.url = stack.enter_context(Server(self.cloud)).url
        self._sync: Daemon | None = None
        stack.callback(self.cluster.kill)
        stack.callback(self.stop_sync)

    def configure(
        self,
        config: Mapping[str, Any],
        settings: Mapping[str, object] | None = None,
        lines: Sequence[str] = (),
    ) -> None:
        """As `Cluster.configure`. Whatever `config` says, the cloud is the emulated one."""
        cloud = {**config.get("cloud", {}), "credentials": "anonymous", "endpoint": self.url}
        whole = {
            "cluster": self.name,
            "project": "my-project",
            "sync": {"interval": "1s"},
            **config,
            "cloud": cloud,
        }
        self.cluster.configure(whole, settings, lines)

    def start_sync(self) -> None:
        self.stop_sync()
        self._sync = self.cluster.daemon("sync", *SLURM_TPU, "sync", "--watch")

    def stop_sync(self) -> None:
        if self._sync:
            self._sync.kill()
