"""Makes the cluster's users known on a host that has no accounts for them."""

import re

from slurm_tpu.worker.errors import PermanentFailure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.settings import FIRST_USER_UID, Settings

_LIBRARY = "libnss_slurm.so.2"


def add_slurm_user(machine: Machine, settings: Settings) -> None:
    """slurmd accepts requests only from the uid that SlurmUser has on this host."""
    name, uid, accounts = settings.slurm_user, settings.slurm_uid, machine.accounts()
    if uid is None:
        raise PermanentFailure(f"the controller has no account {name}, which is its SlurmUser")
    if accounts.get(name) == uid:
        return
    holder = next((other for other in accounts if accounts[other] == uid), None)
    if holder and uid >= FIRST_USER_UID:
        raise PermanentFailure(f"SlurmUser {name} has uid {uid}, which this image gives to {holder}")
    if name in accounts:
        machine.run("usermod", "--non-unique", "--uid", str(uid), name)
    else:
        machine.run("useradd", "-rMN", "-s", "/usr/sbin/nologin", "--non-unique", "--uid", str(uid), name)


def enable_nss_systemd(machine: Machine) -> bool:
    """Lets `userdb` stand in for nss_slurm. False if the image lacks the library."""
    if not any(machine.root.glob("usr/lib/*-gnu/libnss_systemd.so.2")):
        return False
    without_systemd = re.compile(r"^((?:passwd|group):(?!.*\bsystemd\b)[^#\n]*)", re.MULTILINE)
    machine.write(
        "/etc/nsswitch.conf", without_systemd.sub(r"\1 systemd", machine.read("/etc/nsswitch.conf"))
    )
    return True


def enable_nss_slurm(machine: Machine, prefix: str, node: str, spool_dir: str) -> bool:
    """Lets a job look up its own user and groups. False if this Slurm was built without the library."""
    if not any(any(machine.root.glob(f"{folder}/{_LIBRARY}")) for folder in ("usr/lib", "usr/lib/*-gnu")):
        library = next(machine.path(prefix).glob(f"lib*/{_LIBRARY}"), None)
        if not library:
            return False
        machine.write(f"/usr/lib/{_LIBRARY}", library.read_bytes())
    machine.write("/etc/nss_slurm.conf", f"NodeName={node}\nSlurmdSpoolDir={spool_dir}\n")
    without_slurm = re.compile(r"^(passwd|group):(?!.*\bslurm\b)[ \t]*", re.MULTILINE)
    machine.write("/etc/nsswitch.conf", without_slurm.sub(r"\1: slurm ", machine.read("/etc/nsswitch.conf")))
    return True
