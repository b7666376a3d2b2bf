"""One module for each `slurm-tpu` command."""
