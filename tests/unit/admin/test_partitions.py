import pytest

from slurm_tpu.admin.partitions import partitions_taking_our_nodes
from slurm_tpu.core.site import Site
from tests.support.configs import config_with

FLEET = config_with({"slices": 2}).fleet()


def site_with(nodes):
    return Site(partitions=({"partitionname": "cpu", "nodes": nodes},))


@pytest.mark.parametrize(
    ("nodes", "named"), [("all", "big-0-[0-3],big-1-[0-3]"), ("c[1-9],big-1-[2-3]", "big-1-[2-3]")]
)
def test_a_partition_that_declares_our_nodes_is_named_with_them(nodes, named):
    [problem] = partitions_taking_our_nodes(FLEET, site_with(nodes))
    assert problem.what.startswith(f"partition cpu takes in {named},")


def test_a_node_set_is_seen_in_what_slurmctld_shows():
    live = {"cpu": ["c1", "big-0-0"], "big": list(FLEET.slices_by_host)}
    [problem] = partitions_taking_our_nodes(FLEET, site_with("everything"), live)
    assert problem.what.startswith("partition cpu takes in big-0-0,")


@pytest.mark.parametrize("nodes", ["c[1-9],big-2-0", "", "c[9-"])
def test_other_nodes_are_the_sites_business(nodes):
    assert partitions_taking_our_nodes(FLEET, site_with(nodes)) == []
