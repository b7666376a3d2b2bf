"""Taking a site's names, addresses and secrets out of text that is meant for a public bug report."""

import re
from collections.abc import Iterator

from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import Site
from slurm_tpu.core.text import printable

_BY_FORM = (
    (r"(?s)-----BEGIN .*?(-----END [A-Z ]+-----|$)|(?i:bearer) \S+|ya29\.\S+", "SECRET"),
    (r"\b[a-z][a-z0-9+]*://[^\s'\"]+", "URL"),
    (r"[\w.+-]+@[\w.-]+", "ACCOUNT"),
    (r"\b((?:projects|organizations|folders|billingAccounts)/)[^\s/'\"]+", r"\1ID"),
    (r"\b((?:subnetworks|networks|reservations|disks|images|secrets|buckets|family)/)[^\s/'\"]+", r"\1NAME"),
    (r"\b\d{1,3}(\.\d{1,3}){3}(/\d+)?\b", "ADDRESS"),
    (r"(?i)(?<![\w:])(?=[0-9a-f:]*::|([0-9a-f]+:){7})[0-9a-f:]{3,}(?![\w:])", "ADDRESS"),
    (r"(?<![\w/])/(?:[\w.@+-]+/)+", "/.../"),
    (r"\b\d{9,}\b", "NUMBER"),
    # Base64 or hex, but not the name of a quota.
    (r"(?<![\w+/])(?!\w*PerProject)(?=[a-zA-Z+/]*\d)[a-zA-Z0-9+/]{32,}=*", "SECRET"),
)
_HOST_NAME = r"\b([\w-]+\.)+(internal|local|lan|com|org|net|edu|gov|io|ai|[a-z]{2})\b(?![\w./-]*\w)"


class Redactor:
    """It knows the names in the config and in slurm.conf, and recognises others by their form."""

    def __init__(self, config: Config, site: Site, *others: str) -> None:
        names = dict(_names(config, site)) | dict.fromkeys(others, "USER")
        self._names = {name.lower(): word for name, word in names.items() if name and name != "default"}
        words = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._known = re.compile(rf"(?<![a-z0-9])({words})(?![a-z0-9])", re.IGNORECASE | re.ASCII)

    def __call__(self, text: str) -> str:
        for form, word in _BY_FORM:
            text = re.sub(form, word, text)
        text = re.sub(_HOST_NAME, lambda it: it[0] if _is_public(it[0]) else "HOST", text)
        return printable(self._known.sub(lambda it: self._names[it[0].lower()], text))


def _is_public(name: str) -> bool:
    return name.endswith((".googleapis.com", ".sh", ".py", ".so", ".gz"))


def _names(config: Config, site: Site) -> Iterator[tuple[str, str]]:
    hosts = (*site.controllers, *site.controller_addresses.values(), *config.worker.hosts)
    yield from ((name, "HOST") for name in hosts)
    yield from ((name, "CLUSTER") for name in (site.cluster_name, config.cluster))
    for pool in config.pools.values():
        network, disks = pool.network, (disk.source for disk in pool.data_disks)
        for link in (network.network, network.subnetwork, pool.reservation, *disks, *network.tags):
            yield (link or "").rpartition("/")[2], "NAME"
            yield from ((name, "PROJECT") for name in re.findall(r"projects/([^/]+)", link or ""))
        for mount in config.worker.mounts_with(pool.mounts):
            yield re.split("[:/]", mount.source.removeprefix("gs://"))[0], "STORAGE"
    yield config.worker.bundle_bucket(config.project) or "", "STORAGE"
    yield config.worker.key.secret or "", "NAME"
    yield from ((name, "PROJECT") for name in (*config.project.split(":"), config.project))
