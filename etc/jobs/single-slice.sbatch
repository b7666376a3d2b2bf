#!/bin/bash
# One slice. Submit from this directory, with JAX in the active Python environment:
#
#     sbatch -p POOL single-slice.sbatch
#
# With no --nodes, a job gets one whole slice of the pool.
#SBATCH --job-name=single-slice
#SBATCH --time=10

slurm-tpu run -- python3 count_devices.py
