import pytest

from slurm_tpu.core.errors import UsageError
from slurm_tpu.tensorboard.viewer import Partition, Request, Viewer, complete, minutes_in

TPU = Partition("tpu", is_default=True, tpu_nodes=("tpu-[0-1]",))
CPU, GPU = Partition("cpu", cpu_node_megabytes=64000), Partition("gpu", cpu_node_megabytes=64000)


def test_the_default_partition_is_used_unless_it_is_all_tpus():
    default = Partition("main", is_default=True, cpu_node_megabytes=64000)
    assert complete(Request(), [CPU, default]) == Request("main", 480, 4096)
    assert complete(Request("cpu", 5, 100), [CPU, default]) == Request("cpu", 5, 100)
    assert complete(Request(), [TPU, CPU]).partition == "cpu"


@pytest.mark.parametrize(
    ("partitions", "asked", "message"),
    [
        ([TPU, CPU, GPU], None, "no default partition for CPU jobs; give --partition cpu or gpu"),
        ([TPU, CPU], "tpu", "tpu is a TPU partition"),
        ([TPU, CPU], "cpu,tpu", "there is no partition 'cpu,tpu'"),
        ([TPU], None, "shows no other nodes"),
    ],
)
def test_a_partition_is_never_guessed_and_never_a_tpus(partitions, asked, message):
    with pytest.raises(UsageError, match=message):
        complete(Request(asked), partitions)


def test_the_time_and_the_memory_fit_the_partition():
    short = Partition("short", max_minutes=30, cpu_node_megabytes=3000)
    assert complete(Request(), [short]) == Request("short", 30, 1500)
    with pytest.raises(UsageError, match="short allows 30 minutes"):
        complete(Request(minutes=31), [short])


def test_no_memory_is_asked_of_nodes_that_declare_none():
    assert complete(Request(), [Partition("cpu", cpu_node_megabytes=1)]).megabytes is None


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("30:01", 31), ("2:00:00", 120), ("1-2", 1560), ("1-0:30", 1470), ("2-00:00:00", 2880)],
)
def test_times_are_read_as_sbatch_reads_them(text, minutes):
    assert minutes_in(text) == minutes


@pytest.mark.parametrize("text", ["infinite", "0", "0:00", "-1", "", "2h"])
def test_no_limit_is_not_a_time(text):
    assert minutes_in(text) is None


def test_an_ipv6_address_is_bracketed():
    assert Viewer(1, "RUNNING", address="::1", port=20000).endpoint == "[::1]:20000"
