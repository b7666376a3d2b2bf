"""The settings that slurmd sends to each slurmstepd."""

import struct

SPOOL = "/var/spool/slurmd"


def string(text):
    return struct.pack(f">I{len(text) + 1}s", len(text) + 1, text.encode()) if text else bytes(4)


def message(release, prolog, epilog, plugin="", switch="", ports=(0, 0), flags=0, stepd="/usr/sbin/x"):
    """As in `pack_slurmd_conf_lite` and `pack_slurm_conf_lite`, less the fields that are far from ours."""
    own = string(SPOOL) + string("pod-0") + string("") + struct.pack(">II", 3, 10) + string(stepd)
    fields = [string(SPOOL), struct.pack(">HH", *ports) * (release not in ("23.02.7", "24.05.0"))]
    fields += [string(switch), string(""), string(epilog), string(plugin), struct.pack(">I", flags)]
    return own + b"".join([*fields, string(prolog), struct.pack(">H", 2), string("/tmp"), bytes(40)])
