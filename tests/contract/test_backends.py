"""What every backend must do, for slices of one host and of many."""

from dataclasses import replace
from functools import partial

import pytest

from slurm_tpu.core.cloud import Location, Phase, Progress
from slurm_tpu.core.faults import Cause
from tests.support import create_requests
from tests.support.create_requests import ZONE, Bench, ownership

CREATES = "nodes.create|instances.insert|instanceTemplates.insert"
DELETES = "nodes.delete|instances.delete|instanceGroupManagers.delete"


@pytest.fixture(params=["tpu v6e-4", "tpu v6e-64", "compute v6e-4", "compute v6e-64"])
def order(request):
    api, accelerator = request.param.split()
    return partial(create_requests.order, api=api, accelerator=accelerator)


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def ready(bench, order):
    assert bench.create(order(capacity="spot")) is None
    return bench.see(order().ref)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"project_number_in_names": True, "self_link_root": "", "page_size": 3},
        {"batch_refusal": 404, "empty_first_page": True},
    ],
)
def test_a_slice_comes_with_its_workers_in_order_and_goes_without_a_trace(order, settings):
    bench, wanted = Bench(**settings), order(labels=ownership() | {"slurm-tpu-spec": "1-a"})
    assert bench.create(wanted) is None
    found = bench.see(wanted.ref)
    workers = bench.google.workers(ZONE, found.name)
    assert found.phase is Phase.READY
    assert found.addresses == tuple(worker.address for worker in sorted(workers, key=lambda w: w.number))
    assert len(found.addresses) == wanted.pool.shape.hosts
    assert (found.accelerator, found.runtime) == (wanted.pool.accelerator, wanted.pool.runtime)
    assert found.labels == wanted.labels
    assert bench.clock.time() - 60 < found.created < bench.clock.time()
    assert workers[0].metadata["startup-script"] == "boot"
    assert bench.cloud.get([found.ref]) == {found.ref: found}
    bench.delete(found.ref)
    assert bench.google.resources() == []
    assert bench.cloud.get([found.ref]) == {found.ref: None}


@pytest.mark.parametrize("wait", [0, 600])
@pytest.mark.parametrize(
    "settings",
    [
        {"capacity": "reserved", "reservation": "ours"},
        {"capacity": "spot"},
        {"capacity": "flex-start", "max_run_time": "1h"},
        {
            "network": {"network": "vpc", "subnetwork": "tpus", "external_ips": True, "tags": ["slurm"]},
            "service_account": {"email": "tpu@my-project.iam.gserviceaccount.com"},
            "data_disks": [{"source": "datasets"}],
            "boot_disk": {"size_gb": 200},
            "metadata": {"site": "north"},
        },
    ],
)
def test_every_kind_of_pool_can_be_created_and_deleted(bench, order, settings, wait):
    wanted = order(wait=wait, **settings)
    assert bench.create(wanted) is None
    assert bench.see(wanted.ref).phase is Phase.READY
    bench.delete(wanted.ref)
    assert bench.google.resources() == []


def test_a_stockout_is_told_by_the_operation_or_by_the_listing(bench, order):
    bench.google.stockout(ZONE)
    fault = bench.create(order())
    if fault is None:
        found = bench.see(order().ref)
        assert found.phase is Phase.QUEUED
        fault = found.fault
    assert fault.cause is Cause.STOCKOUT
    bench.delete(order().ref)
    assert bench.google.resources() == []


def test_a_queued_slice_becomes_ready_when_there_is_capacity(bench, order):
    bench.google.stockout(ZONE)
    wanted = order(capacity="flex-start", wait=3600)
    assert bench.create(wanted) is None
    assert bench.see(wanted.ref).phase is Phase.QUEUED
    bench.google.restock(ZONE)
    bench.clock.advance(60)
    assert bench.see(wanted.ref).phase is Phase.READY


def test_a_queued_slice_can_be_cancelled(bench, order):
    bench.google.stockout(ZONE)
    bench.create(order(capacity="flex-start", wait=3600))
    bench.delete(order().ref)
    bench.google.restock(ZONE)
    bench.clock.advance(60)
    assert bench.google.resources() == []


def test_quota_is_told_from_a_stockout(order):
    bench = Bench(tpu_chip_quota=2, compute_chip_quota=2)
    assert (bench.create(order()) or bench.see(order().ref).fault).cause is Cause.QUOTA


@pytest.mark.parametrize("loss", ["preempt", "terminate"])
def test_a_slice_that_is_taken_away_is_lost_and_can_be_deleted(bench, ready, loss):
    getattr(bench.google, loss)(ZONE, ready.name)
    assert bench.see(ready.ref).phase is Phase.LOST
    bench.delete(ready.ref)
    assert bench.google.resources() == []


def test_a_slice_in_repair_recovers(bench, ready):
    bench.google.repair(ZONE, ready.name, 60)
    assert bench.see(ready.ref).phase is Phase.REPAIRING
    bench.clock.advance(90)
    assert bench.see(ready.ref).phase is Phase.READY


def test_maintenance_is_announced(bench, ready):
    assert not ready.maintenance
    bench.google.schedule_maintenance(ZONE, ready.name)
    assert bench.see(ready.ref).maintenance.startswith("2027-")


def test_a_slice_that_is_being_deleted_is_never_ready(bench, ready):
    bench.cloud.delete([ready])
    while found := bench.see(ready.ref):
        assert found.phase in (Phase.DELETING, Phase.LOST, Phase.UNFINISHED)
        if found.phase is Phase.UNFINISHED:
            break
        bench.clock.advance(0.1)


def test_deleting_what_is_gone_is_done(bench, ready):
    bench.delete(ready.ref)
    assert bench.cloud.delete([ready]) == {ready.ref: Progress()}


def test_a_failed_delete_is_reported_and_can_be_repeated(bench, ready):
    bench.google.fail(DELETES, mode="operation")
    assert bench.finish(bench.cloud.delete([ready])[ready.ref]).cause is Cause.INTERNAL
    bench.delete(ready.ref)
    assert bench.google.resources() == []


@pytest.mark.parametrize("refuses", [False, True])
@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_create_abandoned_at_any_step_leaves_nothing(order, steps, refuses):
    bench = Bench(create_seconds=20, delete_while_creating=not refuses)
    for _ in range(steps):
        found = bench.see(order().ref)
        if found is None or found.phase is Phase.UNFINISHED:
            bench.step(order())
            bench.clock.advance(1)
    assert bench.see(order().ref).labels == ownership()
    bench.delete(order().ref)
    assert bench.google.resources() == []


def test_a_create_repeated_after_a_lost_reply_makes_one_slice(bench, order):
    bench.google.fail(CREATES, mode="lost_reply")
    assert bench.step(order()).fault.cause is Cause.UNKNOWN
    again = bench.cloud.create([order()])[order().ref]
    assert again.fault is None or again.fault.cause is Cause.EXISTS
    bench.clock.advance(5)
    if bench.see(order().ref).phase is Phase.UNFINISHED:
        bench.create(order())
    assert [found.name for found in bench.google.slices()] == ["lab-big-0"]


def test_one_refusal_in_a_batch_leaves_the_rest_alone(bench, order):
    bench.google.fail(CREATES, "lab-big-1*", status=403)
    results = bench.cloud.create([order(number) for number in range(3)])
    causes = {ref.name: result.fault and result.fault.cause for ref, result in results.items()}
    assert causes == {"lab-big-0": None, "lab-big-1": Cause.DENIED, "lab-big-2": None}
    assert bench.google.counts().round_trips == 1


def test_an_unreachable_zone_is_unknown_and_the_others_are_read(bench, order, ready):
    other = Location(ready.ref.location.api, "us-east5-a")
    bench.google.set_unreachable(other.zone)
    listing = bench.cloud.list([ready.ref.location, other])
    assert (listing.slices, list(listing.unreadable)) == ((ready,), [other])
    elsewhere = order(zone=other.zone).ref
    assert bench.cloud.get([elsewhere])[elsewhere].cause is Cause.UNKNOWN


def test_a_slice_of_someone_else_is_listed_without_a_mark(bench, order):
    ref = order().ref
    bench.google.plant(
        ZONE, ref.name, {"team": "x"}, api=ref.location.api, accelerator=order().pool.accelerator
    )
    (found,) = bench.cloud.list([ref.location]).slices
    assert (found.ref, found.phase, found.labels) == (ref, Phase.READY, {"team": "x"})


def test_a_workers_failed_boot_is_read(bench, ready):
    assert bench.cloud.boot_reports([ready], "failed") == {}
    worker = bench.google.workers(ZONE, ready.name)[-1]
    bench.google.set_guest_attribute(worker, "slurm-tpu/failed", "munge: no key")
    assert bench.cloud.boot_reports([ready], "failed") == {
        ready.ref: f"munge: no key (worker {worker.number})"
    }


def test_workers_without_guest_attributes_do_not_hide_anothers_report(bench, ready):
    bench.google.configure(no_guest_attributes_is_404=True)
    test_a_workers_failed_boot_is_read(bench, ready)


@pytest.mark.parametrize("api", ["tpu", "compute"])
def test_reading_boot_reports_is_capped_in_calls_and_reaches_every_worker_in_the_end(api):
    bench = Bench(no_guest_attributes_is_404=True)
    orders = [create_requests.order(number, api=api, accelerator="v6e-64") for number in range(2)]
    assert [bench.create(it) for it in orders] == [None, None]
    slices = [bench.see(it.ref) for it in orders]
    bench.google.set_guest_attribute(bench.google.workers(ZONE, slices[1].name)[15], "slurm-tpu/failed", "no")
    seen = {}
    for _ in range(30):
        bench.clock.advance(32)
        bench.google.clear_logs()
        seen |= bench.cloud.boot_reports(slices, "failed", most_calls=10)
        assert bench.google.counts().api_calls == 10 + (len(slices) if api == "tpu" else 0)
    assert seen == {slices[1].ref: "no (worker 15)"}


def test_describe_gives_the_record_of_each_part(bench, ready):
    records = bench.cloud.describe(ready)
    assert len(records) == len(ready.parts)
    assert all(name.endswith(record["name"]) for name, record in records.items())


def test_a_failed_poll_leaves_the_operation_under_way_and_an_expired_one_is_unknown(bench, order):
    operation = bench.step(order()).operations[0]
    bench.clock.advance(60)
    bench.google.fail("*")
    assert bench.cloud.poll([operation]) == {operation: Progress((operation,))}
    assert bench.cloud.poll([operation]) == {operation: Progress()}
    assert bench.cloud.poll([operation + "0"])[operation + "0"].fault.cause is Cause.UNKNOWN


def test_waiting_ends_at_its_deadline(order):
    bench = Bench(create_seconds=900, operation_seconds=900)
    operation, rounds = bench.step(order()).operations[0], []
    deadline = bench.clock.time() + 300
    assert bench.cloud.wait([operation], deadline, rounds.append)[operation].operations
    assert bench.clock.time() == deadline
    assert 1 < len(rounds) <= 30


def test_many_slices_cost_a_call_for_each_mutation_and_few_more(bench, order):
    wanted = [order(number) for number in range(120)]
    pending, mutations = wanted, 0
    while pending:
        operations = [name for step in bench.cloud.create(pending).values() for name in step.operations]
        mutations += len(operations)
        assert set(bench.cloud.wait(operations, bench.clock.time() + 60).values()) == {Progress()}
        bench.clock.advance(5)
        found = {each.ref: each for each in bench.cloud.list([wanted[0].ref.location]).slices}
        pending = [replace(o, begun=found[o.ref]) for o in wanted if found[o.ref].phase is Phase.UNFINISHED]
    assert {each.phase for each in found.values()} == {Phase.READY}
    assert bench.google.counts().api_calls <= mutations + 40


def test_polling_falls_back_to_gets_where_operations_cannot_be_listed(bench, order):
    steps = bench.cloud.create([order(number) for number in range(12)])
    bench.clock.advance(5)
    bench.google.fail("*perations.list", status=403, times=None)
    assert set(bench.cloud.poll([step.operations[0] for step in steps.values()]).values()) == {Progress()}


def test_the_zone_of_a_slice_is_among_the_projects(bench, order, ready):
    assert order().ref.location in bench.cloud.locations(order().pool.api)


def test_a_create_is_denied_without_the_right_to_act_as_the_workers_account(bench, order):
    bench.google.configure(forbidden_accounts=(bench.cloud.default_account(),))
    assert bench.create(order()).cause is Cause.DENIED


def test_readiness_names_what_is_missing(bench, order):
    pool = order().pool
    assert bench.cloud.missing_permissions([pool]) == []
    assert bench.cloud.offers(pool, ZONE) == (True, True)
    denied = {"tpu": "tpu.nodes.delete", "compute": "compute.instances.delete"}
    bench.google.configure(denied_permissions=tuple(denied.values()), missing_accelerators=(f"{ZONE}/v6e",))
    assert bench.cloud.missing_permissions([pool]) == [denied[pool.api]]
    runtime = {"tpu": "nonesuch", "compute": "projects/ubuntu-os-accelerator-images/global/images/nonesuch"}
    assert bench.cloud.offers(order(runtime=runtime[pool.api]).pool, ZONE) == (False, False)
    bench.google.configure(disabled_apis=(pool.api,))
    assert bench.cloud.offers(pool, ZONE).accelerator.cause is Cause.DENIED


def test_empty_input_makes_no_request(bench):
    cloud = bench.cloud
    for method in (cloud.get, cloud.create, cloud.delete, cloud.stop, cloud.start, cloud.poll):
        assert method([]) == {}
    assert cloud.list([]).slices == ()
    assert bench.google.counts().round_trips == 0


def test_a_single_host_of_the_tpu_api_stops_and_starts(bench):
    wanted = create_requests.order(api="tpu", accelerator="v6e-4")
    bench.create(wanted)
    for verb, phase in ((bench.cloud.stop, Phase.STOPPED), (bench.cloud.start, Phase.READY)):
        assert bench.finish(verb([bench.see(wanted.ref)])[wanted.ref]) is None
        assert bench.see(wanted.ref).phase is phase
