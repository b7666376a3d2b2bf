"""Who the controller and the workers act as."""

import json
import re
from contextlib import suppress
from pathlib import Path

from slurm_tpu.admin.setup.shell import Code
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config

EMAIL = re.compile(r"[a-z0-9][\w.+-]*@[\w.-]+\.gserviceaccount\.com", re.ASCII)
DEFAULT_ACCOUNT = Code('"$number-compute@developer.gserviceaccount.com"')
"""Compute Engine's own, which both APIs give to a pool that names none."""


def domain(project: str) -> str:
    """Of the project's accounts. The project `example.com:name` has `name.example.com`."""
    return ".".join(reversed(project.split(":"))) + ".iam.gserviceaccount.com"


def new_controller_account(config: Config) -> str:
    """An account's id has 30 characters at most."""
    return f"{config.cluster[:19].rstrip('-')}-controller@{domain(config.project)}"


def account_in_credentials(config: Config) -> str | None:
    """The account of a key file, or the one that a file for workload identity federation impersonates."""
    if config.cloud.credentials.startswith("/"):
        with suppress(OSError, ValueError, AttributeError):
            file = json.loads(Path(config.cloud.credentials).read_bytes())
            named = file.get("client_email") or file.get("service_account_impersonation_url")
            return match[0] if (match := EMAIL.search(str(named))) else None
    return None


def worker_account(pool: PoolConfig) -> str:
    account = pool.service_account
    return account.email if account and account.email != "default" else DEFAULT_ACCOUNT
