"""Self-links and resource names, in every form that Google writes them."""

import re
from typing import NamedTuple

from slurm_tpu.core.apis import APIS

_LINK = re.compile(
    r"""
    (?: https?://[^/]+/ (?:[^/]+/)*? | //[^/]+/ | / )?
    (?: projects/(?P<project>[\w.:-]+)/ )?
    (?P<scope> (?:locations|zones|regions)/[a-z0-9-]+ | global )
    /(?P<collection>[A-Za-z]+)
    /(?P<name>\w[\w.-]*)
    """,
    re.VERBOSE | re.ASCII,
)


class Link(NamedTuple):
    """It has no host, so that no reply can steer a request elsewhere."""

    project: str
    """An id, a number, or empty where the link was relative to the project."""
    scope: str
    """`locations/Z` in the TPU API; `zones/Z`, `regions/R` or `global` in Compute."""
    collection: str
    name: str

    @property
    def api(self) -> str:
        kind = self.scope.partition("/")[0]
        return next(name for name, api in APIS.items() if any(it.startswith(kind) for it in api.scopes))

    def __str__(self) -> str:
        path = f"{self.scope}/{self.collection}/{self.name}"
        return f"projects/{self.project}/{path}" if self.project else path


def parse_link(text: str) -> Link | None:
    match = _LINK.fullmatch(text.replace("%3A", ":"))
    return Link(match["project"] or "", *match.group("scope", "collection", "name")) if match else None


def last_segment(text: str) -> str:
    return text.rpartition("/")[2]


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def within(collection: str, name: str) -> str:
    """The link to a resource that the config may give by link or by bare name."""
    return name if "/" in name else f"{collection}/{name}"
