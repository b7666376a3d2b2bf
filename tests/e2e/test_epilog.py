"""Our EpilogSlurmctld runs after the site's jobs too."""


def test_the_sites_next_job_starts_without_waiting_for_a_periodic_pass(lab):
    never = {"SchedulerParameters": "sched_interval=3600,bf_interval=-1", "PrologSlurmctld": None}
    lab = lab({"a": {}}, slurm_conf=never, site_nodes=1)
    first = lab.hold_job("--exclusive")
    others = [lab.sbatch("--exclusive", script="true") for _ in range(3)]
    lab.wait_for_job(first, "RUNNING")
    lab.finish(first)
    for job in others:
        lab.wait_for_job(job, "COMPLETED")
