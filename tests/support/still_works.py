"""How a test on real Slurm ends: after a reconfigure, every slice that it used takes another job."""

from contextlib import contextmanager

from slurm_tpu.core.reasons import OURS
from slurm_tpu.emulator.cluster.processes import ClusterError
from tests.support.waiting import wait_for

TIMEOUT = 240


@contextmanager
def proving_it_still_works(request, *labs):
    """For a fixture. `labs` may be lists that the test fills. After a failed test nothing more is asked."""
    failures = request.session.testsfailed
    yield
    for lab in (lab for each in labs for lab in (each if isinstance(each, list) else [each])):
        if request.session.testsfailed == failures:
            try:
                prove_it_still_works(lab)
            except (AssertionError, ClusterError) as error:
                raise AssertionError(f"{error}\n{lab.logs(80)}") from None


def prove_it_still_works(lab):
    names = {call.name for call in lab.cloud.calls() if call.method.endswith(("create", "insert"))}
    if not names:
        return
    # Slurm flags a node that an admin resumes, and the first sync puts that right. Our commands flag none.
    flagged = {"IDLE", "CLOUD", "POWERED_DOWN", "NOT_RESPONDING"}
    assert {name for name, node in lab.nodes().items() if node.states == flagged} <= lab.resumed_by_hand

    _undo_the_tests_own_obstacles(lab)
    lab.reconfigure()
    used = {it: hosts for it, hosts in lab.hosts_by_slice().items() if it.cloud_name(lab.name) in names}
    if used:
        lab.tpu("unpause")
        lab.start_sync()
        run_a_job_on_each(lab, used)


def run_a_job_on_each(lab, slices):
    """`slices` has the hosts of each."""
    jobs = {
        lab.sbatch("-p", it.pool, f"-N{len(hosts)}", "-w", ",".join(hosts), script="srun true"): it
        for it, hosts in slices.items()
    }

    def all_have_completed():
        _lift_the_admins_drains(lab)
        states = lab.run("squeue", "-h", "-tall", "-j", ",".join(map(str, jobs)), "-o", "%T").split()
        assert "FAILED" not in states, f"one of these jobs has failed: {jobs}"
        return set(states) == {"COMPLETED"}

    wait_for(all_have_completed, f"these jobs to complete: {jobs}", timeout=TIMEOUT, interval=1)


def _undo_the_tests_own_obstacles(lab):
    lab.cloud.clear_faults()
    if jobs := set(lab.run("squeue", "-ah", "-o", "%F").split()):
        lab.attempt("scancel", "--state=PENDING", *jobs)
        # Debian's slurmctld freezes when a job is cancelled before its nodes have an address: see slurm.md.
        wait_for(lambda: not any(_lacks_an_address(*each) for each in lab.nodes().items()))
        lab.attempt("scancel", *jobs)
    lab.machines.release()


def _lacks_an_address(name, node):
    return node.address == name and "CLOUD" in node.states and node.states & {"ALLOCATED", "MIXED"}


def _lift_the_admins_drains(lab):
    for name, node in lab.nodes().items():
        if node.states & {"DRAIN", "FAIL"} and node.reason and not node.reason.startswith(OURS):
            lab.attempt("scontrol", "update", f"nodename={name}", "state=resume")
