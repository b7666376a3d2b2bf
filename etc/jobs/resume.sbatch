#!/bin/bash
# A job that continues from its checkpoint when a lost slice has it requeued:
#
#     sbatch -p POOL resume.sbatch [--steps N]
#
# A requeued job keeps its id and runs this script from the top. Without `append`, it loses its output.
# On a preemption notice every task gets the signal. `@0` keeps Slurm from sending it near the time limit.
#SBATCH --job-name=resume
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --time=30
#SBATCH --signal=USR1@0

echo "run $((${SLURM_RESTART_COUNT:-0} + 1)) of job $SLURM_JOB_ID, on $SLURM_JOB_NODELIST"

# A worker's own disk goes with the slice, so this must be a shared directory.
slurm-tpu run -- python3 resume.py "checkpoints/$SLURM_JOB_ID" "$@"
