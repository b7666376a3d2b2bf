import pytest

from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.viewers import Partition, Viewer, choose_minutes, choose_partition, minutes_in

TPU = Partition("tpu", is_default=True, tpu_nodes=("tpu-[0-1]",))
CPU, GPU = Partition("cpu", has_cpu_nodes=True), Partition("gpu", has_cpu_nodes=True)


def test_the_default_partition_is_used_unless_it_is_all_tpus():
    default = Partition("main", is_default=True, has_cpu_nodes=True)
    assert choose_partition([CPU, default], None) == default
    assert choose_partition([CPU, default], "cpu") == CPU
    assert choose_partition([TPU, CPU], None) == CPU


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
        choose_partition(partitions, asked)


def test_the_time_limit_fits_the_partition():
    short = Partition("short", max_minutes=30)
    assert (choose_minutes(CPU, None), choose_minutes(short, None), choose_minutes(short, 5)) == (480, 30, 5)
    with pytest.raises(UsageError, match="short allows 30 minutes"):
        choose_minutes(short, 31)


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
