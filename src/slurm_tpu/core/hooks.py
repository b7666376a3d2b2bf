"""The three programs that slurm.conf names."""

from enum import Enum


class Hook(Enum):
    RESUME = "resume"
    SUSPEND = "suspend"
    RESUME_FAIL = "resume-fail"

    @property
    def program(self) -> str:
        return f"slurm-tpu-{self.value}"

    @property
    def setting(self) -> str:
        """Its key in slurm.conf, such as `ResumeFailProgram`."""
        return f"{self.value.title().replace('-', '')}Program"

    @property
    def other_key(self) -> str:
        """The key under `slurm` that names the site's own program."""
        return f"other_{self.name.lower()}_program"
