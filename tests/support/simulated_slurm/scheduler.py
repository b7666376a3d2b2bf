"""The nodes and jobs of the simulated slurmctld, and what it does with them as time passes."""

from dataclasses import dataclass, field

REQUEUE_DELAY = 121
SLURMD_TIMEOUT = 300
SUSPEND_TIMEOUT = 3600
MESSAGE_TIMEOUT = 10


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
    extra: str = ""
    since: float = 0
    """When it began to power up, to power down, or to idle."""
    worker: object = None
    """The one whose slurmd registered."""
    heard_at: float = 0
    repeats: int = 0
    available: bool = True
    """Slurm's own bit for whether a job may have it. No command shows it, and the flags do not imply it."""
    chips_leaked: bool = False

    def mark(self, reason, now):
        self.reason, self.reason_at = reason, now

    @property
    def up(self):
        return not self.flags & {"powered_down", "powering_up", "powering_down"}

    @property
    def free(self):
        return self.base == "idle" and self.available and "completing" not in self.flags

    @property
    def at_rest(self):
        return self.free and self.flags == {"powered_down"}

    def reconsider(self):
        barred = {"drain", "fail", "not_responding", "powering_down", "power_down"}
        self.available = self.base != "down" and not self.flags & barred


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
    reason: str = "None"
    completing: list = field(default_factory=list)
    """The nodes that have yet to report that its last run is gone."""
    dependency: dict = field(default_factory=dict)
    """Whether each condition, such as `afterok:1`, has failed."""
    kill_on_invalid_dependency: bool = False

    @property
    def active(self):
        return self.state in ("CONFIGURING", "RUNNING")


class Scheduler:
    def __init__(self, config, clock, workers):
        self.clock, self.workers = clock, workers
        self.nodes, self.jobs, self.pools, self._sizes = {}, {}, {}, {}
        self.hook_calls = []
        self._launch_timeouts = []
        self.on_job_killed = lambda job: None
        self.add_nodes(config)

    def add_nodes(self, config):
        for name, pool in config.fleet().pools.items():
            self.pools[name] = (config.pools[name].idle_time, pool.resume_timeout, pool.static_slices)
            self._sizes.setdefault(name, pool.shape.hosts)
            for slice_id in pool.slice_ids():
                for host in slice_id.host_names(pool.shape.hosts):
                    self.nodes.setdefault(host, Node(host, name, str(slice_id), address=host))

    def hosts_of(self, slice_name):
        return [node for node in self.nodes.values() if node.slice == slice_name]

    # What people and jobs do.

    def submit(self, *pools, after=(), **options):
        job = Job(len(self.jobs) + 1, pools, eligible_at=self.clock.time(), **options)
        job.dependency = dict.fromkeys(after, False)
        self.jobs[job.id] = job
        return job

    def end(self, job, state="COMPLETED"):
        self._free(job)
        job.state, job.ended_at = state, self.clock.time()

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
        self._time_out_launches(now)
        for job in self.jobs.values():
            if job.state == "PENDING" and not job.completing:
                self._schedule(job, now)
            if job.state == "CONFIGURING" and all(node.up for node in job.nodes):
                job.state, job.started_at = "RUNNING", now
                if job.batch and not self.workers.alive(job.nodes[0].worker):
                    self._launch_timeouts.append((now + MESSAGE_TIMEOUT, job))
        for node in self.nodes.values():
            self._save_power(node, now)

    def _hear_from_workers(self, now):
        for name, worker, booted_at in self.workers.with_slurmd():
            node = self.nodes.get(name)
            if node is None or node.worker is worker:
                continue
            if "powering_up" in node.flags and booted_at >= node.since:
                node.flags -= {"powering_up", "powered_down", "powering_down"}
                node.worker, node.address, node.since = worker, worker.address, now
            elif node.up and node.worker and not self.workers.alive(node.worker):
                self._down(node, "Node unexpectedly rebooted")
                node.worker = worker
        for node in self.nodes.values():
            if node.up and self.workers.alive(node.worker):
                node.heard_at = now
                if node.flags & {"not_responding", "completing"}:
                    node.flags -= {"not_responding"}
                    self._complete(node)
                    node.reconsider()
            elif not (node.up and node.worker):
                node.heard_at = now
            elif now >= node.heard_at + SLURMD_TIMEOUT and node.base != "down":
                node.flags |= {"not_responding"}
                self._down(node, "Not responding")

    def _time_out_launches(self, now):
        """slurmctld requeues the job by its id, whichever run it is on by now."""
        for _, job in (it for it in self._launch_timeouts if it[0] <= now):
            if job.active:
                self.on_job_killed(job)
                self._requeue(job)
            elif job.state == "PENDING":
                job.restarts += 1
        self._launch_timeouts = [it for it in self._launch_timeouts if it[0] > now]

    def _schedule(self, job, now):
        if job.reason == "JobHeldUser" or self._judge_dependency(job):
            return
        job.reason = "BeginTime" if now < job.eligible_at else "Resources"
        for pool in job.pools if now >= job.eligible_at else ():
            names = dict.fromkeys(node.slice for node in self.nodes.values() if node.pool == pool)
            slices = map(self.hosts_of, names)
            free = [hosts for hosts in slices if all(it.free and not it.chips_leaked for it in hosts)]
            free.sort(key=lambda hosts: not hosts[0].up)
            if len(free) >= job.slices:
                job.nodes = [node for hosts in free[: job.slices] for node in hosts]
                job.state, job.started_at, job.reason = "CONFIGURING", now, "None"
                for node in job.nodes:
                    node.base = "allocated"
                return

    def _judge_dependency(self, job):
        """Each condition is judged once, when its job has ended. Returns whether any is left."""
        for condition, failed in list(job.dependency.items()):
            kind, _, number = condition.partition(":")
            other = self.jobs[int(number)]
            if not (failed or other.active or other.state == "PENDING" or other.completing):
                if kind == "afterany" or (kind == "afterok") == (other.state == "COMPLETED"):
                    del job.dependency[condition]
                else:
                    job.dependency[condition] = True
        if job.dependency:
            job.reason = "DependencyNeverSatisfied" if any(job.dependency.values()) else "Dependency"
            if any(job.dependency.values()) and job.kill_on_invalid_dependency:
                self.end(job, "CANCELLED")
        return bool(job.dependency)

    def _save_power(self, node, now):
        idle_time, resume_timeout, static = self.pools[node.pool]
        idled_out = node.up and now >= node.since + idle_time and int(node.slice.rpartition("-")[2]) >= static
        busy = node.base == "allocated" or node.flags & {"completing", "reboot_requested"}
        wanted = node.base == "allocated" and node.worker is None and "powering_up" not in node.flags
        if wanted or {"powered_down", "power_up"} <= node.flags:
            node.flags = node.flags - {"powered_down", "power_up"} | {"powering_up", "not_responding"}
            node.since = now
            self.hook_calls.append(("resume", node.name))
        elif "powering_up" in node.flags:
            if now >= node.since + resume_timeout:
                node.flags = node.flags - {"powering_up", "power_down", "drain"} | {"powered_down"}
                node.reason = ""
                self._down(node, "ResumeTimeout reached")
                self.hook_calls.append(("resume-fail", node.name))
        elif "powering_down" in node.flags:
            if now >= node.since + SUSPEND_TIMEOUT:
                self._powered_down(node)
                node.reconsider()
        elif not busy and ("power_down" in node.flags or idled_out):
            wiped = {"power_down", "drain"} if "power_down" in node.flags else set()
            node.flags = node.flags - wiped - {"powered_down", "not_responding"} | {"powering_down"}
            node.since, node.available, node.worker = now, False, None
            self.hook_calls.append(("suspend", node.name))

    def _powered_down(self, node):
        node.flags = node.flags - {"powering_down", "invalid_reg"} | {"powered_down"}
        node.address, node.worker, node.repeats = node.name, None, 0

    def _down(self, node, reason, asked=False):
        node.base, node.available = "down", False
        self._kill_jobs(node, by_us=reason.startswith("slurm-tpu"))
        if asked or not node.reason or node.reason == "Not responding":
            node.mark(reason, self.clock.time())

    def _kill_jobs(self, node, by_us=False):
        for job in self.jobs.values():
            if job.active and node in job.nodes:
                frozen = [it.name for it in job.nodes if it.address == it.name]
                assert not (frozen and by_us), f"slurmctld would freeze on {frozen}"
                self.on_job_killed(job)
                if job.batch and job.may_requeue:
                    self._requeue(job)
                else:
                    self.end(job, "NODE_FAIL")
        self._complete(node)

    def _complete(self, node):
        node.flags -= {"completing"}
        for job in self.jobs.values():
            if node in job.completing:
                job.completing.remove(node)
                if job.state == "PENDING":
                    job.eligible_at = self.clock.time() + REQUEUE_DELAY

    def requeue_itself(self, job):
        """As `scontrol requeue` does from inside a running job."""
        self._requeue(job)

    def _requeue(self, job):
        self._free(job)
        job.state, job.nodes, job.restarts = "PENDING", [], job.restarts + 1
        job.eligible_at = self.clock.time() + REQUEUE_DELAY

    def _free(self, job):
        for node in job.nodes if job.active else ():
            node.base = "down" if node.base == "down" else "idle"
            if node.up and node.worker and node.base != "down":
                node.since = self.clock.time()
                node.flags |= {"completing"}
                job.completing.append(node)
