"""`init` and `validate`, as processes."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from slurm_tpu.config.load import load
from slurm_tpu.config.rules import warnings
from tests.support.configs import config_text, parsed

ROOT = Path(__file__).parents[3]


@pytest.fixture
def slurm_tpu(tmp_path):
    def run(*args):
        environ = {**os.environ, "SLURM_CONF": str(tmp_path / "slurm.conf"), "SLURM_TPU_CONFIG": ""}
        environ["PATH"] = str(tmp_path / "bin")
        command = [sys.executable, "-m", "slurm_tpu", *args]
        return subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True, timeout=60)

    return run


def test_the_starter_is_valid_and_is_never_overwritten(slurm_tpu, tmp_path):
    file = tmp_path / "slurm-tpu.yaml"
    assert slurm_tpu("init", file.name).returncode == 0
    checked = slurm_tpu("validate")
    assert (checked.returncode, checked.stdout) == (0, f"{file} is valid: 1 pool, 1 slice, 4 nodes\n")

    file.write_text("mine")
    again = slurm_tpu("init", "--config", file.name)
    assert (again.returncode, file.read_text()) == (2, "mine")


def test_the_example_is_valid_without_a_warning():
    assert warnings(load(ROOT / "etc/slurm-tpu.example.yaml")) == []


def test_a_conversion_prints_the_config_and_its_notes_apart(slurm_tpu):
    result = slurm_tpu("init", "--from", ROOT / "tests/data/importing/slurm-gcp.yaml")
    assert (result.returncode, list(parsed(result.stdout).pools)) == (0, ["small", "train"])
    assert "slurm-gcp.yaml:3: bucket_path: not carried over" in result.stderr


def test_a_conversion_with_gaps_is_written_and_exits_1(slurm_tpu, tmp_path):
    (tmp_path / "old.yaml").write_text("nodeset_tpu: {a: {node_type: v2-8}}")
    assert slurm_tpu("init", "--from", "old.yaml", "new.yaml").returncode == 1
    assert "# to do: project: is missing" in (tmp_path / "new.yaml").read_text()


def test_validate_checks_the_edited_file_and_not_the_applied_copy(slurm_tpu, tmp_path):
    (tmp_path / "slurm-tpu.applied.yaml").write_text(config_text())
    (tmp_path / "new.yaml").write_text(config_text({"slices": 0, "idle": "1m"}))
    result = slurm_tpu("validate", "--config", "new.yaml")
    assert (result.returncode, result.stdout) == (2, "")
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["new.yaml:8", "new.yaml:9"]


def test_a_missing_config_says_how_to_get_one(slurm_tpu):
    result = slurm_tpu("validate", "absent.yaml")
    assert result.returncode == 2
    assert "absent.yaml: cannot read it" in result.stderr and "slurm-tpu init" in result.stderr


@pytest.fixture
def controller(tmp_path):
    """Writes slurm.conf, and the host's commands as lines of shell."""

    def write(slurm_conf, **commands):
        (tmp_path / "slurm.conf").write_text(slurm_conf)
        (tmp_path / "bin").mkdir()
        for name, line in commands.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
            (tmp_path / "bin" / name).chmod(0o755)

    return write


@pytest.mark.parametrize("args", [(), ("--from", ROOT / "tests/data/importing/slurm-gcp.yaml")])
def test_on_a_controller_it_fills_in_what_it_sees(slurm_tpu, controller, tmp_path, args):
    here = socket.gethostname()
    controller(
        f"ClusterName=HPC\nSlurmctldHost={here}\nSlurmctldHost=b(b.site)\nSlurmctldHost=c(10.0.0.4)\n"
        'ResumeProgram="/site/wake: up"\nsuspendprogram=/site/sleep\n'
        "ResumeFailProgram=/opt/slurm-tpu-resume-fail\n",
        systemctl='[ "$*" = "is-active slurmctld" ] && echo active',
        getent='[ "$3" = b.site ] && echo 10.0.0.3 STREAM b.site || echo 127.0.1.1 STREAM',
        hostname="echo fd00::2 10.0.0.2 172.17.0.1",
        scontrol="true",
    )
    config = parsed(slurm_tpu("init", *args).stdout)
    assert (config.cluster, config.worker.hosts) == ("hpc", {here: "10.0.0.2", "b.site": "10.0.0.3"})
    assert config.slurm.model_dump(mode="json", exclude_defaults=True) == {
        "bin_dir": str(tmp_path / "bin"),
        "other_resume_program": "/site/wake: up",
        "other_suspend_program": "/site/sleep",
        "restart_command": ["systemctl", "restart", "slurmctld"],
    }


def test_what_it_cannot_see_is_not_guessed(slurm_tpu, controller):
    controller("ClusterName=no\nSlurmctldHost=ctl\n", systemctl="echo inactive; exit 3", getent="exit 2")
    config = parsed(slurm_tpu("init").stdout)
    assert (config.cluster, config.slurm.restart_command, config.worker.hosts) == ("no", (), {})


def test_a_slurm_conf_that_cannot_be_read_still_gives_a_starter(slurm_tpu, controller):
    controller("Include absent.conf\n")
    result = slurm_tpu("init")
    assert (result.returncode, parsed(result.stdout).cluster) == (0, "lab")
    assert "nothing is filled in" in result.stderr and "absent.conf" in result.stderr


def test_the_starter_for_a_grant_is_valid_and_can_buy_nothing(slurm_tpu):
    config = parsed(slurm_tpu("init", "--grant").stdout)
    fleet = config.fleet()
    assert (warnings(config), fleet.budget.monthly, len(fleet.pools)) == ([], 0, 5)
    assert all(fleet.is_free(pool, it.zone) for pool in fleet.pools.values() for it in pool.locations)
    assert slurm_tpu("init", "--grant", "--from", "config.yaml").returncode == 2
