"""The `worker` section: how a TPU host becomes a Slurm node."""

import ipaddress
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, field_validator, model_validator

from slurm_tpu.config.fields import (
    LOWER_CASE,
    AbsolutePath,
    Duration,
    Many,
    Policy,
    Section,
    matching,
    setting,
)
from slurm_tpu.config.key import KeyConfig
from slurm_tpu.worker.settings import OWN_FOLDERS

_NEXT = Policy.NEXT_SLICE
LONGEST_SCRIPT = 32768
_SOURCES = {"nfs": "SERVER:/PATH", "gcsfuse": "BUCKET or BUCKET/FOLDER", "disk": "a device under /dev"}

HostName = Annotated[str, matching(r"\w[\w.-]{0,252}", "write a host name")]
SetAddress = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_address(text)))]
Word = Annotated[str, matching(r"[^\s-]\S*", "write it without spaces or a leading dash")]
_URL_FIX = "write https://HOST/FILE or gs://BUCKET/FILE, with no password or query: jobs can read it"
PackageUrl = Annotated[str, matching(r"(https?|gs)://[^\s/@?#]+/[^\s?#]+", _URL_FIX)]
Checksum = Annotated[str, LOWER_CASE, matching(r"[0-9a-f]{64}", "write the 64 digits that sha256sum prints")]
_FOLDER_FIX = "write gs://BUCKET, gs://BUCKET/FOLDER, or the absolute path of a folder on a mount"
BundleFolder = Annotated[
    str,
    matching(r"gs://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[\w.+-]+)*/?|(/[\w.+@-]+)+/?", _FOLDER_FIX),
    AfterValidator(lambda text: text.rstrip("/")),
]


class MountConfig(Section):
    type: Annotated[Literal["nfs", "gcsfuse", "disk"], LOWER_CASE] = setting("nfs", _NEXT, "What to mount.")
    source: Word = setting(..., _NEXT, "SERVER:/PATH, BUCKET[/FOLDER], or a data disk's device.")
    target: AbsolutePath = setting(..., _NEXT, "Where to mount it.")
    options: Many[Word] = setting((), _NEXT, "Mount options, such as `ro`.")

    @model_validator(mode="after")
    def _source_suits_type(self) -> "MountConfig":
        suits = {
            "nfs": ":/" in self.source and "://" not in self.source,
            "gcsfuse": ":" not in self.source.removeprefix("gs://") and not self.source.startswith("/"),
            "disk": self.source.startswith(("/dev/", "LABEL=", "UUID=")),
        }
        if not suits[self.type]:
            raise ValueError(f"{self.source!r} is no source for {self.type}; write {_SOURCES[self.type]}")
        return self

    @field_validator("target")
    @classmethod
    def _covers_nothing_of_ours(cls, target: Path) -> Path:
        if covered := next((it for it in OWN_FOLDERS if Path(it).is_relative_to(target)), None):
            raise ValueError(f"each worker needs a {covered} of its own; mount this elsewhere, as in /mnt")
        return target


def _each_target_once(mounts: tuple[MountConfig, ...]) -> tuple[MountConfig, ...]:
    uses = Counter(mount.target for mount in mounts)
    if repeated := next((target for target in uses if uses[target] > 1), None):
        raise ValueError(f"two mounts have the target {repeated}; keep one")
    return mounts


Mounts = Annotated[tuple[MountConfig, ...], AfterValidator(_each_target_once)]


class PackageConfig(Section):
    url: PackageUrl = setting(..., _NEXT, "Where to fetch a .deb: https://, http:// or gs://.")
    sha256: Checksum = setting(..., _NEXT, "The file's checksum.")


class WorkerConfig(Section):
    key: KeyConfig = setting(KeyConfig(), None, "Where workers get the munge key, or that of auth/slurm.")
    hosts: dict[HostName, SetAddress] = setting(
        {}, _NEXT, "Addresses for names that the cloud's DNS does not know, such as the controller's."
    )
    mounts: Mounts = setting((), _NEXT, "Storage to mount, in order.")
    bundle: BundleFolder | None = setting(
        None,
        _NEXT,
        "Where `bundle --upload` puts Slurm for the workers: `gs://BUCKET[/FOLDER]`, or a folder that the "
        "controller and the workers have at the same path. If left out: `gs://PROJECT-slurm-tpu`.",
    )
    slurm_prefix: AbsolutePath | None = setting(
        None, _NEXT, "Where Slurm is installed on the workers, with `sbin/slurmd` below it."
    )
    packages: tuple[PackageConfig, ...] = setting(
        (), _NEXT, "Slurm's packages, to install unless the image has a slurmd that suits the controller."
    )
    slurm_conf: AbsolutePath | None = setting(
        None, _NEXT, "A shared slurm.conf on the workers. Without it, they ask the controller (configless)."
    )
    script: str | None = setting(
        None,
        _NEXT,
        "The text of a script to run as root before slurmd starts, on every boot. Jobs can read it.",
        max_length=LONGEST_SCRIPT,
    )
    skip_node_scripts: bool = setting(
        False,
        _NEXT,
        "Whether workers skip the site's Prolog, Epilog, task and srun scripts and health check.",
    )
    renumber_admins: bool = setting(
        True, _NEXT, "Whether the image's accounts and groups with sudo or docker get ids that no job has."
    )
    check_chips: bool = setting(
        True, _NEXT, "Whether to count a host's chips at its boot, and look for bad ones as each task ends."
    )
    clear_leftovers: bool = setting(
        True, _NEXT, "Whether to kill what ended jobs left running, and remove libtpu's stale lock."
    )
    retry_time: Duration = setting(120, _NEXT, "How long a failing stage of the boot is tried again.")

    @model_validator(mode="after")
    def _is_unambiguous(self) -> "WorkerConfig":
        sources = [key for key in ("bundle", "slurm_prefix", "packages") if getattr(self, key)]
        if len(sources) > 1:
            raise ValueError(f"has both {sources[0]} and {sources[1]}; keep one")
        return self

    def mounts_with(self, pools_own: Mounts) -> Mounts:
        """A pool's mounts follow these, or take the place of one with the same target."""
        return tuple({mount.target: mount for mount in (*self.mounts, *pools_own)}.values())

    def bundle_folder(self, project: str) -> str | None:
        """Where bundles are kept, or None if workers get Slurm in another way."""
        if self.slurm_prefix or self.packages:
            return None
        return self.bundle or f"gs://{re.sub('[.:]', '-', project)}-slurm-tpu"

    def bundle_bucket(self, project: str) -> str | None:
        """The name of the bucket that holds the bundles, if one does."""
        folder = self.bundle_folder(project) or ""
        return folder.split("/")[2] if folder.startswith("gs://") else None
