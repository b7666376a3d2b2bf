import os

import pytest

from slurm_tpu.worker.chips import check_chips, prune_logs
from slurm_tpu.worker.errors import Failure


def test_a_tpu7x_host_that_shows_half_its_devices_fails(machine):
    for name in ("vfio", *range(4)):
        machine.write(f"/dev/vfio/{name}", "")
    with pytest.raises(Failure, match="4 of 8 TPU devices"):
        check_chips(machine, 8)


def test_the_oldest_logs_make_room_and_no_link_is_followed(machine):
    machine.write("/etc/precious", "")
    for age, name in enumerate(("new", "older", "oldest")):
        machine.write(f"/tmp/tpu_logs/{name}", "")
        os.truncate(machine.path(f"/tmp/tpu_logs/{name}"), 200 * 2**20)
        os.utime(machine.path(f"/tmp/tpu_logs/{name}"), (0, 1000 - age))
    machine.path("/tmp/tpu_logs/link").symlink_to(machine.path("/etc"))

    prune_logs(machine)

    assert {file.name for file in machine.path("/tmp/tpu_logs").iterdir()} == {"new", "older", "link"}
    assert machine.path("/etc/precious").exists()
