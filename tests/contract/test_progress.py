"""Commands that wait for a slow cloud say so on the terminal, and leave their output as it is."""

import json
import os
import pty
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

import pytest

from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.configs import config_text

SCRIPTS = Path(__file__).parents[2] / "scripts"
OPERATION = "projects/my-project/locations/europe-west4-a/operations/operation-1"


class HeldCloud(Cloud):
    """It answers nothing until it is released."""

    released = None

    def handle(self, *request):
        self.released.wait(60)
        return super().handle(*request)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ((*SLURM_TPU, "list", "--json"), "still listing the zones ("),
        ((*SLURM_TPU, "doctor", "--json"), "still checking, with "),
        ((*SLURM_TPU, "cleanup", "--all", "--json"), "still looking in every zone ("),
        ((*SLURM_TPU, "wait", OPERATION, "--json"), "still waiting for 1 operation ("),
        (
            (sys.executable, SCRIPTS / "destroy_resource_policies.py", "lab"),
            "still looking in every region (",
        ),
    ],
    ids=["list", "doctor", "cleanup", "wait", "destroy_resource_policies"],
)
def test_a_waiting_command_says_what_it_is_doing(tmp_path, command, said):
    cloud = HeldCloud(Settings())
    cloud.released = Event()
    with ExitStack() as stack:
        endpoint = {"endpoint": stack.enter_context(Server(cloud)).url}
        paths = {key: str(tmp_path / key) for key in ("state_dir", "log_dir")}
        (tmp_path / "slurm-tpu.yaml").write_text(config_text(cloud=endpoint, **paths))
        screen, terminal = pty.openpty()
        stack.callback(os.close, screen)
        environ = os.environ | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
        process = subprocess.Popen(command, env=environ, stdout=subprocess.PIPE, stderr=terminal, text=True)
        stack.enter_context(process)
        stack.callback(cloud.released.set)
        os.close(terminal)

        shown = ""
        with suppress(OSError):  # The command has ended.
            while said not in shown:
                shown += os.read(screen, 4096).decode()
        cloud.released.set()
        output, _ = process.communicate(timeout=60)

    assert said in shown and "still" not in output
    if "--json" in command:
        assert json.loads(output)
