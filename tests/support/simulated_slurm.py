"""slurmctld's power saving on a clock that a test moves. It takes the real commands' arguments.

The state transitions are those of Slurm 22.05 with our EpilogSlurmctld. tests/e2e/test_simulated_slurm.py
replays one script on this and on the real Slurm, and their states must agree.
"""

import re
from dataclasses import dataclass, field

from slurm_tpu.core.hostlist import expand, fold
from slurm_tpu.slurm.programs import NoAnswer, Programs, SlurmError

BOOT_SECONDS = 20
REQUEUE_DELAY = 121
SLURMD_TIMEOUT = 300
SUSPEND_TIMEOUT = 3600
MIN_JOB_AGE = 300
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
        self.nodes, self.jobs, self.pools, self._sizes = {}, {}, {}, {}
        self.commands, self.hook_calls = [], []
        self.shown_running = set()
        self.answers = True
        self.refuses = lambda args: False
        self.version = (22, 5)
        self._launch_timeouts = []
        self.in_control = "localhost"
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

    # Slurm's commands.

    def run(self, program, *args, check=True, timeout=None):
        self.commands.append((program, *args))
        if args == ("--version",):
            return "slurm-wlm 22.05.8\n"
        if not self.answers:
            raise NoAnswer(f"{program} failed: Unable to contact slurm controller")
        if self.refuses(args):
            raise SlurmError(f"{program} failed: Unspecified error")
        if args == ("ping",):
            return f"Slurmctld(primary) at {self.in_control} is UP\n"
        if program == "scontrol":
            self._scontrol(args)
            return ""
        if args[-1] == "--format=%A %x":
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
            "Features": f"slurm-tpu,slurm-tpu-hosts-{self._sizes[node.pool]}",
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
                    "State": "COMPLETING" if job.completing else job.state,
                    "NodeList": fold([node.name for node in job.completing or job.nodes]),
                    "Partition": job.nodes[0].pool if job.nodes else ",".join(job.pools),
                    "BatchFlag": int(job.batch),
                    "Requeue": int(job.may_requeue),
                    "RestartCnt": job.restarts,
                    "EligibleTime": int(job.eligible_at),
                    "StartTime": int(job.started_at),
                    "EndTime": int(job.ended_at) if ended else "NONE",
                    "UserName": "researcher",
                    "Account": "(null)",
                    "Reason": job.reason,
                    "Dependency": ",".join(
                        f"{condition}({'failed' if failed else 'unfulfilled'})"
                        for condition, failed in job.dependency.items()
                    )
                    or "(null)",
                    "NumNodes": job.slices * self._sizes.get(next(iter(job.pools), None), 1),
                    "ReqNodes": "",
                    "Reservation": "(null)",
                    "admin_comment": job.comment or "(null)",
                }

    def _scontrol(self, args):
        if args[0] == "reconfigure":
            for node in self.nodes.values():
                node.reconsider()
                node.chips_leaked = False
                if "powered_down" in node.flags:
                    node.address = node.name
            return
        if args[0] == "notify":
            self.jobs[int(args[1])].notices.append(args[2])
            return
        if args[0] in ("uhold", "release"):
            self.jobs[int(args[1])].reason = "JobHeldUser" if args[0] == "uhold" else "None"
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
            job.may_requeue = bool(int(given.get("requeue", job.may_requeue)))
            if "starttime" in given:
                job.eligible_at = self.clock.time() + int(given["starttime"].partition("+")[2] or 0)
            if "dependency" in given:
                job.dependency = dict.fromkeys(re.split("[,?]", given["dependency"]), False)
            return
        if "partitionname" in given:
            for node in self.nodes.values():
                node.chips_leaked = False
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
        """Returns whether Slurm allows the change."""
        state, reason, now = given["state"], given.get("reason"), self.clock.time()
        if reason:
            node.mark(reason, now)
        if state == "down":
            self._down(node, reason, asked=True)
        elif state in ("drain", "fail"):
            if node.flags & {"powering_up", "powered_down"}:
                self._kill_jobs(node)
            node.flags, node.available = node.flags - {"drain", "fail"} | {state}, False
        elif state.startswith("power_down"):
            self._power_down(node, state.removeprefix("power_down"))
        elif state == "power_up":
            if "powering_up" in node.flags:
                node.since, node.repeats = now, node.repeats + 1
                assert node.repeats < 4, "each of these reruns the hook and restarts ResumeTimeout"
            elif "powered_down" in node.flags:
                node.flags |= {"power_up"}
        else:
            return self._return_to_service(node, state)
        return True

    def _power_down(self, node, how):
        if "reboot_requested" in node.flags:
            node.flags, node.reason = node.flags - {"reboot_requested"}, ""
        if "powering_down" in node.flags:
            return
        if how == "_force":
            self._kill_jobs(node, by_us=True)
        if how == "_force" or node.base == "down":
            node.flags -= {"powering_up", "power_up"}
        node.flags = node.flags - {"powered_down"} | {"power_down"} | ({"drain"} if how == "_asap" else set())
        node.available = False

    def _return_to_service(self, node, state):
        out = node.base == "down" or "drain" in node.flags
        if "invalid_reg" in node.flags and not (state == "resume" and "powering_down" in node.flags):
            return False
        if state == "resume" and not (out or node.flags & {"fail", "powering_down", "reboot_requested"}):
            return False
        if state == "idle" and node.base == "allocated":
            return False
        assert state in ("resume", "undrain", "idle"), f"unknown state {state}"
        if (state == "undrain" or (state == "resume" and out)) and self.version < (26, 5):
            node.flags |= {"not_responding"}
        if state == "resume":
            node.flags -= {"reboot_requested"}
            if "powering_down" in node.flags:
                self._powered_down(node)
        if node.base == "down" and state != "undrain":
            node.base = "idle"
        node.flags -= {"drain"}
        if node.base != "down":
            node.flags, node.reason = node.flags - {"fail"}, ""
            node.available |= "not_responding" not in node.flags or "powered_down" in node.flags
        return True
