from slurm_tpu.worker.commands import install


def test_the_program_uses_the_slurm_that_the_boot_chose(machine):
    assert install(machine, "/opt/slurm") == ""
    assert "'/opt/slurm/bin'" in machine.read(machine.which("slurm-tpu"))


def test_the_sites_own_installation_is_left_alone(machine):
    machine.program("slurm-tpu")
    install(machine, "/usr")
    assert machine.which("slurm-tpu") == "/usr/bin/slurm-tpu"


def test_a_host_that_cannot_take_the_program_only_warns(machine):
    machine.write("/usr/local", "not a directory")
    assert "jobs may lack `slurm-tpu run`" in install(machine, "/usr")


def test_a_slurm_under_a_prefix_comes_before_the_images_but_not_before_the_sites_wrapper(machine):
    for path in (
        "/apps/bin/srun",
        "/apps/bin/sbatch",
        "/apps/bin/sed",
        "/usr/bin/srun",
        "/usr/local/bin/sbatch",
    ):
        machine.program(path)
    assert install(machine, "/apps") == install(machine, "/apps") == ""
    assert machine.path(machine.which("srun")).resolve() == machine.path("/apps/bin/srun")
    assert not machine.path(machine.which("sbatch")).is_symlink()
    assert not machine.which("sed")


def test_a_packaged_slurm_gets_no_links(machine):
    machine.program("srun")
    install(machine, "/usr")
    assert machine.which("srun") == "/usr/bin/srun"
