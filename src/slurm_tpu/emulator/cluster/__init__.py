"""A private Slurm cluster on this machine, for the demo and the tests. Any user can run one."""
