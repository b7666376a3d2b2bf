"""slurmctld's power saving on a clock that a test moves. It takes the real commands' arguments.

The state transitions are those seen on Slurm 22.05; tests/e2e checks the loop against the real thing.
"""

from dataclasses import dataclass, field

from slurm_tpu.core.hostlist import expand, fold
from slurm_tpu.slurm.programs import Programs, SlurmError

BOOT_SECONDS = 20
REQUEUE_DELAY = 121
SLURMD_TIMEOUT = 300
SUSPEND_TIMEOUT = 3600
MIN_JOB_AGE = 300


@dataclass
class Node:
    name: str
    pool: str
    slice: str
    base: str = "idle"
    flags: set = field(default_factory=lambda: {"powered_down"})
    address: str = ""
    reason: str = ""
    reason_at: float = 0
    comment: str = ""
    since: float = 0
    """When it began to power up, to power down, or to idle."""
    worker: object = None
    """The one whose slurmd registered."""
    heard_at: float = 0
    repeats: int = 0

    def mark(self, reason, now):
        self.reason, self.reason_at = reason, now

    @property
    def up(self):
        return not self.flags & {"powered_down", "powering_up", "powering_down"}

    @property
    def free(self):
        return self.base == "idle" and not self.flags & {"drain", "powering_down"}


@dataclass
class Job:
    id: int
    pools: tuple
    slices: int = 1
    batch: bool = True
    may_requeue: bool = True
    state: str = "PENDING"
    nodes: list = field(default_factory=list)
    restarts: int = 0
    eligible_at: float = 0
    started_at: float = 0
    ended_at: float = 0
    comment: str = ""
    notices: list = field(default_factory=list)

    @property
    def active(self):
        return self.state in ("CONFIGURING", "RUNNING")


class Workers:
    """The emulator's `Machines`: who is running, and since when."""

    def __init__(self, clock):
        self._clock = clock
        self.running = {}
        self.broken = set()
        """Slurm names of the hosts whose slurmd never starts."""
        self.on_halt = lambda worker: None

    def boot(self, workers):
        for worker in workers:
            self.running[worker.address] = (worker, self._clock.time())

    def halt(self, workers):
        for worker in workers:
            self.on_halt(worker)
            del self.running[worker.address]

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


class SimulatedSlurm(Programs):
    def __init__(self, config, clock, workers):
        super().__init__(None, {})
        self.clock, self.workers = clock, workers
        self.nodes, self.jobs, self.pools = {}, {}, {}
        self.commands, self.hook_calls = [], []
        self.shown_running = set()
        self.answers = True
        self.in_control = "localhost"
        self.on_job_killed = lambda job: None
        self.add_nodes(config)

    def add_nodes(self, config):
        for name, pool in config.fleet().pools.items():
            self.pools[name] = (config.pools[name].idle_time, pool.resume_timeout, pool.static_slices)
            for slice_id in pool.slice_ids():
                for host in slice_id.host_names(pool.shape.hosts):
                    self.nodes.setdefault(host, Node(host, name, str(slice_id), address=host))

    def hosts_of(self, slice_name):
        return [node for node in self.nodes.values() if node.slice == slice_name]

    # What people and jobs do.

    def submit(self, *pools, **options):
        job = Job(len(self.jobs) + 1, pools, eligible_at=self.clock.time(), **options)
        self.jobs[job.id] = job
        return job

    def end(self, job, state="COMPLETED"):
        self._free(job)
        job.state, job.ended_at = state, self.clock.time()

    def scontrol(self, *args):
        self._scontrol(args)

    def lose_state(self):
        for job in self.jobs.values():
            job.state, job.ended_at = "CANCELLED", 0
        self.nodes = {
            it.name: Node(it.name, it.pool, it.slice, address=it.name) for it in self.nodes.values()
        }

    # What slurmctld does by itself.

    def tick(self):
        now = self.clock.time()
        self._hear_from_workers(now)
        for job in self.jobs.values():
            if job.state == "PENDING" and now >= job.eligible_at:
                self._schedule(job, now)
            if job.state == "CONFIGURING" and all(node.up for node in job.nodes):
                job.state, job.started_at = "RUNNING", now
        for node in self.nodes.values():
            self._save_power(node, now)

    def _hear_from_workers(self, now):
        for name, worker, booted_at in self.workers.with_slurmd():
            node = self.nodes.get(name)
            if node is None or node.worker is worker:
                continue
            if "powering_up" in node.flags and booted_at >= node.since:
                node.flags -= {"powering_up"}
                node.worker, node.address, node.since = worker, worker.address, now
            elif node.up and not self.workers.alive(node.worker):
                self._down(node, "Node unexpectedly rebooted")
                node.worker = worker
        for node in self.nodes.values():
            if not node.up or self.workers.alive(node.worker):
                node.heard_at = now
            elif now >= node.heard_at + SLURMD_TIMEOUT and node.base != "down":
                self._down(node, "Not responding")

    def _schedule(self, job, now):
        for pool in job.pools:
            names = dict.fromkeys(node.slice for node in self.nodes.values() if node.pool == pool)
            free = [hosts for hosts in map(self.hosts_of, names) if all(node.free for node in hosts)]
            free.sort(key=lambda hosts: "powered_down" in hosts[0].flags)
            if len(free) >= job.slices:
                job.nodes = [node for hosts in free[: job.slices] for node in hosts]
                job.state, job.started_at = "CONFIGURING", now
                for node in job.nodes:
                    node.base = "allocated"
                return

    def _save_power(self, node, now):
        idle_time, resume_timeout, static = self.pools[node.pool]
        idled_out = node.up and now >= node.since + idle_time and int(node.slice.rpartition("-")[2]) >= static
        if "powered_down" in node.flags and (node.base == "allocated" or "power_up" in node.flags):
            node.flags = node.flags - {"powered_down", "power_up"} | {"powering_up"}
            node.since = now
            self.hook_calls.append(("resume", node.name))
        elif "powering_up" in node.flags:
            if now >= node.since + resume_timeout:
                self._down(node, "ResumeTimeout reached")
                node.flags = node.flags - {"powering_up", "power_down"} | {"powered_down"}
                self.hook_calls.append(("resume-fail", node.name))
        elif "powering_down" in node.flags:
            if now >= node.since + SUSPEND_TIMEOUT:
                self._powered_down(node)
        elif node.base != "allocated" and ("power_down" in node.flags or idled_out):
            wiped = {"power_down", "drain"} if "power_down" in node.flags else set()
            node.flags = node.flags - wiped - {"powered_down"} | {"powering_down"}
            node.since = now
            self.hook_calls.append(("suspend", node.name))

    def _powered_down(self, node):
        node.flags = node.flags - {"powering_up", "powering_down", "power_down"} | {"powered_down"}
        node.address, node.worker, node.repeats = node.name, None, 0

    def _down(self, node, reason, asked=False):
        for job in self.jobs.values():
            if job.active and node in job.nodes:
                frozen = [it.name for it in job.nodes if it.address == it.name]
                assert not (frozen and reason.startswith("slurm-tpu")), f"slurmctld would freeze on {frozen}"
                self.on_job_killed(job)
                if job.batch and (job.may_requeue or job.state == "CONFIGURING"):
                    self._requeue(job)
                else:
                    self.end(job, "NODE_FAIL")
        node.base = "down"
        if asked or "drain" not in node.flags:
            node.mark(reason, self.clock.time())

    def _requeue(self, job):
        self._free(job)
        job.state, job.nodes, job.restarts = "PENDING", [], job.restarts + 1
        job.eligible_at = self.clock.time() + REQUEUE_DELAY

    def _free(self, job):
        for node in job.nodes if job.active else ():
            node.base = "idle"
            if node.up:
                node.since = self.clock.time()

    # Slurm's commands.

    def run(self, program, *args, check=True, timeout=None):
        self.commands.append((program, *args))
        if args == ("--version",):
            return "slurm-wlm 22.05.8\n"
        if not self.answers:
            raise SlurmError(f"{program} failed: Unable to contact slurm controller")
        if args == ("ping",):
            return f"Slurmctld(primary) at {self.in_control} is UP\n"
        if program == "scontrol":
            self._scontrol(args)
            return ""
        if program == "sinfo":
            self.shown_running = {job.id for job in self.jobs.values() if job.state == "RUNNING"}
        fields = [spec.split(":") for spec in args[-1].removeprefix("--Format=").split(",")]
        rows = map(self._node_row, self.nodes.values()) if program == "sinfo" else self._job_rows()
        return "".join("".join(f"{row[name]}{end}" for name, end in fields) + "\n" for row in rows)

    def _node_row(self, node):
        return {
            "NodeList": node.name,
            "PartitionName": node.pool,
            "StateComplete": "+".join([node.base, "cloud", *sorted(node.flags)]),
            "NodeAddr": node.address,
            "Port": 6818,
            "Timestamp": int(node.reason_at) if node.reason else "Unknown",
            "Reason": node.reason or "none",
            "Comment": node.comment or "(null)",
        }

    def _job_rows(self):
        for job in self.jobs.values():
            ended = not job.active and job.state != "PENDING"
            if not ended or self.clock.time() < job.ended_at + MIN_JOB_AGE:
                yield {
                    "JobArrayID": job.id,
                    "JobID": job.id,
                    "State": job.state,
                    "NodeList": fold([node.name for node in job.nodes]),
                    "Partition": job.nodes[0].pool if job.nodes else ",".join(job.pools),
                    "BatchFlag": int(job.batch),
                    "Requeue": int(job.may_requeue),
                    "RestartCnt": job.restarts,
                    "EligibleTime": int(job.eligible_at),
                    "StartTime": int(job.started_at),
                    "EndTime": int(job.ended_at) if ended else "NONE",
                    "UserName": "researcher",
                    "Account": "(null)",
                    "Reason": "None",
                    "admin_comment": job.comment or "(null)",
                }

    def _scontrol(self, args):
        if args[0] == "notify":
            self.jobs[int(args[1])].notices.append(args[2])
            return
        if args[0] == "requeue":
            job = self.jobs[int(args[1])]
            assert not job.active and job.state != "PENDING", f"job {job.id} was requeued twice"
            self._requeue(job)
            return
        given = dict(arg.split("=", 1) for arg in args[1:])
        if "jobid" in given:
            job = self.jobs[int(given["jobid"])]
            job.comment = given.get("admincomment", job.comment)
            if "starttime" in given:
                job.eligible_at = self.clock.time()
            return
        nodes = [self.nodes[name] for name in expand(given["nodename"])]
        if "nodeaddr" in given:
            for node, address in zip(nodes, given["nodeaddr"].split(","), strict=True):
                node.address = address
        for node in nodes:
            node.comment = given.get("comment", node.comment)
        refused = [node for node in nodes if "state" in given and not self._set_state(node, given)]
        if refused:
            raise SlurmError("scontrol failed: Invalid node state specified")

    def _set_state(self, node, given):
        state, reason, now = given["state"], given.get("reason"), self.clock.time()
        if state == "down":
            self._down(node, reason, asked=True)
        elif state == "power_down_force":
            self._down(node, reason, asked=True)
            node.flags = node.flags - {"powering_up", "powered_down", "power_up"} | {"power_down"}
        elif state in ("drain", "power_down_asap"):
            if state == "drain" and "powering_up" in node.flags:
                for job in [job for job in self.jobs.values() if job.active and node in job.nodes]:
                    self._requeue(job) if job.batch else self.end(job, "NODE_FAIL")
            node.flags |= {"drain"} if state == "drain" else {"drain", "power_down"}
            node.mark(reason, now)
        elif state == "power_up":
            if "powering_up" in node.flags:
                node.since, node.repeats = now, node.repeats + 1
                assert node.repeats < 4, "each of these reruns the hook and restarts ResumeTimeout"
            elif "powered_down" in node.flags:
                node.flags |= {"power_up"}
        elif state in ("resume", "undrain"):
            if state == "resume" and not (node.base == "down" or node.flags & {"drain", "powering_down"}):
                return False
            node.flags -= {"drain"}
            if state == "resume" and "powering_down" in node.flags:
                self._powered_down(node)
            if state == "resume" and node.base == "down":
                node.base = "idle"
            if node.base != "down":
                node.reason = ""
        else:
            raise AssertionError(f"unknown state {state}")
        return True
