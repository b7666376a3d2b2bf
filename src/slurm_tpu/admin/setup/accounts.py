"""Who the controller and the workers act as."""

import json
import re
from collections.abc import Iterator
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


def default_account_warnings(config: Config) -> Iterator[str]:
    """An Editor can change a worker's metadata, and so become root on it."""
    if pools := [name for name, pool in config.pools.items() if worker_account(pool) is DEFAULT_ACCOUNT]:
        yield (
            f"{', '.join(f'pools.{name}' for name in pools)}: every job can use the project's default "
            "account, which is often an Editor and then lets a job read the cluster's key; set "
            f"service_account.email to, say, tpu-worker@{domain(config.project)}, and the script of "
            "`slurm-tpu setup` creates it"
        )
