"""Reservations of either mode, on both APIs."""

import pytest

from slurm_tpu.gcp.compute import bodies
from tests.support.create_requests import PROJECT, ZONE, Bench, order

LINK = f"projects/{PROJECT}/locations/{ZONE}/reservations"


@pytest.mark.parametrize("mode", ["standard", "calendar"])
@pytest.mark.parametrize(
    "how", [{}, {"wait": 600}, {"api": "compute"}, {"api": "compute", "accelerator": "v6e-4"}], ids=str
)
def test_a_reservation_works_in_its_own_mode_and_not_in_the_other(how, mode):
    def refusal(reservation):
        bench = Bench(calendar_reservations=("calendar",), only_calendar_is_bound=True)
        return bench.create(order(capacity="reserved", reservation=reservation, reservation_mode=mode, **how))

    assert refusal(mode) is None
    assert "provisioning model" in refusal({"standard": "calendar", "calendar": "standard"}[mode]).message


@pytest.mark.parametrize(("api", "bound"), [("tpu", False), ("compute", True)])
def test_without_a_mode_each_api_gets_what_it_always_got(api, bound):
    assert order(api=api, capacity="reserved", reservation="ours").pool.reservation_bound is bound


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, {"reservationName": f"{LINK}/-"}),
        ({"reservation": "ours"}, {"reservationName": f"{LINK}/ours"}),
        ({"boot_disk": {"size_gb": 200}}, {"guaranteed": {"reserved": True}}),
    ],
)
def test_a_reserved_pool_that_waits_never_asks_for_on_demand_capacity(settings, sent):
    bench, wanted = Bench(), order(wait=600, capacity="reserved", **settings)
    assert bench.create(wanted) is None
    asked = bench.cloud.project.service("tpu", "v2alpha1")
    name = f"projects/{PROJECT}/locations/{ZONE}/queuedResources/{wanted.ref.name}"
    record = bench.cloud.project.client(asked).one(asked["projects.locations.queuedResources"].get(name=name))
    assert record.items() >= sent.items()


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
