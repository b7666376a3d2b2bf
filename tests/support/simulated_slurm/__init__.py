"""slurmctld's power saving on a clock that a test moves. It takes the real commands' arguments.

The state transitions are those of Slurm 22.05 with our EpilogSlurmctld. tests/e2e/test_simulated_slurm.py
replays one script on this and on the real Slurm, and their states must agree.
"""

from tests.support.simulated_slurm.commands import SimulatedSlurm
from tests.support.simulated_slurm.workers import BOOT_SECONDS, Workers

__all__ = ["BOOT_SECONDS", "SimulatedSlurm", "Workers"]
