import pytest

from slurm_tpu.core.jobs import Job
from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import Programs


class Printing(Programs):
    """Prints the given cells, and a 0 for every other field."""

    def __init__(self, *rows):
        self._rows = rows

    def run(self, program, *args, **_):
        fields = [spec.split(":") for spec in args[-1].removeprefix("--Format=").split(",")]
        return "".join(
            "".join(f"{row.get(name, 0)}{end}" for name, end in fields) + "\n" for row in self._rows
        )


def test_a_cell_that_cannot_be_read_affects_only_itself():
    hosts = Controller(Printing({"NodeList": "odd", "Port": "1-9"}, {"NodeList": "a-0", "Port": 7})).hosts()
    assert {name: host.port for name, host in hosts.items()} == {"odd": None, "a-0": 7}

    odd = {"JobArrayID": 1, "JobID": "?", "NodeList": "n[3-1]", "RestartCnt": "n/a", "NumNodes": ""}
    jobs = Controller(Printing(odd, {"JobArrayID": 2, "NodeList": "a-[0-1]"})).jobs(["a"])
    assert {name: job.hosts for name, job in jobs.items()} == {"1": (), "2": ("a-0", "a-1")}


@pytest.mark.parametrize(
    ("job_id", "tasks"), [("7", 1), ("7_3", 1), ("7_[0-499999]", 500_000), ("7_[1,5-9:2,20-21]", 6)]
)
def test_an_arrays_pending_tasks_are_counted_without_being_listed(job_id, tasks):
    assert Job(job_id, "PENDING").tasks == tasks
