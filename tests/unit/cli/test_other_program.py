from pathlib import Path

import pytest

from slurm_tpu.cli.other_program import other_program
from slurm_tpu.config.schema import SlurmConfig
from slurm_tpu.core.errors import Error
from slurm_tpu.core.hooks import Hook


def test_it_gets_its_nodes_in_slurms_environment_and_is_not_left_behind(tmp_path):
    program = tmp_path / "wake"
    program.write_text('#!/bin/sh\necho "$# $1 $SLURM_CONF ${HOME-no home}" > "$0.out"\n')
    program.chmod(0o755)
    config = SlurmConfig(other_resume_fail_program=str(program))
    with other_program(Hook.RESUME_FAIL, config, ["n1", "n2"], {"SLURM_CONF": "conf"}) as handed_over:
        assert handed_over
    assert Path(f"{program}.out").read_text() == "1 n[1-2] conf no home\n"


def test_one_that_cannot_run_is_an_error_only_after_our_own_work(tmp_path):
    config, worked = SlurmConfig(other_resume_program=str(tmp_path / "missing")), []
    with pytest.raises(Error, match="other_resume_program"), other_program(Hook.RESUME, config, ["n1"], {}):
        worked.append(True)
    assert worked


def test_a_hook_that_is_named_as_the_sites_program_does_not_call_itself(tmp_path, monkeypatch):
    hook = tmp_path / "resume.py"
    hook.write_text('#!/bin/sh\n: > "$0.called"\n')
    hook.chmod(0o755)
    monkeypatch.setattr("sys.argv", [str(hook)])
    config = SlurmConfig(other_resume_program=str(hook))
    with pytest.raises(Error, match="call itself"), other_program(Hook.RESUME, config, ["n1"], {}):
        pass
    assert not Path(f"{hook}.called").exists()
