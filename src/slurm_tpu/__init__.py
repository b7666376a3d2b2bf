"""Cloud TPU slices as Slurm nodes. Every module is private: the commands are the interface."""
