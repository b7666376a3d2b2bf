"""The `worker.key` section: where workers get the key that the cluster's daemons share."""

from typing import Annotated

from pydantic import model_validator

from slurm_tpu.config.fields import AbsolutePath, Policy, Section, matching, setting

_NEXT = Policy.NEXT_SLICE

_SECRET_FIX = "write the secret's name, or projects/PROJECT/secrets/NAME/versions/VERSION"
Secret = Annotated[str, matching(r"[\w-]+|projects/[\w.:-]+/secrets/[\w-]+(/versions/[\w-]+)?", _SECRET_FIX)]


class KeyConfig(Section):
    file: AbsolutePath | None = setting(
        None, _NEXT, "A file on the workers, in the image or on a mount, that only its owner can read."
    )
    secret: Secret | None = setting(None, _NEXT, "A Secret Manager secret that holds the key.")
    readable_by_jobs: bool = setting(
        False, Policy.NOW, "Acknowledges that any job can fetch `secret`, and with it act as any user."
    )

    controller_file: AbsolutePath | None = setting(
        None,
        Policy.NOW,
        "With neither `file` nor `secret`, the controller delivers this file of its own to each new worker. "
        "By default it is the one that munged or auth/slurm uses.",
    )

    @model_validator(mode="after")
    def _has_one_acknowledged_source(self) -> "KeyConfig":
        if self.file and self.secret:
            raise ValueError("has both file and secret; keep one")
        if self.controller_file and not self.delivered:
            raise ValueError(f"has both controller_file and {'file' if self.file else 'secret'}; keep one")
        if self.secret and not self.readable_by_jobs:
            raise ValueError(
                "any job can fetch the secret with the VM's service account, and then act as any user of "
                "the cluster; accept that with readable_by_jobs: true, or use a file that only root can read"
            )
        return self

    @property
    def delivered(self) -> bool:
        """Whether the controller delivers the key."""
        return not (self.file or self.secret)

    def secret_version(self, project: str) -> str:
        """The full name of the version to read, or nothing."""
        if not self.secret:
            return ""
        name = self.secret if "/" in self.secret else f"projects/{project}/secrets/{self.secret}"
        return name if name.count("/") == 5 else f"{name}/versions/latest"
