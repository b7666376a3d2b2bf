"""A line for each state: what is observed, and what is done about it."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import pytest

import slurm_tpu
from slurm_tpu.core import actions as do
from slurm_tpu.core.cloud import CloudSlice, Phase, Ref
from slurm_tpu.core.faults import Cause, Fault
from slurm_tpu.core.hosts import PLACEHOLDER, Host
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.core.records import Call, Launching, Placement, PoolRecord, Running, SliceRecord, Verb
from slurm_tpu.core.text import moment
from slurm_tpu.planner.classify import SliceState as State
from slurm_tpu.planner.decision import Context
from slurm_tpu.planner.handlers import HANDLERS, handle
from slurm_tpu.planner.slice import Slice
from tests.support.configs import config_with

NOW, ID, ADDRESSES = 1e6, SliceId("big", 0), ("10.0.0.2", "10.0.0.3")
FLEET = config_with({"accelerator": "v5p-16", "zones": ["us-east5-a"], "wait_for_capacity": "1h"}).fleet()
POOL = FLEET.pools["big"]
(ZONE,) = POOL.locations
OFF, ASKED, STARTING, UP = "idle+powered_down", "allocated+powered_down", "allocated+powering_up", "allocated"
LAUNCH, RUNNING = Launching(NOW - 60, Placement(ZONE, NOW - 60), for_job=True), Running(NOW - 60)
TIMEOUT = Fault(Cause.UNKNOWN, "timed out")


def observed(flags, phase=None, lifecycle=None, *, job="", call=None, **more):
    """`flags` are those of both hosts, or of each with a space between."""
    each = flags.split() * 2
    hosts = []
    for name, own, address in zip(ID.host_names(2), each, ADDRESSES, strict=False):
        given = name if lifecycle is None else PLACEHOLDER if "powering_up" in own else address
        hosts.append(Host(name, frozenset(own.split("+")), given))
    addresses = ADDRESSES if phase in (Phase.READY, Phase.REPAIRING) else ()
    found = phase and CloudSlice(Ref(ZONE, "lab-big-0"), phase, labels=FLEET.labels(ID), addresses=addresses)
    jobs = (Job("1", job, ID.host_names(2)),) if job else ()
    return Slice(ID, POOL, tuple(hosts), jobs, SliceRecord(phase and ZONE, call, lifecycle), found, **more)


def with_notice(s):
    reason = f"slurm-tpu: preemption notice until {moment(2e9)}"
    return replace(s, hosts=(s.hosts[0], replace(s.hosts[1], reason=reason)))


def line(state, s, *actions, **context):
    return pytest.param(state, s, Context(NOW, **context), list(actions), id=state.value)


TABLE = [
    line(State.POWERED_DOWN, observed(OFF)),
    line(State.WAITING_FOR_SLURM, observed(ASKED), do.SetAddress),
    line(State.CREATING, observed(STARTING), do.SetAddress, do.Create),
    line(State.THROTTLED, observed(STARTING, None, LAUNCH), creates_open_at=NOW + 5),
    line(State.WAITING_FOR_CLOUD, observed(STARTING, None, LAUNCH, unknown=TIMEOUT)),
    line(State.QUEUED, observed(STARTING, Phase.QUEUED, LAUNCH)),
    line(State.RESTARTING, observed(STARTING, Phase.STOPPED, LAUNCH), do.Start),
    line(State.REPLACING, observed(STARTING, Phase.READY), do.SetAddress, do.Delete),
    line(State.BOOTING, observed(STARTING, Phase.READY, LAUNCH), do.SetAddress),
    line(State.RUNNING, observed(UP, Phase.READY, RUNNING, job="RUNNING")),
    line(State.DRAINING, observed("idle idle+drain+power_down", Phase.READY, RUNNING), do.PowerDownAsap),
    line(State.TERMINATING, observed("idle+powering_down", Phase.READY, RUNNING), do.Drain, do.Delete),
    line(State.CANCELLED, observed("idle+powering_up", None, LAUNCH), do.PowerDownAsap),
    line(State.PARTLY_RUNNING, observed(f"{UP} {STARTING}", Phase.READY, LAUNCH, job="RUNNING")),
    line(
        State.PARTLY_RELEASED,
        observed("idle idle+powering_down", Phase.READY, RUNNING),
        do.PowerDownAsap,
        do.Drain,
    ),
    line(State.REPAIRING, observed(UP, Phase.REPAIRING, RUNNING, job="RUNNING"), do.Drain),
    line(
        State.CHECKPOINTING,
        with_notice(observed(f"{UP} {UP}+drain", Phase.LOST, RUNNING, job="RUNNING")),
        do.Drain,
    ),
    line(State.LOST, observed(UP, Phase.LOST, RUNNING, job="RUNNING"), do.SetAdminComment, do.PowerDownForce),
    line(State.NODE_DOWN, observed("idle down", Phase.READY, RUNNING), do.PowerDownForce),
    line(State.BOOT_FAILED, observed(STARTING, Phase.READY, LAUNCH, failed_stage="x"), do.PowerDownForce),
    line(State.DENIED, observed(STARTING, None, LAUNCH), do.PowerDownForce, pool=PoolRecord(paused="x")),
    line(
        State.NO_CAPACITY,
        observed(STARTING, None, LAUNCH, call=Call(Verb.CREATE, NOW - 1, fault=Fault(Cause.QUOTA, "x"))),
        do.PowerDownForce,
    ),
    line(
        State.TIMED_OUT,
        observed(STARTING, Phase.CREATING, replace(LAUNCH, requested_at=NOW - POOL.resume_timeout)),
        do.PowerDownForce,
    ),
    line(
        State.OVER_LIMIT,
        observed(UP, Phase.READY, RUNNING, job="RUNNING", must_go=Reason(Code.OVER_LIMIT, "x")),
        do.SetAdminComment,
        do.PowerDownForce,
    ),
    line(State.POWERING_DOWN, observed("down+power_down", Phase.READY, RUNNING)),
    line(State.CLOUD_UNKNOWN, observed(UP, None, RUNNING, job="RUNNING", unknown=TIMEOUT)),
    line(State.ORPHANED, observed(OFF, Phase.READY, silent=True, orphan_grace=0), do.Delete),
]


@pytest.mark.parametrize(("state", "s", "context", "actions"), TABLE)
def test_what_is_observed_gives_the_state_and_its_actions(state, s, context, actions):
    handled = handle(s, context)
    assert (handled.state, list(map(type, handled.decision.actions))) == (state, actions)


def test_each_state_has_a_line_here_and_a_handler():
    assert {it.values[0] for it in TABLE} == set(HANDLERS) == set(State)


def test_the_manual_has_each_state_with_its_handler_in_the_order_of_classify():
    manual = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    table = manual.partition("The first row that holds")[2]
    order = re.findall(r"return SliceState\.(\w+)", (SOURCE / "planner/classify.py").read_text())
    handlers = [(State[name].value, HANDLERS[State[name]]) for name in order]
    assert re.findall(r"^\| `([a-z-]+)` \|.*\| `(\w+\.\w+)` \|$", table, re.MULTILINE) == [
        (state, f"{it.__module__.rpartition('.')[2]}.{it.__name__}") for state, it in handlers
    ]
    diagram = manual.partition("stateDiagram")[2].partition("```")[0]
    assert [
        state.value for state in State if not re.search(rf"(?<![\w-]){state.value}(?![\w-])", diagram)
    ] == []


SOURCE = Path(slurm_tpu.__file__).parent


@pytest.mark.parametrize(
    ("variant", "module"),
    [
        ("Launching", "launch"),
        ("Placement", "placement"),
        ("Running", "running"),
        ("Failed", "failure"),
        ("Terminating", "terminate"),
        ("Orphaned", "orphans"),
        ("Call", "calls"),
    ],
)
def test_each_part_of_a_record_is_made_by_one_module_of_the_planner(variant, module):
    def makes_one(path):
        calls = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call))
        return any(getattr(call.func, "id", "") == variant for call in calls)

    users = (it for it in SOURCE.rglob("*.py") if "core.records import" in it.read_text())
    assert [it.stem for it in users if makes_one(it)] == [module]
