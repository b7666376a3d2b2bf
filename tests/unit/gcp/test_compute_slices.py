"""What is not a slice."""

import pytest

from slurm_tpu.gcp.compute.parts import GROUPS, KINDS, POLICIES, VMS
from slurm_tpu.gcp.compute.slices import read_slices
from tests.support.create_requests import ZONE, ownership

WEB = {"name": "web-abcd", "machineType": "zones/z/machineTypes/c3-standard-4", "status": "RUNNING"}


def names(records, **options):
    return [found.name for found in read_slices(ZONE, dict.fromkeys(KINDS, ()) | records, **options)]


@pytest.mark.parametrize("policies", [{}, {"workloadPolicy": "for-gpus"}])
def test_ordinary_vms_and_their_groups_are_not_slices(policies):
    assert names({VMS: [WEB], GROUPS: [{"name": "web", "resourcePolicies": policies}]}) == []


def test_an_ordinary_vm_counts_if_it_has_our_mark_or_a_name_that_we_need():
    assert (
        names({VMS: [WEB | {"labels": ownership()}]})
        == names({VMS: [WEB]}, wanted=["web-abcd"])
        == ["web-abcd"]
    )


@pytest.mark.parametrize("description", ["", "slurm-tpu-cluster", "[]", '{"slurm-tpu-cluster": "lab"}'])
def test_a_description_without_the_whole_mark_makes_no_slice(description):
    assert names({POLICIES: [{"name": f"lab-big-0-{ZONE}", "description": description}]}) == []
