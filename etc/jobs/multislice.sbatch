#!/bin/bash
# Two slices, from a pool with `slices_per_job: 2` or more:
#
#     sbatch -p POOL multislice.sbatch
#
# Slurm counts hosts, so 8 nodes are two slices of v6e-16. For other sizes, give sbatch -N.
#SBATCH --job-name=multislice
#SBATCH --nodes=8
#SBATCH --time=10

slurm-tpu run -- python3 count_devices.py
