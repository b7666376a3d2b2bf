"""`init` and `validate`, as processes."""

import os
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
        command = [sys.executable, "-m", "slurm_tpu", *args]
        return subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True, timeout=60)

    return run


def test_the_starter_is_valid_and_is_never_overwritten(slurm_tpu, tmp_path):
    file = tmp_path / "slurm-tpu.yaml"
    assert slurm_tpu("init", file.name).returncode == 0
    checked = slurm_tpu("validate")
    assert (checked.returncode, checked.stdout) == (0, f"{file} is valid: 1 pool, 1 slice, 4 nodes\n")
    assert "warning: worker.key" in checked.stderr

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
