"""Lets a real slurmd find the CPUs and the memory of the VM that it stands for."""

import subprocess

from slurm_tpu.emulator.cloud import shapes
from slurm_tpu.emulator.cluster import host

KERNELS_SHARE = 0.03
"""A VM shows a little less memory than Google lists for it."""

# hwloc takes a topology from the environment, but slurmd asks the C library for the memory.
_SYSCONF = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

long sysconf(int name) {
    long (*real)(int) = dlsym(RTLD_NEXT, "sysconf");
    const char *bytes = getenv("EMULATED_MEMORY");
    return name == _SC_PHYS_PAGES && bytes ? atol(bytes) / real(_SC_PAGESIZE) : real(name);
}
"""


def give_workers_their_hardware(lab, monkeypatch):
    """From now on, for slices of one host. The figures are the emulator's, and not the product's."""
    library, daemon = lab.dir / "memory.so", host.Daemon
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=_SYSCONF, text=True, check=True
    )

    def on_its_hardware(command, log, environ):
        name = f"{lab.name}-{command[command.index('-N') + 1]}"
        (zone,) = [it.zone for it in lab.cloud.slices() if it.name == name]
        (worker,) = lab.cloud.workers(zone, name)
        cpus, gigabytes, threads = shapes.by_type(worker.metadata["accelerator-type"]).hardware
        hardware = {
            "HWLOC_SYNTHETIC": f"pack:2 core:{cpus // threads // 2} pu:{threads}",
            "EMULATED_MEMORY": str(int(gigabytes * 2**30 * (1 - KERNELS_SHARE))),
            "LD_PRELOAD": str(library),
        }
        return daemon(command, log, environ | hardware)

    monkeypatch.setattr(host, "Daemon", on_its_hardware)
