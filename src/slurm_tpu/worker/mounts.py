"""NFS, buckets and data disks. They stay out of fstab: every boot mounts them anew."""

import os
import re
from urllib.request import Request

from slurm_tpu.worker import apt
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import open_url
from slurm_tpu.worker.settings import Mount

GOOGLE_APT = "https://packages.cloud.google.com/apt"


def mount(machine: Machine, wanted: Mount, repository: str = GOOGLE_APT) -> None:
    target = machine.path(wanted.target)
    if os.path.ismount(target):
        return
    target.mkdir(parents=True, exist_ok=True)
    source, options = wanted.source, list(wanted.options)
    try:
        if wanted.type == "nfs":
            apt.require(machine, "mount.nfs", "nfs-common")
        elif wanted.type == "gcsfuse":
            _require_gcsfuse(machine, repository)
            source, _, folder = source.removeprefix("gs://").strip("/").partition("/")
            # A bucket has no owners, and by default only root could use the mount.
            shared = ["allow_other", "implicit_dirs", "file_mode=666", "dir_mode=777"]
            options = shared + ([f"only_dir={folder}"] if folder else []) + options
        kind = "auto" if wanted.type == "disk" else wanted.type
        machine.run("mount", "-t", kind, "-o", ",".join(options) or "defaults", source, wanted.target)
    except Failure as error:
        raise Failure(f"cannot mount {wanted.source} on {wanted.target}: {error}") from None


def _require_gcsfuse(machine: Machine, repository: str) -> None:
    if machine.which("gcsfuse"):
        return
    release = re.search(r'^VERSION_CODENAME="?(\w+)', machine.read("/etc/os-release"), re.MULTILINE)
    if not release:
        raise Failure("gcsfuse is missing, and /etc/os-release names no release to install it for")
    keyring = "/usr/share/keyrings/slurm-tpu-gcsfuse.asc"
    with open_url(Request(f"{repository}/doc/apt-key.gpg")) as reply:
        machine.write(keyring, reply.read())
    # apt refuses a repository that is listed twice with different keys.
    lists = (it for it in machine.root.glob("etc/apt/sources.list.d/*") if it.suffix in (".list", ".sources"))
    if not any(re.search("^[^#\n]*gcsfuse-", path.read_text(), re.MULTILINE) for path in lists):
        line = f"deb [signed-by={keyring}] {repository} gcsfuse-{release[1]} main\n"
        machine.write("/etc/apt/sources.list.d/slurm-tpu-gcsfuse.list", line)
    apt.install(machine, "gcsfuse")
