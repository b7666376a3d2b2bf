"""One script of commands, on the simulated Slurm and on the real one. Their states must agree after each."""

import re
from types import SimpleNamespace

from slurm_tpu.config.load import load
from slurm_tpu.emulator.cluster.host import Host
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import NoAnswer, Programs, SlurmError
from slurm_tpu.slurm.version import installed_version
from tests.support.simulated_slurm import BOOT_SECONDS, SimulatedSlurm, Workers

# A line is the arguments of `scontrol update nodename=a-0-[0-1]`, unless it names a method of `Both`.
SCRIPT = """
state=drain reason=cooldown
state=idle
state=drain reason=cooldown
state=undrain
reconfigure
submit
nodeaddr=127.0.0.1,127.0.0.1
cancel
state=power_down_force reason=again
state=idle
state=resume
state=resume
state=fail reason=fan
state=resume
state=power_down
state=resume
reconfigure
submit
nodeaddr=127.0.0.1,127.0.0.1
boot
comment=note
state=idle
state=drain reason=repair
state=undrain
reconfigure
halt
cancel
state=down reason=lost
state=power_down_force reason=lost
state=drain reason=deleting
state=resume
state=power_down
state=drain reason=deleting
state=idle
state=resume
reconfigure
state=power_up
boot
submit
state=power_down_asap reason=retired
halt
state=down reason=lost
"""
ADDRESSES = {"a-0-0": "127.16.0.2", "a-0-1": "127.16.0.3"}


class Both:
    def __init__(self, lab):
        self.lab, self.hosts = lab, []
        self.clock = SimpleNamespace(now=0, time=lambda: self.clock.now)
        self.workers = Workers(self.clock)
        self.simulated = SimulatedSlurm(load(lab.cluster.config), self.clock, self.workers)
        self.simulated.version = installed_version(None)
        self.real = Programs(None, lab.environ)

    def update(self, *args):
        """Whether each took it."""
        return [takes(it, "update", "nodename=a-0-[0-1]", *args) for it in (self.simulated, self.real)]

    def reconfigure(self):
        self.simulated.scontrol("reconfigure")
        self.lab.reconfigure()

    def submit(self):
        self.simulated.submit("a")
        self.lab.hold_job("-p", "a")

    def cancel(self):
        job = self.simulated.jobs[len(self.simulated.jobs)]
        self.simulated.end(job, "CANCELLED")
        self.lab.run("scancel", job.id)

    def boot(self):
        for number, (name, address) in enumerate(ADDRESSES.items()):
            self.workers.boot(
                [SimpleNamespace(slice_name="lab-a-0", number=number, count=2, address=address)]
            )
            self.hosts.append(Host(self.lab.cluster.slurm_conf, name, address))
        self.clock.now += BOOT_SECONDS
        self.lab.start_hosts(self.hosts)

    def halt(self):
        self.workers.running.clear()
        while self.hosts:
            self.hosts.pop().kill()

    def agree(self):
        self.simulated.tick()
        return state_of(self.simulated) == state_of(self.real)


def takes(slurm, *args):
    try:
        slurm.run("scontrol", *args)
    except NoAnswer:
        raise
    except SlurmError:
        return False
    return True


def state_of(programs):
    """A pending job counts once the scheduler has passed it over, and so has given it a reason."""
    slurm = Controller(programs)
    hosts = [
        ({"allocated" if it == "mixed" else it for it in host.flags}, host.address, host.comment)
        + (() if host.takes_jobs or host.powering_down else (host.reason,))
        for host in slurm.hosts().values()
    ]
    jobs = {
        it.id: (it.state, it.restarts, it.pending and bool(it.reason)) for it in slurm.jobs(["a"]).values()
    }
    return hosts, jobs


def test_the_simulated_slurm_does_what_the_real_one_does(lab):
    lab = lab({"a": {"accelerator": "v5p-16"}})
    include = lab.dir / "slurm-tpu.conf"
    include.write_text(re.sub(r"Program=\S+", "Program=/bin/true", include.read_text()))
    # No hook writes a placeholder here, and slurmctld would pause whenever it called a node by its name.
    (lab.dir / "names").write_text(f"127.0.0.1 {' '.join(ADDRESSES)}\n")
    lab.cluster.environ.update(LD_PRELOAD="libnss_wrapper.so", NSS_WRAPPER_HOSTS=str(lab.dir / "names"))
    lab.restart_slurmctld()
    both = Both(lab)

    for number, line in enumerate(SCRIPT.strip().splitlines(), start=1):
        if "=" in line:
            simulated, real = both.update(*line.split())
            assert simulated == real, f"line {number}, {line}"
        else:
            getattr(both, line)()
        try:
            lab.wait_for(both.agree, timeout=40)
        except AssertionError:
            assert state_of(both.simulated) == state_of(both.real), f"line {number}, {line}"
