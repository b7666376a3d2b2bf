"""From a file to a Config, or to a list of its mistakes."""

from pathlib import Path

import yaml
from pydantic import ValidationError

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError


def load(path: Path) -> Config:
    try:
        return Config.model_validate(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError, ValidationError) as error:
        raise UsageError(f"{path}: {error}") from None
