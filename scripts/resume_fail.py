#!/usr/bin/env python3
"""Slurm's ResumeFailProgram: the same as slurm-tpu-resume-fail. See --help."""

from slurm_tpu.cli.hooks import resume_fail

if __name__ == "__main__":
    resume_fail()
