"""`slurm-tpu bundle`: the site's own Slurm and munge, packed for the workers."""
