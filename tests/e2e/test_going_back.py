"""The steps of "Going back" in docs/upgrading.md."""

import shutil
from contextlib import ExitStack

import pytest

from tests.support.packaging import CHECKOUT, FIRST_RELEASE, export
from tests.support.site import StockLab


@pytest.mark.long
def test_the_first_release_runs_a_job_again_with_its_history(tmp_path):
    def run_a_job():
        lab.wait_for_job(lab.sbatch("-p", "a", "-N2", script="true"), "COMPLETED", timeout=180)

    with ExitStack() as stack:
        first = export(FIRST_RELEASE, tmp_path / "first")
        lab = StockLab(stack, source=first)
        stack.callback(lambda: print(lab.logs(60)))
        lab.start({"a": {"accelerator": "v5p-16", "slices": 1}})
        run_a_job()
        lab.stop_sync()
        state, history = lab.dir / "state", lab.tpu("describe", "a-0", "--json")["history"]
        shutil.copy(state / "ledger.db", tmp_path)
        lab.install(CHECKOUT)
        lab.tpu("apply")

        lab.tpu("cleanup", "--all", "--yes")
        lab.tpu("apply", "--uninstall")
        lab.install(first)
        shutil.copyfile(tmp_path / "ledger.db", state / "ledger.db")
        (state / "lock").unlink()
        lab.tpu("apply")
        lab.start_sync()

        run_a_job()
        assert history and lab.tpu("describe", "a-0", "--json")["history"][: len(history)] == history
