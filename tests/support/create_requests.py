"""The Google layer joined to an emulated cloud, on a clock that moves only when something sleeps."""

from dataclasses import replace

import requests

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.cloud import Location, Phase, Ref
from slurm_tpu.emulator.cloud import Cloud, Settings
from slurm_tpu.gcp.backend import CreateRequest
from slurm_tpu.gcp.cloud import connect
from tests.support.emulator import CloudAdapter, ManualClock

ZONE = "europe-west4-a"
PROJECT = "my-project"


class SleeplessClock(ManualClock):
    time = monotonic = ManualClock.__call__
    sleep = ManualClock.advance


def ownership(number=0, cluster="lab", pool="big"):
    return {"slurm-tpu-cluster": cluster, "slurm-tpu-pool": pool, "slurm-tpu-slice": str(number)}


def order(number=0, *, zone=ZONE, labels=None, wait=0, attempt="first", **settings):
    pool = PoolConfig(**{"accelerator": "v6e-16", "zones": [zone], **settings})
    labels = labels or ownership(number)
    name = f"{labels['slurm-tpu-cluster']}-{labels['slurm-tpu-pool']}-{number}"
    return CreateRequest(
        Ref(Location(pool.api, zone), name), pool, labels, {"startup-script": "boot"}, attempt, wait
    )


class Bench:
    """`google` is the emulator and `cloud` our client. The methods do what the loop does."""

    def __init__(self, **settings):
        self.clock = SleeplessClock()
        self.google = Cloud(Settings(**settings), self.clock)
        session = requests.Session()
        session.mount("http://", CloudAdapter(self.google))
        config = CloudConfig(credentials="anonymous", endpoint="http://127.0.0.1:9")
        self.cloud = connect(PROJECT, config, clock=self.clock, session=session)

    def see(self, ref, **options):
        listing = self.cloud.list([ref.location], **options)
        assert not listing.unreadable, listing.unreadable
        (found,) = [each for each in listing.slices if each.ref == ref] or [None]
        return found

    def finish(self, progress):
        """The fault that a request ends with, if any."""
        ended = self.cloud.wait(progress.operations, self.clock.time() + 30).values()
        return next((each.fault for each in (progress, *ended) if each.fault), None)

    def step(self, order):
        return self.cloud.create([replace(order, begun=self.see(order.ref))])[order.ref]

    def create(self, order):
        for _ in range(3):
            fault = self.finish(self.step(order))
            self.clock.advance(5)
            if fault or self.see(order.ref).phase is not Phase.UNFINISHED:
                return fault
        raise AssertionError("still unfinished")

    def delete(self, ref, **options):
        for _ in range(10):
            if not (found := self.see(ref, **options)):
                return
            if found.phase is not Phase.DELETING:
                self.finish(self.cloud.delete([found])[ref])
            self.clock.advance(5)
        raise AssertionError(f"{found} is still there")
