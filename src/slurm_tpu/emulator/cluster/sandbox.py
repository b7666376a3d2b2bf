"""A private Slurm cluster whose slices come from an emulated cloud."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from slurm_tpu.emulator.cluster.controller import Cluster
from slurm_tpu.emulator.cluster.machines import ADDRESS_REST, SlurmdMachines
from slurm_tpu.emulator.cluster.processes import Daemon


class Sandbox:
    """`stack` ends all that this starts. Call `configure`, then `cluster.start`."""

    def __init__(self, stack: ExitStack, name: str, settings: Settings, *, stock: bool = False) -> None:
        self.name = name
        self.cluster = stack.enter_context(Cluster(stock=stock))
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
        self.cluster.configure(self.whole_config(config), settings, lines)

    def whole_config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Whatever `config` says, the cloud is the emulated one."""
        cloud = {**config.get("cloud", {}), "credentials": "anonymous", "endpoint": self.url}
        quick = {} if self.cluster.stock else {"sync": {"interval": "1s"}}
        return {"cluster": self.name, "project": "my-project", **quick, **config, "cloud": cloud}

    def start_sync(self) -> None:
        self.stop_sync()
        self._sync = self.cluster.daemon("sync", *self.cluster.slurm_tpu, "sync", "--watch")

    def wait_until_sync_serves_prologs(self) -> None:
        """With `slurm.fast_start`, a job that comes sooner starts only at Slurm's 30 s check."""
        assert self._sync is not None
        self._sync.wait_until(lambda: any(self.cluster.dir.glob("state/prologs/*/lock")))

    def stop_sync(self) -> None:
        if self._sync:
            self._sync.kill()
