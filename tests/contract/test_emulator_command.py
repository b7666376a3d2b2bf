import signal
import subprocess
import sys

import pytest
import requests

from slurm_tpu.cli.commands.emulator import command
from slurm_tpu.core.errors import UsageError

COMMAND = [sys.executable, "-m", "slurm_tpu", "emulator"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_prints_its_url_serves_and_ends_cleanly(stop):
    flags = ["--chip-quota", "8", "--set", "page-size=3", "--set", "disabled_apis=tpu,compute"]
    with subprocess.Popen(
        [*COMMAND, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            settings = requests.get(f"{url}/emulator/settings", timeout=30).json()
        finally:
            process.send_signal(stop)
        assert (process.communicate(timeout=30), process.returncode) == (("", ""), 0)
    assert (settings["tpu_chip_quota"], settings["page_size"]) == (8, 3)
    assert settings["disabled_apis"] == ["tpu", "compute"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--latency", "nan"], "latency must be"),
        (["--set", "speed=1"], "no setting speed"),
        (["--set", "page_size=many"], "page_size: .*integer"),
        (["--set", "page_size"], "NAME=VALUE"),
        (["--set", "address_range=8.8.8.0/24"], "loopback or private"),
    ],
)
def test_a_bad_setting_is_a_usage_error(flags, complaint):
    with pytest.raises(UsageError, match=complaint):
        command.main(flags, standalone_mode=False)
