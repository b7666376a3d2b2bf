"""Tests that spend their time waiting for Slurm, run side by side on one cluster.

Each `@story` is a test that gets a pool and a region of its own. The module's `stories` fixture starts all
that are selected, and each test reports how its own went. `machines.release` frees every host, so only one
story of a module may call it.
"""

import itertools
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from slurm_tpu.core.hostlist import fold
from tests.support.lab import Lab
from tests.support.still_works import proving_it_still_works
from tests.support.waiting import wait_for

BOTH_APIS = ("tpu", "compute")
ONE_HOST, TWO_HOSTS, FOUR_HOSTS, SIXTEEN_HOSTS = "v6e-4", "v5p-16", "v6e-16", "v6e-64"
AT_ONCE = 10
TIMEOUT = 200
REQUEUE_DELAY = 900
"""Longer than any test waits, so a job that is not skipped it fails its test."""

# It imports first, because the checkout may be in a directory that only its owner can read.
_WHY_AS_NOBODY = """
import os, slurm_tpu.cli.commands.why, slurm_tpu.cli.main
if os.geteuid() == 0:
    os.setgroups([]), os.setgid(65534), os.setuid(65534)
slurm_tpu.cli.main.main()
"""


class Pool:
    """One pool of a lab. Where a method takes no slice's number, it means the first."""

    def __init__(self, lab, name, zones):
        self.lab, self.cloud, self.name, self.zones, self.zone = lab, lab.cloud, name, zones, zones[0]

    def slice(self, number=0):
        return f"{self.lab.name}-{self.name}-{number}"

    def slices(self):
        return [it for it in self.cloud.slices() if it.labels.get("slurm-tpu-pool") == self.name]

    def resources(self):
        return [it for it in self.cloud.resources() if it.name.startswith(f"{self.lab.name}-{self.name}-")]

    def calls(self, *methods):
        ours = (call for call in self.cloud.calls() if call.name.startswith(f"{self.lab.name}-{self.name}-"))
        return [call for call in ours if call.method.endswith(methods)]

    def creates(self):
        return self.calls(
            "nodes.create", "queuedResources.create", "instances.insert", "GroupManagers.insert"
        )

    def deletes(self):
        return self.calls(".delete")

    def nodes(self):
        return {name: it for name, it in self.lab.nodes().items() if name.startswith(f"{self.name}-")}

    def update(self, **changes):
        self.lab.update(fold(list(self.nodes())), **changes)

    def submit(self, *args, script="true"):
        return self.lab.sbatch("-p", self.name, *args, script=script)

    def hold_job(self, *args):
        """A job that prints `started`, and runs until `lab.finish` or `crash`."""
        wait = "until [ -e finish-$SLURM_JOB_ID ]; do rm crash-$SLURM_JOB_ID 2>&- && exit 1; sleep 0.5; done"
        return self.submit(*args, script=f"echo started; {wait}")

    def running_job(self, *args):
        job = self.hold_job(*args)
        self.wait_for_start(job)
        return job

    def crash(self, job, until="FAILED"):
        (self.lab.work / f"crash-{job}").touch()
        self.wait_for_job(job, until)

    def complete(self, job):
        self.lab.finish(job)
        return self.wait_for_job(job, "COMPLETED")

    def log(self):
        """The whole lab's."""
        return (self.lab.cluster.log_dir / "slurm-tpu.log").read_text()

    def why(self, job):
        """What an ordinary user with no config is told."""
        command = (sys.executable, "-c", _WHY_AS_NOBODY, "why", job)
        done = self.lab.attempt(*command, env={"SLURM_TPU_CONFIG": os.devnull})
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def wait_for(self, condition, what=None):
        __tracebackhide__ = True
        return wait_for(condition, what, timeout=TIMEOUT, interval=1)

    def wait_for_start(self, job, times=1):
        self.wait_for(lambda: self.lab.output(job).count("started") >= times, f"start {times} of job {job}")

    def wait_for_job(self, job, *states):
        what = f"job {job} to be {' or '.join(states)}"
        return self.wait_for(lambda: (seen := self.lab.job(job)).state in states and seen, what)

    def wait_for_requeue(self, job):
        return self.wait_for(lambda: (seen := self.lab.job(job)).restarts and seen, f"job {job}'s requeue")

    def wait_for_nodes(self, state):
        self.wait_for(lambda: all(state in it.states for it in self.nodes().values()), f"nodes to be {state}")

    def wait_for_rest(self):
        """Until the cloud has no slice, and Slurm may use every node again."""
        self.wait_for(lambda: not self.slices())
        self.wait_for(lambda: all(map(at_rest, self.nodes().values())))

    def report(self):
        lines = [str(it) for it in (*self.nodes().items(), *self.resources())]
        jobs = self.lab.run("squeue", "-h", "-tall", "-p", self.name, "-o", "%A").split()
        lines += [f"{job}: {self.lab.job(job)}" for job in jobs]
        ours = re.compile("|".join([self.name, *(rf"JobId={job}\b" for job in jobs)]))
        for name in ("slurmctld.log", "slurm-tpu.log"):
            path = self.lab.cluster.log_dir / name
            text = path.read_text(errors="replace") if path.exists() else ""
            lines += [line for line in text.splitlines() if ours.search(line)][-50:]
            if "Traceback" in text:
                lines.append(text[text.index("Traceback") :][:3000])
        return "\n".join(lines)


def at_rest(node):
    return node.states == {"IDLE", "CLOUD", "POWERED_DOWN"}


@dataclass(frozen=True, eq=False)
class Story:
    tell: Callable
    pools: list


def story(*more_pools, apis=("tpu",), **pool):
    """The keywords are the pool's config, with `zones` as a count. The test gets one `Pool` for each."""

    def decorate(tell):
        def test(stories, story):
            outcome, pools = stories[story]
            if outcome.exception():
                print(*(it.report() for it in pools), sep="\n")
            outcome.result()

        each = [Story(tell, [{"api": api, **it} for it in (pool, *more_pools)]) for api in apis]
        grouped = pytest.mark.xdist_group(tell.__module__.rpartition(".")[2])(test)
        return pytest.mark.parametrize("story", each, ids=apis)(grouped)

    return decorate


@contextmanager
def side_by_side(request, slurm_conf=None, prepare=lambda lab: None, **options):
    """The value of a module's `stories` fixture. `options` are those of `Lab.start`."""
    items = (item for item in request.session.items if item.path == request.path)
    selected = [item.callspec.params["story"] for item in items if "stories" in item.fixturenames]
    with ExitStack() as stack:
        # Entered first, so that an interrupted run ends the cluster and does not wait for the stories.
        threads = stack.enter_context(ThreadPoolExecutor(AT_ONCE))
        lab = Lab(stack)
        configs, pools, numbers = {}, {it: [] for it in selected}, itertools.count(10)
        for it in selected:
            for config, number in zip(it.pools, numbers, strict=False):
                zones = [f"us-east{number}-{letter}" for letter in "abc"[: config.get("zones", 1)]]
                configs[f"p{number}"] = {"accelerator": ONE_HOST, **config, "zones": zones}
                pools[it].append(Pool(lab, f"p{number}", zones))
        auth = f"socket={lab.dir}/munge.sock,cred_expire={REQUEUE_DELAY}"
        lab.start(configs, slurm_conf={"AuthInfo": auth, **(slurm_conf or {})}, **options)
        # Ten jobs that each ask for their nodes three times a second would starve the hooks of CPU.
        prolog = lab.dir / "wait-for-nodes"
        prolog.write_text(re.sub(r"sleep [0-9.]+", "sleep 2", prolog.read_text()))
        prepare(lab)
        with proving_it_still_works(request, lab):
            yield {it: (threads.submit(it.tell, *pools[it]), pools[it]) for it in selected}
