"""What slurm-tpu adds to the cloud's own time. `make bench` runs it; docs/performance.md has the method."""
