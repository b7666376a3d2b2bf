import pytest

from slurm_tpu.slurm.controller import Controller
from slurm_tpu.slurm.programs import Programs, SlurmError


@pytest.fixture
def with_sinfo(tmp_path):
    def install(script, environ=None):
        (tmp_path / "sinfo").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "sinfo").chmod(0o755)
        return Programs(tmp_path, environ or {})

    return install


def test_a_persons_preferences_hide_nothing(with_sinfo):
    environ = {"SINFO_PARTITION": "cpu", "SLURM_CLUSTERS": "other", "SLURM_TIME_FORMAT": "relative"}
    programs = with_sinfo('echo "$SINFO_PARTITION$SLURM_CLUSTERS$SLURM_TIME_FORMAT"', environ)
    assert programs.run("sinfo") == "%s\n"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo Unable to contact slurm controller >&2; exit 1", "sinfo failed: Unable to contact"),
        ("kill -9 $$", "sinfo failed"),
        ("echo a-0 idle", "printed something unexpected"),
    ],
)
def test_what_cannot_be_read_is_an_error_and_never_an_empty_cluster(with_sinfo, script, message):
    with pytest.raises(SlurmError, match=message):
        Controller(with_sinfo(script)).hosts()


def test_a_command_that_hangs_or_is_missing_is_an_error(with_sinfo):
    programs = with_sinfo("exec /bin/sleep 60")
    with pytest.raises(SlurmError, match="is slurmctld running"):
        programs.run("sinfo", timeout=0.1)
    with pytest.raises(SlurmError, match=r"set slurm\.bin_dir"):
        programs.run("squeue")
