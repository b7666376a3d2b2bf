#!/usr/bin/env python3
"""Slurm's ResumeProgram: the same as slurm-tpu-resume. See --help."""

from slurm_tpu.cli.hooks import resume

if __name__ == "__main__":
    resume()
