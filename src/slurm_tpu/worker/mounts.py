"""NFS, buckets and data disks. They stay out of fstab: every boot mounts them anew."""

import os
import re
from collections.abc import Sequence
from urllib.request import Request

from slurm_tpu.worker import apt, homes
from slurm_tpu.worker.errors import Failure, PermanentFailure
from slurm_tpu.worker.identity import resolve
from slurm_tpu.worker.machine import Machine
from slurm_tpu.worker.metadata import open_url
from slurm_tpu.worker.settings import Mount

GOOGLE_APT = "https://packages.cloud.google.com/apt"
_NFS_VERSIONS = ("4.2", "4.1", "4.0", "3")


def mount(machine: Machine, wanted: Mount, repository: str = GOOGLE_APT, *, offline: bool = False) -> str:
    """With `offline`, nothing is installed. Returns a warning, or nothing."""
    warnings: list[str] = []

    def mount_it() -> None:
        machine.path(wanted.target).mkdir(parents=True, exist_ok=True)
        if wanted.type == "gcsfuse":
            _mount_bucket(machine, wanted, None if offline else repository)
        elif wanted.type == "disk":
            _run_mount(machine, "auto", wanted.options, wanted.source, wanted.target)
        elif offline and not machine.which("mount.nfs"):
            warnings.append(_mount_nfs_without_helper(machine, wanted))
        else:
            apt.require(machine, "mount.nfs", "nfs-common")
            _run_mount(machine, "nfs", wanted.options, wanted.source, wanted.target)

    try:
        if wanted.target == homes.HOMES:
            warnings.append(homes.mount_homes(machine, mount_it))
        elif not os.path.ismount(machine.path(wanted.target)):
            mount_it()
    except Failure as error:
        raise type(error)(f"cannot mount {wanted.source} on {wanted.target}: {error}") from None
    return "; ".join(filter(None, warnings))


def _run_mount(machine: Machine, kind: str, options: Sequence[str], source: str, target: str) -> None:
    machine.run("mount", "-t", kind, "-o", ",".join(options) or "defaults", source, target)


def _mount_nfs_without_helper(machine: Machine, wanted: Mount) -> str:
    """The kernel needs only what mount.nfs would find out: the server's address, and a version that works."""
    server, problems = wanted.source.partition(":/")[0], []
    address = server.strip("[]") if server.startswith("[") else resolve(server)
    chosen = re.findall(r"(?:^|,)(?:nfs)?vers=([\d.]+)", ",".join(wanted.options))
    for version in chosen[-1:] or _NFS_VERSIONS:
        options = [*wanted.options, f"addr={address}", *([] if chosen else [f"vers={version}"])]
        # Locks across hosts need rpc.statd before version 4.
        local_locks = version == "3" and "nolock" not in ",".join(options).split(",")
        try:
            _run_mount(machine, "nfs", options + ["nolock"] * local_locks, wanted.source, wanted.target)
        except Failure as error:
            problems.append(f"as NFS {version}, {error}")
        else:
            fix = "export it as NFS 4, or use an image with nfs-common"
            return f"locks in {wanted.target} hold only on one host; {fix}" if local_locks else ""
    raise Failure("; ".join(dict.fromkeys((problems[0], problems[-1]))))


def _mount_bucket(machine: Machine, wanted: Mount, repository: str | None) -> None:
    if not machine.which("gcsfuse"):
        if not repository:
            fix = "install it where you run `slurm-tpu bundle`, and upload a new bundle to a bucket"
            raise PermanentFailure(f"neither the image nor the bundle has gcsfuse; {fix}")
        _install_gcsfuse(machine, repository)
    bucket, _, folder = wanted.source.removeprefix("gs://").strip("/").partition("/")
    # A bucket has no owners, and by default only root could use the mount.
    shared = ["allow_other", "implicit_dirs", "file_mode=666", "dir_mode=777"]
    options = [*shared, *([f"only_dir={folder}"] if folder else []), *wanted.options]
    _run_mount(machine, "gcsfuse", options, bucket, wanted.target)


def _install_gcsfuse(machine: Machine, repository: str) -> None:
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
