"""`slurm-tpu run` and the example jobs, on slices of two hosts."""

import re
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from slurm_tpu.emulator.cluster.network import Port
from tests.support.lab import ZONE

EXAMPLES = Path(__file__).parents[2] / "etc" / "jobs"
RUN = ("slurm-tpu", "run", "--")
SHOW = (
    "echo $SLURM_PROCID $SLURMD_NODENAME "
    "$MEGASCALE_SLICE_ID $MEGASCALE_NUM_SLICES $MEGASCALE_COORDINATOR_ADDRESS $MEGASCALE_PORT"
)


@pytest.fixture(scope="module")
def site(module_lab):
    pools = {
        "pod": {"accelerator": "v5p-16", "slices": 3, "slices_per_job": 2},
        "spot": {"accelerator": "v5p-16", "capacity": "spot"},
    }
    lab = module_lab(pools, site_nodes=1, sync=True)
    shutil.copytree(EXAMPLES, lab.work, dirs_exist_ok=True)
    return lab


def printed(site, job):
    return [line for line in site.output(job).splitlines() if not line.startswith(("srun:", "slurmstepd"))]


def completed(site, job):
    assert site.wait_for_job(job, "COMPLETED", "FAILED", timeout=120).state == "COMPLETED"
    return printed(site, job)


def two_slices(site, *options):
    """The slices that a job got, once each of its tasks has been checked."""
    job = site.sbatch("-p", "pod", "-N4", *options, script=f"slurm-tpu run -- sh -c '{SHOW}'")
    tasks = sorted(completed(site, job))
    slices = sorted({node.rpartition("-")[0] for node in site.job(job).nodes})
    coordinator = site.cloud.workers(ZONE, f"lab-{slices[0]}")[0].address
    assert tasks == [
        f"{2 * slice_id + host} {name}-{host} {slice_id} 2 {coordinator} 8081"
        for slice_id, name in enumerate(slices)
        for host in range(2)
    ]
    return slices


def test_each_task_knows_its_slice_and_coordinator_in_a_cold_a_warm_and_a_partly_drained_pool(site):
    cold = two_slices(site)
    assert two_slices(site, "--ntasks-per-node=3", "--distribution=cyclic") == cold
    site.update(f"{cold[0]}-[0-1]", state="drain", reason="bad fan")
    assert cold[0] not in two_slices(site)


@pytest.mark.parametrize(("example", "slices"), [("single-slice", 1), ("multislice", 2)])
def test_the_jax_examples_count_every_device(site, example, slices):
    with closing(Port()) as port:
        # These hosts never ran the boot, which makes their names resolve. test_worker_boot.py covers that.
        jax = [f"JAX_COORDINATOR_{key}=127.0.0.1:{port.number}" for key in ("ADDRESS", "BIND_ADDRESS")]
        options = ["-p", "pod", f"--export=ALL,JAX_PLATFORMS=cpu,{','.join(jax)}"]
        job = site.sbatch(*options, *(["-N4"] if slices == 2 else []), f"{example}.sbatch")
        lines = completed(site, job)

    assert sorted(line for line in lines if " is process " in line) == [
        f"{node} is process {rank} in slice {rank // 2} and counts {2 * slices} devices"
        for rank, node in enumerate(site.job(job).nodes)
    ]


def test_arguments_and_exported_functions_reach_each_task(site):
    script = 'greet() { printf "[%s]" "$@"; echo; }; export -f greet; exec "$@"'
    task = ["bash", "-c", 'greet "$@"', "-", "a b", "", ":", "--help", "$HOME", "--"]

    job = site.sbatch("-p", "pod", script=shlex.join(["bash", "-c", script, "-", *RUN, *task]))

    assert completed(site, job) == 2 * ["[a b][][:][--help][$HOME][--]"]


def test_a_failed_task_ends_the_others_and_gives_its_status(site):
    task = '[ "$SLURM_PROCID" = 1 ] && exit 7; exec sleep 1000'
    assert site.attempt("salloc", "-p", "pod", *RUN, "sh", "-c", task).returncode == 7


@pytest.mark.parametrize("scancel", ["--batch --signal=USR1", "--signal=TERM", ""])
def test_a_signal_reaches_every_task(site, scancel):
    task = 'trap "sleep 0.5; echo saved; exit" USR1 TERM; echo training; while :; do sleep 0.1; done 2>&-'
    job = site.sbatch("-p", "pod", script=f"exec slurm-tpu run -- sh -c '{task}'")
    site.wait_for(lambda: printed(site, job).count("training") == 2)

    site.run("scancel", *scancel.split(), job)

    site.wait_for_job(job, "COMPLETED", "CANCELLED", "FAILED")
    assert printed(site, job).count("saved") == 2


def test_it_works_from_a_step_of_one_task(site):
    output = completed(
        site, site.sbatch("-p", "pod", script="srun -N1 -n1 slurm-tpu run printenv SLURM_PROCID")
    )
    assert sorted(output) == ["0", "1"]


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("env", "use it in an sbatch script, or under salloc"),
        ("srun -p cpu", "cpu0 is not a TPU host"),
        ("srun -p pod", "put it after sbatch or salloc, not srun"),
        ("env SLURM_JOB_ID=1 SLURM_JOB_NODELIST=pod-0-[0-1],pod-1-0", "1 of the 2 hosts of slice pod-1"),
    ],
)
def test_in_the_wrong_place_it_says_where_it_belongs(site, location, message):
    refused = site.attempt(*location.split(), *RUN, "echo", "ran")

    assert (refused.returncode, refused.stdout) == (2, "")
    assert message in refused.stderr


def test_it_does_not_run_beside_a_job_of_the_sites_own(site):
    job = site.hold_job("-p", "cpu")
    site.wait_for_job(job, "RUNNING")

    refused = site.attempt("slurm-tpu", "run", "--job", job, "--", "echo", "ran")

    site.finish(job)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "cpu0 is not a TPU host" in refused.stderr


def test_the_checkpoint_example_continues_from_its_last_step_after_a_preemption(site):
    job = site.sbatch("-p", "spot", "resume.sbatch", "--steps=40", "--step-seconds=0.1", "--save-every=1")
    site.wait_for(lambda: "step 3:" in site.output(job), interval=0.05)

    site.cloud.preempt(ZONE, "lab-spot-0")

    _, before, after = re.split(r"run \d of job .*", "\n".join(completed(site, job)))
    last = int(re.findall(r"step (\d+):", before)[-1])
    resumed = int(re.search(r"starting after step (\d+)", after)[1])
    assert resumed - last in (0, 1)  # It may have died between saving and saying so.
    assert re.findall(r"step (\d+):", after) == [str(step) for step in range(resumed + 1, 41)]
    assert after.endswith(f"step 40: weight {3 - 3 * 0.9**40:.6f}")
    assert site.job(job).restarts == 1
