"""Ubuntu's unattended upgrades hold dpkg's lock, call a mirror, and restart services under running jobs."""

from slurm_tpu.worker.machine import Machine

_UNITS = ("apt-daily.timer", "apt-daily-upgrade.timer", "unattended-upgrades.service")


def stop_unattended_upgrades(machine: Machine) -> None:
    """An upgrade that has begun ends after its current package. The boot does not wait for that."""
    if units := [unit for unit in _UNITS if machine.has_unit(unit)]:
        machine.write("/etc/apt/apt.conf.d/99slurm-tpu", 'APT::Periodic::Enable "0";\n')
        machine.run("systemctl", "stop", "--no-block", *units)
