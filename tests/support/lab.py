"""Real Slurm, the real hooks and an emulated cloud, with words for asking what they do."""

import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from slurm_tpu.core.hostlist import expand
from slurm_tpu.core.names import slice_of_node
from slurm_tpu.emulator.cloud import Settings
from slurm_tpu.emulator.cluster.host import Host
from slurm_tpu.emulator.cluster.sandbox import Sandbox
from tests.support.waiting import wait_for

ZONE = "us-east5-a"
POOL = {"accelerator": "v6e-16", "zones": [ZONE]}
QUICK_CLOUD = {"create_seconds": 0.3, "delete_seconds": 0.2, "stockout_seconds": 0.2}


@dataclass(frozen=True)
class Job:
    state: str
    nodes: list[str]
    partition: str
    restarts: int
    reason: str
    admin_comment: str
    comment: str


@dataclass(frozen=True)
class Node:
    states: frozenset[str]
    """As in {"IDLE", "CLOUD", "POWERED_DOWN"}."""
    address: str
    reason: str


class Lab(Sandbox):
    """See also `Sandbox`, and `Cluster` for stopping and starting slurmctld."""

    wait_for = staticmethod(wait_for)

    def __init__(self, stack, *, emulator=None, stock=False):
        super().__init__(stack, "lab", Settings(**QUICK_CLOUD | (emulator or {})), stock=stock)
        self.resumed_by_hand = set()
        self._stack = stack
        self.dir, self.environ = self.cluster.dir, self.cluster.environ
        self.work = self.dir / "work"

    def start(self, pools, *, config=None, slurm_conf=None, lines=(), files=None, site_nodes=0, sync=False):
        """
        pools       the config's, each on top of POOL
        config      its other top-level keys
        slurm_conf  settings that replace the private cluster's; None removes one
        lines       more lines for slurm.conf
        files       the site's files beside slurm.conf, by name; scripts are made executable
        site_nodes  how many always-on nodes (cpu0, cpu1, ...) the default partition `cpu` has
        sync        whether `slurm-tpu sync --watch` runs
        """
        for name, text in (files or {}).items():
            (self.dir / name).write_text(text)
            (self.dir / name).chmod(0o755 if text.startswith("#!") else 0o644)
        hosts = [Host(self.cluster.slurm_conf, f"cpu{n}", f"127.1.0.{n + 1}") for n in range(site_nodes)]
        cpus = 1 if self.cluster.stock else 2
        site = [f"NodeName={host.name} NodeAddr={host.address} CPUs={cpus} RealMemory=1000" for host in hosts]
        if hosts:
            site.append(f"PartitionName=cpu Default=YES Nodes={','.join(host.name for host in hosts)}")
        pools = {name: POOL | pool for name, pool in pools.items()}
        self.configure({"pools": pools, **(config or {})}, slurm_conf, [*site, *lines])
        self.cluster.start()
        self.start_hosts(hosts, just_booted=False)
        wait_for(lambda: all(self.node(host.name).states == {"IDLE"} for host in hosts), interval=0.05)
        if sync:
            self.start_sync()
        return self

    def start_hosts(self, hosts, **options):
        for host in hosts:
            self._stack.callback(host.kill)
            host.start(**options)

    def restart_slurmctld(self, *flags):
        """With "-c" it forgets its state."""
        self.cluster.stop()
        self.cluster.start(*flags)

    def run(self, *command, timeout=120):
        """The output of a command that must succeed. It runs in `work`."""
        return self.cluster.run(*map(str, command), timeout=timeout)

    def attempt(self, *command, env=None, timeout=120):
        """The CompletedProcess of a command that may fail."""
        return subprocess.run(
            list(map(str, command)),
            env=self.environ | (env or {}),
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def tpu(self, *args):
        """The output of `slurm-tpu ARGS`, parsed if they include --json."""
        output = self.run(*self.cluster.slurm_tpu, *args)
        return json.loads(output) if "--json" in args else output

    def sbatch(self, *args, script=None):
        """The new job's id. `script` is a line of shell; without it, give --wrap or a file."""
        wrap = ["--wrap", script] if script else []
        return int(self.run("sbatch", "--parsable", "--open-mode=append", *wrap, *args))

    def hold_job(self, *args):
        """The id of a job that runs until `finish`."""
        return self.sbatch(*args, script="until [ -e finish-$SLURM_JOB_ID ]; do sleep 0.2; done")

    def finish(self, job_id):
        (self.work / f"finish-{job_id}").touch()

    def output(self, job_id):
        """What the job has printed so far, in all its runs."""
        path = self.work / f"slurm-{job_id}.out"
        return path.read_text() if path.exists() else ""

    def job(self, job_id):
        fields = ("State", "NodeList", "Partition", "RestartCnt", "Reason", "admin_comment", "Comment")
        row = self._rows(["squeue", "-t", "all", "-j", job_id], fields)[0]
        state, nodes, partition, restarts, *texts = row
        return Job(state, expand(nodes), partition, int(restarts), *texts)

    def wait_for_job(self, job_id, *states, timeout=60):
        """The job, once it is in one of the states."""
        __tracebackhide__ = True
        what = f"job {job_id} to be {' or '.join(states)}"
        return wait_for(lambda: (job := self.job(job_id)).state in states and job, what, timeout=timeout)

    def nodes(self, hostlist=None):
        command = ["sinfo", "-N", *(["-n", hostlist] if hostlist else [])]
        return {
            name: Node(frozenset(states.upper().split("+")), address, reason)
            for name, states, address, reason in self._rows(
                command, ("NodeList", "StateComplete", "NodeAddr", "Reason")
            )
        }

    def node(self, name):
        return self.nodes(name)[name]

    def update(self, hostlist, **changes):
        """As in `update("a-0-1", state="drain", reason="bad fan")`."""
        self.run("scontrol", "update", f"nodename={hostlist}", *(f"{k}={v}" for k, v in changes.items()))
        if changes.get("state") in ("resume", "undrain"):
            self.resumed_by_hand.update(expand(hostlist))

    def reconfigure(self):
        self.run("scontrol", "reconfigure")
        wait_for(lambda: " is UP" in self.attempt("scontrol", "ping").stdout)

    def hosts_by_slice(self):
        slices = {}
        for name, features in self._rows(["sinfo", "-N"], ("NodeList", "Features")):
            if slice_id := slice_of_node(name, features.split(",")):
                slices.setdefault(slice_id, set()).add(name)
        return {slice_id: sorted(names) for slice_id, names in slices.items()}

    def kill_hooks(self):
        """Those that the lab's log names and that still run in the lab. Returns how many."""
        log, killed = (self.cluster.log_dir / "slurm-tpu.log").read_text(), 0
        for pid in map(int, re.findall(r"\[(\d+)\] INFO called for", log)):
            if self.is_ours(pid, b"slurm-tpu-(resume|suspend)"):
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    killed += 1
        return killed

    def is_ours(self, pid, command):
        """Whether the process runs in this lab, with a command line that matches."""
        with suppress(OSError):
            environ, line = (Path(f"/proc/{pid}/{part}").read_bytes() for part in ("environ", "cmdline"))
            return bytes(self.dir) in environ and re.search(command, line) is not None
        return False

    def logs(self, lines=40):
        """The end of each log, for a failed test's report."""
        tails = []
        for path in sorted(self.cluster.log_dir.glob("*.log")) + sorted(self.work.glob("*.out")):
            text = path.read_text(errors="replace").splitlines()
            kept = [line for line in text if not any(noise in line for noise in _NOISE)]
            tails += [f"==> {path.name}", *kept[-(5 if path.name.startswith("slurmd-") else lines) :]]
        return "\n".join(tails[: 20 * lines])

    def _rows(self, command, fields):
        text = self.run(*command, "-a", "-h", "-O", ",".join(f"{field}:\x1f" for field in fields))
        rows = (line.split("\x1f")[: len(fields)] for line in text.split("\n") if line)
        return [["" if cell in ("(null)", "none", "None") else cell for cell in row] for row in rows]


_NOISE = ("gres.conf", "pmix", "specified more than once", "state file", "state save file")
