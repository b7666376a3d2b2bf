"""The real planner, state database and Google layer between a simulated Slurm and the emulated cloud.

Nothing sleeps, and the two promises about deletion are checked as things happen.
"""

import logging
from collections import Counter
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from types import SimpleNamespace
from unittest import mock

import requests

from slurm_tpu.config.schema import Config
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.site import Site
from slurm_tpu.core.text import moment
from slurm_tpu.emulator.cloud import Cloud, ReplyLost, Settings
from slurm_tpu.gcp import threads
from slurm_tpu.gcp.cloud import connect
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.hooks import converge
from slurm_tpu.reconciler.reconcile import reconcile
from slurm_tpu.reconciler.sync import sync
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.state.lock import Lock
from slurm_tpu.state.store import StateStore
from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support.simulated_slurm import SimulatedSlurm, Workers

A, B, C = "us-east5-a", "us-east5-b", "europe-west4-a"
POOL = {"accelerator": "v6e-16", "zones": [A], "idle_time": 120}
SLOW_CLOUD = {"create_seconds": 40, "delete_seconds": 20, "stockout_seconds": 3, "zones": (A, B, C)}
SITE = Site(controllers=("localhost",), settings={"clustername": "lab"})

logging.getLogger("slurm_tpu").addHandler(logging.NullHandler())


class Crash(BaseException):
    """The process is killed."""


class _Clock:
    def __init__(self):
        self.now = 1_800_000_000.0
        self.on_sleep = None
        self.stepped_back = 0

    def time(self):
        return self.now

    def monotonic(self):
        return self.now + self.stepped_back

    def sleep(self, seconds):
        self.now += max(seconds, 0.001)
        self.on_sleep()


class _Steps:
    """Stands in for an adapter, and calls `between` before and after each of the named methods."""

    def __init__(self, real, names, between):
        self._real, self._names, self._between = real, names, between

    def __getattr__(self, name):
        method = getattr(self._real, name)
        if name not in self._names:
            return method

        def call(*args, **options):
            if args and not args[0]:
                return method(*args, **options)
            self._between()
            result = method(*args, **options)
            self._between()
            return result

        return call


def _in_turn(work):
    """Threads would make the order of requests, and so a failing example, unrepeatable."""
    done = Future()
    try:
        done.set_result(work())
    except OSError as error:
        done.set_exception(error)
    return done


class _Wire:
    """In place of a `requests` session, which would take half of the time. tests/contract uses a real one."""

    verify = True

    def __init__(self, google):
        self._google = google

    def request(self, method, url, data, headers, **_):
        try:
            status, reply_headers, content = self._google.handle(method, url, headers, data or b"")
        except ReplyLost as error:
            raise requests.ConnectionError(error) from error
        reply_headers = requests.structures.CaseInsensitiveDict(reply_headers)
        return SimpleNamespace(
            status_code=status, headers=reply_headers, iter_content=lambda _: [content], close=lambda: None
        )


class World:
    def __init__(self, state_dir, pools, *, emulator=None, **config):
        self.clock, self.state_dir = _Clock(), state_dir
        self.workers = Workers(self.clock)
        self.google = Cloud(Settings(**SLOW_CLOUD | (emulator or {})), self.clock.monotonic, self.workers)
        self._session = _Wire(self.google)
        self.site, self._top = SITE, config
        self.configure(pools)
        self.slurm = SimulatedSlurm(self.config, self.clock, self.workers)
        self.clock.on_sleep = self.tick
        self.between_steps = lambda: None
        self.harm = []
        self._outside_force = False
        self.workers.on_halt, self.slurm.on_job_killed = self._check_halt, self._check_kill
        self.workers.on_notice, self._warned = self._drain_for_notice, {}
        self.workers.on_shutdown = self._doom
        self.restart()

    def configure(self, pools, **top):
        self.pools, self._top = pools, self._top | top
        cloud = {"credentials": "anonymous", "endpoint": "http://127.0.0.1:9", **self._top.get("cloud", {})}
        whole = {
            "cluster": "lab",
            "project": "my-project",
            "state_dir": str(self.state_dir),
            **self._top,
            "cloud": cloud,
        }
        self.config = Config.model_validate(whole | {"pools": {k: POOL | v for k, v in pools.items()}})
        if hasattr(self, "cluster"):
            self.slurm.add_nodes(self.config)
            self.cluster = replace(self.cluster, config=self.config)

    def restart(self):
        """A new process, with nothing in memory."""

        def steps(real, *names):
            return _Steps(real, names, lambda: self.between_steps())

        cloud = connect(self.config.project, self.config.cloud, clock=self.clock, session=self._session)
        self.cluster = Cluster(
            self.config,
            self.site,
            Controller(steps(self.slurm, "run")),
            steps(cloud, "list", "get", "poll", "create", "delete", "stop", "start"),
            steps(StateStore(self.state_dir, self.clock), "save"),
            Lock(self.state_dir, self.clock),
            self.clock,
            self.workers.answering,
        )

    # Running the product.

    @contextmanager
    def running(self):
        with mock.patch.object(threads, "start", _in_turn):
            yield lambda: self.cluster

    def sync(self):
        with self.running() as current:
            return sync(current)

    def reconcile(self):
        with self.running() as current:
            return reconcile(current())

    def hook(self, *slices, timeout=3600):
        """A whole hook, during which the world goes on."""
        with self.running() as current:
            return converge(current, [SliceId.parse(name) for name in slices], timeout)

    # Letting time pass.

    def tick(self, seconds=0):
        self.clock.now += seconds
        self.google.tick()
        self.slurm.tick()

    def run(self, seconds, every=10):
        """With `sync --watch` running."""
        end = self.clock.now + seconds
        while self.clock.now < end:
            self.tick(every)
            self.sync()
            self.check()

    def until(self, condition, within=3600, every=5):
        """Returns how many seconds it took."""
        __tracebackhide__ = True
        start = self.clock.now
        while not condition():
            assert self.clock.now < start + within, f"not so after {within}s:\n{self}"
            self.run(every, every)
        return self.clock.now - start

    def running_job(self, *pools, **options):
        job = self.slurm.submit(*pools, **options)
        self.until(lambda: job.state == "RUNNING")
        return job

    def idle_out(self, job):
        """Until Slurm has powered the job's slice down, with nothing of ours running."""
        self.slurm.end(job)
        self.tick(POOL["idle_time"])

    # Things that happen.

    @contextmanager
    def outside_force(self):
        """What is harmed in here is not the loop's doing."""
        self.google.tick()
        self._outside_force = True
        try:
            yield
        finally:
            self._outside_force = False

    def befall(self, what, slice_name, **options):
        """As in `befall("preempt", "a-0")`."""
        (zone,) = self.zones_of(slice_name)
        with self.outside_force():
            getattr(self.google, what)(zone, f"lab-{slice_name}", **options)

    def admin(self, nodes, **changes):
        with self.outside_force():
            self.slurm.scontrol("update", f"nodename={nodes}", *(f"{k}={v}" for k, v in changes.items()))

    def _drain_for_notice(self, name):
        """A worker's first step. Its last, going down, is left to the test: its VM may not last so long."""
        node, seconds = self.slurm.nodes[name], self.config.pools[name.partition("-")[0]].notice + 25
        if node.up and node.base != "down" and node.reason != "bad fan":
            self._warned[node.worker] = self.clock.monotonic() + seconds
            reason = f"{PREEMPTION_NOTICE} until {moment(self.clock.now + seconds)}"
            self.admin(name, state="drain", reason=reason)

    def _doom(self, worker):
        """Google has begun to shut it down. If it has not told Slurm by then, its job is owed no time."""
        self._warned.setdefault(worker, self.clock.monotonic())

    def step_clock_back(self, seconds):
        """The controller's, and not Google's."""
        self.clock.now -= seconds
        self.clock.stepped_back += seconds

    def lose_state_database(self):
        (self.state_dir / "ledger.db").unlink(missing_ok=True)

    def labels(self, slice_name, **changes):
        labels = self.cluster.fleet.labels(SliceId.parse(slice_name))
        return labels | {f"slurm-tpu-{key}": value for key, value in changes.items()}

    # Looking.

    def slices(self):
        return {each.name.removeprefix("lab-"): each.state for each in self.google.slices()}

    def zones_of(self, slice_name):
        return [each.zone for each in self.google.slices() if each.name == f"lab-{slice_name}"]

    def calls(self, *endings):
        return sum(n for method, n in self.google.counts().by_method.items() if method.endswith(endings))

    def pool(self, name):
        return self.cluster.store.state().pools[name]

    def free(self, slice_name):
        return all(node.at_rest for node in self.slurm.hosts_of(slice_name))

    def __str__(self):
        nodes = [(n.name, n.base, sorted(n.flags), n.address, n.reason) for n in self.slurm.nodes.values()]
        jobs = [(j.id, j.state, [n.name for n in j.nodes], j.comment) for j in self.slurm.jobs.values()]
        state = self.cluster.store.state()
        lines = [*nodes, *jobs, *self.google.resources(), *state.slices.items(), *state.pools.items()]
        return "\n".join(map(str, [self.clock.now, *lines]))

    # The promises.

    def check(self):
        __tracebackhide__ = True
        assert not self.harm, f"{self.harm}\n{self}"

    def _sound(self, job):
        doomed = any(self._warned.get(node.worker, inf) <= self.clock.monotonic() for node in job.nodes)
        return (
            job.state == "RUNNING" and not doomed and all(self.workers.alive(it.worker) for it in job.nodes)
        )

    def _check_halt(self, worker):
        for job in self.slurm.jobs.values():
            if not self._outside_force and self._sound(job) and any(n.worker is worker for n in job.nodes):
                self.harm.append(f"{worker.slice_name} was deleted under job {job.id}")

    def _check_kill(self, job):
        # A boot that ends just after its deadline was seen to pass is a race that no one can close.
        if not self._outside_force and self._sound(job) and job.id in self.slurm.shown_running:
            self.harm.append(f"job {job.id} was killed on sound slices")

    def duplicates(self, ignoring=()):
        zones = Counter(it.name for it in self.google.slices() if (it.zone, it.name) not in ignoring)
        return [name for name, copies in zones.items() if copies > 1]
