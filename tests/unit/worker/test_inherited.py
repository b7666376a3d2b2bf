import subprocess

import pytest

from slurm_tpu.worker.errors import PermanentFailure
from slurm_tpu.worker.inherited import check, skip_scripts
from slurm_tpu.worker.settings import Need

PROLOG = Need("Prolog", "/etc/slurm/prolog.d/*", "script")
EPILOG = Need("Epilog", "/etc/slurm/slurm.epilog.clean", "script")


@pytest.mark.parametrize(
    ("need", "fix"),
    [
        (PROLOG, "skip_node_scripts: true"),
        (EPILOG, "skip_node_scripts: true"),
        (Need("SPANK plugin", "/opt/pyxis.so", "spank"), "`optional`"),
        (Need("SPANK plugin", "pyxis.so", "spank"), "`optional`"),
        (Need("PluginDir", "/opt/slurm/lib", "plugin folder"), "worker.mounts"),
        (Need("File of the GRES gpu", "/dev/nvidia0", "device"), "NodeName="),
        (Need("TaskPlugin", "task_affinity.so", "plugin"), "slurm-tpu bundle"),
    ],
)
def test_a_missing_file_is_named_with_its_setting_and_a_fix(machine, need, fix):
    machine.write("/usr/lib/x86_64-linux-gnu/slurm-wlm/auth_munge.so", "")
    with pytest.raises(PermanentFailure) as failure:
        check(machine, [need], "/usr")
    assert f"lacks {need.path} ({need.setting}); " in str(failure.value)
    assert fix in str(failure.value)

    folder = "" if need.path.startswith("/") else "/usr/lib/x86_64-linux-gnu/slurm-wlm/"
    machine.write(folder + need.path.replace("*", "10-gpu"), "", 0o755)
    assert check(machine, [need], "/usr") == ""


def test_a_script_that_cannot_be_run_counts_as_missing(machine):
    machine.write(EPILOG.path, "", 0o644)
    with pytest.raises(PermanentFailure):
        check(machine, [EPILOG], "/usr")


def test_what_jobs_can_do_without_is_only_a_warning(machine):
    need = Need("HealthCheckProgram", "/usr/sbin/nhc", "script", required=False)
    assert "/usr/sbin/nhc (HealthCheckProgram)" in check(machine, [need], "/usr")


def test_skipped_scripts_that_the_host_lacks_succeed_and_do_nothing(machine):
    for _ in range(2):
        skip_scripts(machine, [PROLOG, EPILOG, Need("SPANK plugin", "/opt/pyxis.so", "spank")])

    assert check(machine, [PROLOG, EPILOG], "/usr") == ""
    assert subprocess.check_output([machine.path(EPILOG.path)]) == b""
    assert not machine.path("/opt").exists()


def test_a_skipped_script_that_is_there_is_covered_and_not_changed(machine):
    machine.program("mount")
    machine.write(EPILOG.path, "the site's own", 0o755)

    skip_scripts(machine, [EPILOG])

    assert machine.read(EPILOG.path) == "the site's own"
    [call] = machine.calls()
    assert call.startswith("mount --bind") and call.endswith(EPILOG.path)
