#!/usr/bin/env python3
"""Slurm's SuspendProgram: the same as slurm-tpu-suspend. See --help."""

from slurm_tpu.cli.hooks import suspend

if __name__ == "__main__":
    suspend()
