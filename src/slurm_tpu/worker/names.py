"""Our lines of /etc/hosts. JAX looks its coordinator up by Slurm node name, whatever NodeAddr says."""

from collections.abc import Mapping

from slurm_tpu.worker.machine import Machine


def publish(machine: Machine, group: str, addresses: Mapping[str, str]) -> None:
    """Replaces one group of names, and keeps every other line."""
    suffix, old = f"  # slurm-tpu {group}", machine.read("/etc/hosts").splitlines()
    ours = [f"{address} {name}{suffix}" for name, address in addresses.items()]
    if ours != [line for line in old if line.endswith(suffix)]:
        kept = [line for line in old if not line.endswith(suffix)]
        machine.write("/etc/hosts", "\n".join([*kept, *ours, ""]))
