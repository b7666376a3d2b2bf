import pytest

from slurm_tpu.core.errors import Error
from slurm_tpu.tensorboard.start import wait_until_ready
from slurm_tpu.tensorboard.viewer import Viewer
from tests.support.create_requests import SleeplessClock


class DyingViewer:
    """Job 7, which Slurm shows as COMPLETING for a while, and whose log is written only then."""

    def __init__(self, log_file, seconds):
        self.clock, self._log = SleeplessClock(), log_file
        self._ends_at = self.clock.time() + seconds

    def read(self):
        if self.clock.time() < self._ends_at:
            return [Viewer(7, "COMPLETING")]
        self._log.write_text("No module named pkg_resources\n")
        return [Viewer(7, "FAILED")]

    def log(self, job):
        return self._log


def test_a_viewer_that_is_still_completing_is_reported_once_its_end_is_known(tmp_path):
    jobs = DyingViewer(tmp_path / "log", seconds=5)
    with pytest.raises(Error, match=r"(?s)is over \(FAILED\).*No module named pkg_resources"):
        wait_until_ready(jobs, 7, jobs.clock, 60)


def test_a_viewer_that_completes_for_longer_than_the_wait_is_reported_as_over(tmp_path):
    jobs = DyingViewer(tmp_path / "log", seconds=600)
    with pytest.raises(Error, match=r"is over \(COMPLETING\)"):
        wait_until_ready(jobs, 7, jobs.clock, 60)
