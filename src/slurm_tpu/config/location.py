"""Where the config is, and what the log is called."""

from collections.abc import Mapping
from pathlib import Path

from slurm_tpu.core.errors import UsageError

SOURCE_NAME = "slurm-tpu.yaml"
APPLIED_NAME = "slurm-tpu.applied.yaml"
LOG_NAME = "slurm-tpu.log"


def slurm_conf_path(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("SLURM_CONF") or "/etc/slurm/slurm.conf")


def named_path(argument: Path | None, option: Path | None) -> Path | None:
    """For a command that takes the config both as an argument and as --config."""
    if argument and option and argument != option:
        raise UsageError(f"both {argument} and --config {option} are named; name one")
    return argument or option


def source_path(option: Path | None, environ: Mapping[str, str]) -> Path:
    """The file that people edit."""
    return option or Path(environ.get("SLURM_TPU_CONFIG") or slurm_conf_path(environ).parent / SOURCE_NAME)


def applied_path(environ: Mapping[str, str]) -> Path:
    """The copy that `apply` keeps."""
    return slurm_conf_path(environ).parent / APPLIED_NAME


def active_path(option: Path | None, environ: Mapping[str, str]) -> Path:
    """The config to act on: the applied copy if there is one, even when another file is named.

    Otherwise a command and the hooks could each see a different set of slices as wanted.
    """
    applied = applied_path(environ)
    return applied if applied.exists() else source_path(option, environ)
