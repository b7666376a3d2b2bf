"""The emulator takes reservations on trust, so these read the requests themselves."""

import pytest

from slurm_tpu.gcp.compute import bodies
from tests.support.create_requests import PROJECT, ZONE, Bench, order


@pytest.mark.parametrize("named", [{}, {"reservation": "ours"}])
def test_a_reserved_pool_that_waits_never_asks_for_on_demand_capacity(named):
    bench, wanted = Bench(), order(wait=600, capacity="reserved", **named)
    assert bench.create(wanted) is None
    asked = bench.cloud.project.service("tpu", "v2alpha1")
    name = f"projects/{PROJECT}/locations/{ZONE}/queuedResources/{wanted.ref.name}"
    record = bench.cloud.project.client(asked).one(asked["projects.locations.queuedResources"].get(name=name))
    assert record["guaranteed"] == {"reserved": True}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("ours", "ours"),
        (f"projects/{PROJECT}/zones/{ZONE}/reservations/ours", "ours"),
        (f"projects/other/zones/{ZONE}/reservations/ours", "projects/other/reservations/ours"),
        ("projects/other/reservations/ours", "projects/other/reservations/ours"),
    ],
)
def test_compute_gets_a_reservation_in_a_form_that_it_takes(given, sent):
    body = bodies.template(order(api="compute", capacity="reserved", reservation=given), PROJECT)
    assert body["properties"]["reservationAffinity"]["values"] == [sent]
