"""From slurm-gcp's and Cluster Toolkit's settings to ours."""
