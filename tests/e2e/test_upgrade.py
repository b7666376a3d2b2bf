"""From the first release to this one, under a running job, with the old `sync` left running."""

from contextlib import ExitStack

from tests.support.packaging import CHECKOUT, FIRST_RELEASE, export
from tests.support.site import StockLab
from tests.support.still_works import run_a_job_on_each


def test_an_upgrade_replaces_no_slice_and_loses_no_history_or_usage(tmp_path):
    def shown(*args):
        return lab.tpu(*args, "--json")

    def logged(text):
        return text in (lab.cluster.log_dir / "slurm-tpu.log").read_text()

    with ExitStack() as stack:
        lab = StockLab(stack, source=export(FIRST_RELEASE, tmp_path))
        stack.callback(lambda: print(lab.logs(60)))
        lab.start({"a": {"accelerator": "v5p-16", "idle_time": "1h"}}, config={"sync": {"interval": "2s"}})
        job = lab.sbatch("-p", "a", "-N2", script="until [ -e finish ]; do sleep 0.2; done")
        lab.wait_for(lambda: lab.job(job).state == "RUNNING" and logged("every slurmd has registered"))
        history, slices = shown("describe", "a-0")["history"], lab.cloud.slices()
        usage = shown("usage")["total"]

        lab.install(CHECKOUT)
        lab.tpu("apply")
        lab.tpu("sync")
        lab.wait_for(lambda: logged("cannot open"), "the old sync to find itself shut out")
        assert [it["state"] for it in shown("status")["slices"]] == ["running"]

        lab.start_sync()
        (lab.work / "finish").touch()
        lab.wait_for(lambda: lab.job(job).state == "COMPLETED")
        run_a_job_on_each(lab, lab.hosts_by_slice())
        assert (lab.job(job).restarts, lab.cloud.deletions(), lab.cloud.slices()) == (0, [], slices)
        assert shown("describe", "a-0")["history"][: len(history)] == history
        later = shown("usage")["total"]
        assert all(0 < usage[it] <= later[it] for it in ("boot_chip_hours", "total_chip_hours"))
