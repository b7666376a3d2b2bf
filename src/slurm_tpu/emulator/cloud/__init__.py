"""Google's TPU and Compute Engine APIs, in memory and on loopback. See docs/emulator.md."""

from slurm_tpu.emulator.cloud.cloud import Cloud
from slurm_tpu.emulator.cloud.machines import Machines, Worker
from slurm_tpu.emulator.cloud.records import Counts, Deletion, LoggedCall, Resource, SliceInfo
from slurm_tpu.emulator.cloud.server import Server
from slurm_tpu.emulator.cloud.settings import Settings
from slurm_tpu.emulator.cloud.wire import ReplyLost, Response

__all__ = [
    "Cloud",
    "Counts",
    "Deletion",
    "LoggedCall",
    "Machines",
    "ReplyLost",
    "Resource",
    "Response",
    "Server",
    "Settings",
    "SliceInfo",
    "Worker",
]
