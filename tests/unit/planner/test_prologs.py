import pytest

from slurm_tpu.core.hosts import Host
from slurm_tpu.core.prologs import Prolog
from slurm_tpu.planner.prologs import keeps_waiting

PROLOG = Prolog("7-100", job=7, began_at=1000, hosts=("a-0-0", "a-0-1"))
ASKED, BOOTING, UP = "allocated powered_down", "allocated powering_up not_responding", "allocated"


def waits(*states, configuring=None, timeout=0, now=1010):
    hosts = {
        name: Host(name, frozenset(it.split()), name) for name, it in zip(PROLOG.hosts, states, strict=False)
    }
    return keeps_waiting(PROLOG, hosts, configuring, timeout, now)


@pytest.mark.parametrize("states", [(ASKED, ASKED), (BOOTING, BOOTING), (UP, BOOTING)])
def test_a_prolog_waits_for_the_last_host(states):
    assert waits(*states) and waits(*states, configuring={7})


def test_it_ends_once_all_hosts_are_up():
    assert not waits(UP, UP)


@pytest.mark.parametrize("other", ["down powering_down", "idle powering_up"])
def test_it_does_not_hold_up_the_requeue_of_a_job_that_lost_a_host(other):
    assert not waits(BOOTING, other)


def test_it_ends_if_its_hosts_have_gone_to_another_job():
    assert not waits(BOOTING, BOOTING, configuring={8})


def test_it_ends_if_slurm_no_longer_has_its_hosts():
    assert not waits()


def test_it_ends_well_before_slurms_timeout_would_fail_the_job():
    assert waits(BOOTING, BOOTING, timeout=60, now=1029)
    assert not waits(BOOTING, BOOTING, timeout=60, now=1030)
