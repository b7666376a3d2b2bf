import re
import subprocess

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU


@pytest.mark.long
def test_the_demo_shows_a_large_job_wait_and_idle_slices_make_room_for_it(tmp_path):
    command = [*SLURM_TPU, "demo", "--scenario", "quota"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    story = done.stdout
    print(story)
    assert done.returncode == 0, done.stderr
    assert re.search(r"slurm-tpu why 3\n(.*\n)*?.*16 of .*16 chips", story)
    assert "Deleted to make room: demo-v6e-8-0, demo-v6e-8-1.\n" in story
    assert "completed, with 0 requeues" in story
    assert len(re.findall(r"v6e-16-0-[0-3] runs task", story)) == 4
