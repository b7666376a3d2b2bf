"""The emulated cloud's workers, as real slurmd processes."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from slurm_tpu.emulator.cluster.host import Host
from slurm_tpu.emulator.cluster.network import Port
from slurm_tpu.emulator.cluster.watcher import Watcher
from slurm_tpu.worker.settings import METADATA_KEY, Settings

log = logging.getLogger(__name__)

BOOT_SECONDS = 1.0
"""With the delay of its registration, this makes Slurm see a boot that is clearly later than the request."""
HALT_TIMEOUT = 60
ADDRESS_REST = 15
"""slurmctld calls a lost host for 10 s to end its job. No real VM could take over its address so soon."""


class Worker(Protocol):
    @property
    def number(self) -> int: ...
    @property
    def count(self) -> int: ...
    @property
    def address(self) -> str: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def metadata(self) -> Mapping[str, str]: ...


class SlurmdMachines:
    """A context manager. What the cloud calls returns at once, and a thread does the work.

    With `cluster`, the workers of slices that another cluster owns run no slurmd.
    """

    def __init__(
        self, slurm_conf: Path, cluster: str | None = None, boot_seconds: float = BOOT_SECONDS
    ) -> None:
        self._slurm_conf, self._cluster, self._boot_seconds = slurm_conf, cluster, boot_seconds
        self._changed = threading.Condition()
        self._booting: dict[Host, float] = {}
        self._up: set[Host] = set()
        self._halting: list[Host] = []
        self._events: list[Callable[[], None]] = []
        self._pools: dict[Host, str] = {}
        self._by_address: dict[str, Host] = {}
        self._held: set[str] = set()
        self._all_held = self._closed = False
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self) -> SlurmdMachines:
        self._watchers_port = Port()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(60)
        for host in [*self._up, *self._halting]:
            host.kill()
        self._watchers_port.close()

    def boot(self, workers: Sequence[Worker]) -> None:
        with self._changed:
            self.halt(workers)
            for worker in workers:
                if name := self._slurm_name(worker):
                    settings = worker.metadata.get(METADATA_KEY)
                    notice = Settings.from_json(settings).notice if settings else 0
                    host = Host(self._slurm_conf, name, worker.address, notice)
                    self._by_address[worker.address] = host
                    self._pools[host] = worker.labels["slurm-tpu-pool"]
                    self._booting[host] = time.monotonic() + self._boot_seconds

    def halt(self, workers: Sequence[Worker]) -> None:
        """Kills slurmd, its steps and their jobs, with no word to slurmctld."""
        self._halt(worker.address for worker in workers)

    def give_notice(self, workers: Sequence[Worker]) -> None:
        self._tell_watchers(workers, Watcher.give_notice)

    def shut_down(self, workers: Sequence[Worker]) -> None:
        """Only the watcher is told. The rest of the host runs on until `halt`."""
        self._tell_watchers(workers, Watcher.shut_down)

    def crash(self, *names: str) -> None:
        """Halts these hosts while the cloud still shows them as healthy, and waits until they are dead."""
        with self._changed:
            hosts = {host for host in self._by_address.values() if host.name in names}
            self._halt([host.address for host in hosts])
            if not self._changed.wait_for(lambda: hosts.isdisjoint(self._halting), HALT_TIMEOUT):
                raise TimeoutError(f"{', '.join(names)} did not halt in {HALT_TIMEOUT} s")

    def hold(self, *names: str) -> None:
        """Keeps these hosts from booting until `release`; with no names, every host."""
        with self._changed:
            self._held.update(names)
            self._all_held |= not names

    def release(self) -> None:
        with self._changed:
            self._held, self._all_held = set(), False
            self._changed.notify_all()

    def is_halted(self, *names: str) -> bool:
        """Whether no process of these hosts is left, which takes a moment after `halt`."""
        with self._changed:
            return not any(host.name in names for host in (*self._up, *self._halting))

    @property
    def running(self) -> dict[str, str]:
        """The address of each host that has booted, by its Slurm name."""
        with self._changed:
            return {host.name: host.address for host in self._up}

    def _slurm_name(self, worker: Worker) -> str | None:
        cluster, pool, number = (worker.labels.get(f"slurm-tpu-{it}") for it in ("cluster", "pool", "slice"))
        if not pool or not number or self._cluster not in (None, cluster):
            return None
        return f"{pool}-{number}" if worker.count == 1 else f"{pool}-{number}-{worker.number}"

    def _tell_watchers(self, workers: Sequence[Worker], tell: Callable[[Watcher], None]) -> None:
        def event() -> None:
            with self._changed:
                pools = {self._pools.get(host) for host in hosts}
                # A job's first host may be on any slice of the pool.
                peers = [host for host in self._up if self._pools[host] in pools]
            watchers = {host: host.watcher(self._watchers_port.number) for host in peers}
            for watcher in watchers.values():
                watcher.wait_until_it_listens()
            for host in watchers.keys() & hosts:
                tell(watchers[host])

        with self._changed:
            hosts = [self._by_address[it.address] for it in workers if it.address in self._by_address]
            self._events.append(event)
            self._changed.notify_all()

    def _halt(self, addresses: Iterable[str]) -> None:
        with self._changed:
            for address in addresses:
                if host := self._by_address.pop(address, None):
                    self._booting.pop(host, None)
                    self._pools.pop(host)
                    self._up.discard(host)
                    self._halting.append(host)
            self._changed.notify_all()

    def _work(self) -> None:
        while step := self._next_step():
            try:
                step()
            except OSError:
                log.exception("an emulated host failed")

    def _kill(self, host: Host) -> None:
        try:
            host.kill()
        finally:
            with self._changed:
                self._halting.remove(host)
                self._changed.notify_all()

    def _next_step(self) -> Callable[[], None] | None:
        """Halts come first: a new slice may have been given the addresses of an old one."""
        with self._changed:
            while not self._closed:
                if self._halting:
                    return partial(self._kill, self._halting[0])
                if self._events:
                    return self._events.pop(0)
                free = (host for host in self._booting if not self._all_held and host.name not in self._held)
                host = next(free, None)
                if host and self._booting[host] <= time.monotonic():
                    del self._booting[host]
                    self._up.add(host)
                    return host.start
                self._changed.wait(self._booting[host] - time.monotonic() if host else None)
            return None
