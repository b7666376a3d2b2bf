"""What `slurm-tpu why` says of a job, from nothing but what Slurm shows to any user."""

from slurm_tpu.why.state import explain, launch_failed

__all__ = ["explain", "launch_failed"]
