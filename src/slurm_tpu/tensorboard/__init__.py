"""TensorBoard viewers, as Slurm jobs."""
