"""Whether the hooks have the cluster's key to deliver."""

from collections.abc import Iterator

from slurm_tpu.admin.doctor.check import Check
from slurm_tpu.admin.key_copy import AsSlurmUser, inspect
from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import Site

NAME = "key"
_APPLY = "run `slurm-tpu apply` as root"


def check_key(config: Config, site: Site, as_slurm_user: AsSlurmUser) -> Iterator[Check]:
    """Having no key to deliver is only a warning, since an image may bring its own."""
    copy = inspect(config, site, as_slurm_user)
    if copy.problem:
        yield Check(NAME, "warn", f"new workers will get no key: {copy.problem.what}", copy.problem.fix)
    elif copy.action == "create":
        yield Check(NAME, "warn", f"new workers will get no key: SlurmUser cannot read {copy.source}", _APPLY)
    elif copy.action == "update":
        detail = f"new workers would get {copy.folder.copy}, which differs from {copy.source}"
        yield Check(NAME, "fail", detail, _APPLY)
    elif copy.action == "remove":
        yield Check(NAME, "warn", f"{copy.folder.copy} is a copy of the key that is not needed", _APPLY)
    elif copy.source:
        yield Check(NAME, "ok", f"the controller delivers {copy.source} to each new worker")
