"""A host in a folder, whose programs are stand-ins. `Machine` finds no program outside its root."""

from contextlib import closing

import pytest

from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import Metadata
from slurm_tpu.worker.settings import Settings
from tests.support.metadata import MetadataServer, tpu_api_values


class FolderMachine(Machine):
    def program(self, path, script=""):
        """It records its call, then runs `script` in the root."""
        record = f'cd {self.root}; echo "${{0##*/}} $*" >>calls'
        self.write(path if "/" in path else f"/usr/bin/{path}", f"#!/bin/sh\n{record}\n{script}\n", 0o755)

    def slurm(self, version, prefix="/usr"):
        self.program(f"{prefix}/sbin/slurmd", f"echo slurm-wlm {version}")
        self.program(f"{prefix}/bin/scontrol", "echo SlurmdStartTime=$(date +%s)")

    def calls(self, start=""):
        return [call.strip() for call in self.read("/calls").splitlines() if call.startswith(start)]


@pytest.fixture
def machine(tmp_path):
    return FolderMachine(tmp_path)


@pytest.fixture
def server():
    values = tpu_api_values(2, ["127.0.0.9", "127.0.0.7", "127.0.0.8", "127.0.0.6"])
    with closing(MetadataServer(values | {"attributes/enable-guest-attributes": "TRUE"})) as server:
        yield server


@pytest.fixture
def metadata(server):
    return Metadata(server.host, server.api_root)


@pytest.fixture
def settings():
    return Settings(slice="pod-3", hosts=4, chips=4, slurm_version="24.11.5", controllers=("localhost",))
