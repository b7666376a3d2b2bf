"""A Google Cloud project, and the way to reach it."""

from dataclasses import dataclass, field

from slurm_tpu.core.clock import Clock
from slurm_tpu.gcp.client import Client
from slurm_tpu.gcp.discovery import Service, service
from slurm_tpu.gcp.late_zones import LateZones
from slurm_tpu.gcp.retry import Retry
from slurm_tpu.gcp.transport import Transport


@dataclass(frozen=True)
class Project:
    id: str
    endpoint: str | None
    transport: Transport
    clock: Clock
    retry: Retry
    trace: bool
    late_zones: LateZones = field(default_factory=LateZones)

    def service(self, name: str, version: str) -> Service:
        return service(name, version, self.endpoint)

    def client(self, api: Service) -> Client:
        return Client(self.transport, api.batch_url, self.clock, self.retry, self.trace)
