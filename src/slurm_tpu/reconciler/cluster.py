"""All that a reconcile works with."""

import socket
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

from slurm_tpu.config.schema import Config
from slurm_tpu.core.clock import Clock
from slurm_tpu.core.errors import Error
from slurm_tpu.core.fleet import Fleet
from slurm_tpu.core.hosts import Host
from slurm_tpu.core.names import controller_label
from slurm_tpu.core.site import Site
from slurm_tpu.gcp.cloud import Cloud
from slurm_tpu.gcp.retry import Retry
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.probe import Endpoint
from slurm_tpu.state.lock import Lock
from slurm_tpu.state.store import StateStore


@dataclass(frozen=True)
class Cluster:
    config: Config
    site: Site
    slurm: Controller
    cloud: Cloud
    store: StateStore
    lock: Lock
    clock: Clock
    probe: Callable[[Collection[Endpoint]], Collection[Endpoint]]

    @cached_property
    def fleet(self) -> Fleet:
        name, controllers = self.site.cluster_name, self.site.controllers
        fleet = self.config.fleet(controller_label(name, controllers[0]) if name and controllers else None)
        return replace(fleet, message_timeout=self.site.message_timeout)

    def hosts(self) -> dict[str, Host]:
        return self.slurm.hosts(self.config.slurm.health_check_reasons)

    def retrying(self, retry: Retry) -> "Cluster":
        return replace(self, cloud=Cloud(replace(self.cloud.project, retry=retry)))

    def other_host_in_control(self) -> str | None:
        """With a backup controller each host has its own lock and database, so only one of them may act."""
        if len(self.site.controllers) < 2:
            return None
        host = self.slurm.in_control()
        here = (socket.gethostname().partition(".")[0], "localhost")
        return None if host is None or host.partition(".")[0] in here else host

    def insist_on_control(self) -> None:
        if host := self.other_host_in_control():
            raise NotInControl(host)


class NotInControl(Error):
    def __init__(self, host: str) -> None:
        super().__init__(f"{host} is the controller in charge; run this there")
        self.host = host
        self.standing_by = f"standing by: {host} is the controller in charge"


Current = Callable[[], Cluster]
"""The cluster with the config as it is now. A process that waits must ask again for each reconcile. That
covers all slices, and with yesterday's config it would delete the pool that was added today."""
