"""The only place that runs Slurm's commands."""
