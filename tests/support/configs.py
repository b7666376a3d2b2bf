"""Small configs, as objects and as the text of a file."""

import pytest
import yaml

from slurm_tpu.config.load import parse
from slurm_tpu.core.errors import UsageError

POOL = {"accelerator": "v6e-16", "zones": ["europe-west4-a"]}


def config_text(pool=None, **top):
    """One pool, `big`, unless `pools` is given."""
    data = {"cluster": "lab", "project": "my-project", "pools": {"big": POOL | (pool or {})}} | top
    return yaml.safe_dump(data, sort_keys=False)


def parsed(text):
    return parse(text if isinstance(text, bytes) else text.encode(), "c.yaml")


def config_with(pool=None, **top):
    return parsed(config_text(pool, **top))


def errors_in(text):
    with pytest.raises(UsageError) as refusal:
        parsed(text)
    return str(refusal.value).splitlines()
