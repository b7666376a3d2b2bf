"""Whether a bundle suits this cluster. `bundle`, `plan` and `doctor` all ask."""

from collections.abc import Iterator

from slurm_tpu.admin.doctor.check import Check
from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import Site
from slurm_tpu.slurm.bundle_record import UPLOAD
from slurm_tpu.worker.bundle import Manifest
from slurm_tpu.worker.versions import version_conflict, version_in

NAME = "bundle"
TPU_HOSTS = "x86_64"
_ON_A_NODE = "make it on a compute node with `slurm-tpu bundle --out FILE`, and upload that with --from FILE"


def misfits(bundle: Manifest, config: Config, site: Site, controller: str) -> Iterator[Check]:
    """`controller` is slurmctld's version, with or without its last number."""
    if conflict := version_conflict(bundle.version, controller):
        yield Check(NAME, "fail", f"{conflict} (from the bundle)", UPLOAD)
    elif not f"{bundle.version}.".startswith(f"{version_in(controller)}."):
        yield Check(
            NAME, "warn", f"the bundle has Slurm {bundle.version}, and the controller {controller}", UPLOAD
        )
    if bundle.architecture != TPU_HOSTS:
        detail = f"the bundle is for {bundle.architecture}, and TPU hosts are {TPU_HOSTS}"
        yield Check(NAME, "fail", detail, _ON_A_NODE)
    if "munged" not in bundle.programs and not site.get("AuthType").endswith("slurm"):
        yield Check(NAME, "fail", "the cluster uses munge, and the bundle has none", UPLOAD)
    if (named := site.get("PluginDir")) and not set(filter(None, named.split(":"))) <= set(
        bundle.plugin_dirs
    ):
        detail = f"PluginDir is {named}, but the bundle has the plugins of {':'.join(bundle.plugin_dirs)}"
        yield Check(NAME, "fail", detail, UPLOAD)
    mounts = (mount for pool in config.pools.values() for mount in config.worker.mounts_with(pool.mounts))
    if "gcsfuse" not in bundle.programs and any(mount.type == "gcsfuse" for mount in mounts):
        detail = "the bundle has no gcsfuse, so only an image that has it can mount a bucket"
        yield Check(NAME, "warn", detail, f"install gcsfuse on this machine, and {UPLOAD}")
