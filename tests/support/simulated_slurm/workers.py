"""The simulated hosts, whose slurmd starts a fixed time after they boot."""

BOOT_SECONDS = 20


class Workers:
    """The emulator's `Machines`: who is running, and since when."""

    def __init__(self, clock):
        self._clock = clock
        self.running = {}
        self.broken = set()
        """Slurm names of the hosts whose slurmd never starts."""
        self.on_halt = lambda worker: None
        self.on_notice = lambda name: None
        self.on_shutdown = lambda worker: None

    def boot(self, workers):
        for worker in workers:
            self.running[worker.address] = (worker, self._clock.time())

    def halt(self, workers):
        for worker in workers:
            self.on_halt(worker)
            del self.running[worker.address]

    def give_notice(self, workers):
        for name, worker, _ in self.with_slurmd():
            if worker in workers:
                self.on_notice(name)

    def shut_down(self, workers):
        for worker in workers:
            self.on_shutdown(worker)

    def with_slurmd(self):
        """Each as (Slurm name, worker, when it booted)."""
        for worker, booted_at in list(self.running.values()):
            name = worker.slice_name.removeprefix("lab-") + (f"-{worker.number}" if worker.count > 1 else "")
            if self._clock.time() >= booted_at + BOOT_SECONDS and name not in self.broken:
                yield name, worker, booted_at

    def alive(self, worker):
        return worker is not None and self.running.get(worker.address, (None,))[0] is worker

    def answering(self, endpoints):
        addresses = {worker.address for _, worker, _ in self.with_slurmd()}
        return {endpoint for endpoint in endpoints if endpoint[0] in addresses}
