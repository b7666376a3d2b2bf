"""A cloud on loopback and a private Slurm cluster, for the demo and the tests."""
