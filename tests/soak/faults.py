"""What goes wrong during the soak. Each method returns whether it found something to do."""

from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support.waiting import wait_for

KINDS = (
    *("preemption", "preemption", "preemption_with_notice", "stockout", "damaged_reply", "damaged_reply"),
    *("killed_hook", "killed_sync", "reconfigure", "restart", "lost_state_database"),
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
        call = self._chance.choice(["*", "create|insert|createInstances", "delete", "list", "get", "batch"])
        mode = self._chance.choice(["lost_reply", "late_error", "missing_part", "error"])
        self._lab.cloud.fail(call, mode=mode, times=self._chance.randint(1, 3))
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
