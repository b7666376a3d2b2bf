"""What neither Slurm nor the cloud remembers, and the lock that guards it."""
