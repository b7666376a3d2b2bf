"""What goes wrong during the soak. Each method returns whether it found something to do."""

import os
import signal

from slurm_tpu.state.holder import read_holder
from slurm_tpu.state.lock import LOCK_NAME
from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support.waiting import wait_for

KINDS = (
    *("preemption", "preemption", "preemption_with_notice", "stockout", "damaged_reply", "damaged_reply"),
    *("killed_hook", "killed_sync", "reconfigure", "restart", "lost_state_database"),
    *("odd_error", "unhealthy_slice"),
)
SLOW_KINDS = ("stopped_sync", "failing_zone", "denied_creates")
"""Each delays jobs by a minute or more, so a soak has them once, and a short one not at all."""
CREATES = "create|insert|createInstances"
ODD_ERRORS = (
    ("list", {"mode": "proxy", "status": 403}),
    ("list", {"mode": "trickle"}),
    ("list", {"mode": "silence"}),
    (CREATES, {"mode": "provisioning"}),
    (CREATES, {"status": 503, "message": "ZONE_RESOURCE_POOL_EXHAUSTED"}),
    (CREATES, {"status": 429, "message": "Quota exceeded for requests per minute", "retry_after": 20}),
    (CREATES, {"status": 400, "message": "Something new went wrong: \ud800"}),
)


class Faults:
    def __init__(self, lab, jobs, chance, zones):
        self._lab, self._jobs, self._chance, self._zones = lab, jobs, chance, zones

    def preemption(self, notice=False):
        lab = self._lab
        running = [
            it for it in lab.cloud.slices() if it.running and it.labels.get("slurm-tpu-cluster") == lab.name
        ]
        if not running:
            return False
        victim, gate = self._chance.choice(running), lab.work / "preempting"
        hosts = [name for name, address in lab.machines.running.items() if address in victim.addresses]
        gate.touch()
        try:
            if hosts and not self._jobs.none_is_ending(hosts):
                return False
            if notice and hosts:
                lab.update(self._chance.choice(hosts), state="down", reason=PREEMPTION_NOTICE)
            lab.cloud.preempt(victim.zone, victim.name)
            wait_for(lambda: lab.machines.is_halted(*hosts))
        except (LookupError, ValueError):  # It was deleted meanwhile.
            return False
        finally:
            gate.unlink()
        return True

    def preemption_with_notice(self):
        return self.preemption(notice=True)

    def stockout(self):
        self._lab.cloud.stockout(self._chance.choice(self._zones), times=self._chance.randint(1, 3))
        return True

    def damaged_reply(self):
        call = self._chance.choice(["*", CREATES, "delete", "list", "get", "batch"])
        mode = self._chance.choice(["lost_reply", "late_error", "missing_part", "error"])
        self._lab.cloud.fail(call, mode=mode, times=self._chance.randint(1, 3))
        return True

    def odd_error(self):
        call, fault = self._chance.choice(ODD_ERRORS)
        self._lab.cloud.fail(call, zone=self._chance.choice(self._zones), **fault)
        return True

    def denied_creates(self):
        """Enough of them to pause a pool, which must then open by itself."""
        denied = {"status": 403, "message": "Permission denied on the project"}
        for pool in ("onetpu", "onecompute"):
            self._lab.cloud.fail(CREATES, f"{self._lab.name}-{pool}-*", times=4 * len(self._zones), **denied)
        return True

    def failing_zone(self):
        self._lab.cloud.fail(CREATES, zone=self._chance.choice(self._zones), status=503, times=8)
        return True

    def unhealthy_slice(self):
        cloud = self._lab.cloud
        ours = [
            it for it in cloud.slices() if it.running and it.labels.get("slurm-tpu-cluster") == self._lab.name
        ]
        try:
            victim = self._chance.choice(ours)
            cloud.set_health(victim.zone, victim.name, "UNHEALTHY_MAINTENANCE")
        except (LookupError, ValueError):  # There is none, or it is on the API that has no health.
            return False
        return True

    def stopped_sync(self):
        """Only while it holds the lock. Whoever waits must kill it, and its service then restarts it."""
        lock = self._lab.dir / "state" / LOCK_NAME
        holder = read_holder(lock)
        if holder is None or not self._lab.is_ours(holder.pid, b"sync"):
            return False
        os.kill(holder.pid, signal.SIGSTOP)
        self._lab.attempt(*self._lab.cluster.slurm_tpu, "sync", timeout=240)
        self._lab.start_sync()
        return True

    def killed_hook(self):
        return self._lab.kill_hooks() > 0

    def killed_sync(self):
        self._lab.start_sync()
        return True

    def reconfigure(self):
        self._lab.reconfigure()
        return True

    def restart(self):
        self._lab.restart_slurmctld()
        return True

    def lost_state_database(self):
        (self._lab.dir / "state" / "ledger.db").unlink(missing_ok=True)
        return True
