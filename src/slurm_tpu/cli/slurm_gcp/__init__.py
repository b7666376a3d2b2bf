"""The two scripts that take the place of slurm-gcp's own, with its flags."""
