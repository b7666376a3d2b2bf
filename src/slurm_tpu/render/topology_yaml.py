"""topology.yaml, in which each pool has a topology of its own.

A slice is a block. Slurm gives a job as few blocks as its nodes allow, whatever else the job or the cluster
asks for. It ignores topology.conf once this file exists, so one that we create repeats the site's topology.
"""

import textwrap
from typing import Any

import yaml

from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import Problem, UsageError
from slurm_tpu.core.site import TOPOLOGY_CONF, TOPOLOGY_YAML, Line, Site
from slurm_tpu.render.blocks import block, ended, without_blocks
from slurm_tpu.render.nodes import hosts_of
from slurm_tpu.render.scheduling import site_plugin
from slurm_tpu.render.topology import PREFIX

SITES = "default"
"""Slurm's own name for the topology of topology.conf, which a node's `Topology=` may use."""

Entry = dict[str, Any]


def topology_name(pool: str) -> str:
    return f"{PREFIX}-{pool}"


def topology_yaml(config: Config, site: Site) -> str:
    theirs = without_blocks(site.files.get(TOPOLOGY_YAML, ""))
    ours = [_pool(name, pool) for name, pool in config.pools.items()]
    if holds_the_default(site):
        ours.insert(0, _sites(site))
    added = yaml.safe_dump(ours, sort_keys=False)
    text = _with_items(theirs, added)
    try:
        sound = _items(text) == _items(theirs) + _items(added)
    except yaml.YAMLError:
        sound = False
    if not sound:
        raise _cannot_add(site, "it is not a list with `- topology:` lines")
    return text


def holds_the_default(site: Site) -> bool:
    """Whether our part has the cluster's default. It keeps that until the site's part names another."""
    text = site.files.get(TOPOLOGY_YAML, "")
    try:
        theirs = _items(without_blocks(text))
    except yaml.YAMLError as error:
        raise _cannot_add(
            site, " ".join(str(error).replace('in "<unicode string>", ', "in ").split())
        ) from None
    taken = any(
        it.get("topology") == SITES or str(it.get("cluster_default")).lower() == "true" for it in theirs
    )
    return not theirs or (not taken and f"- topology: {SITES}\n" in text)


def _pool(name: str, pool: PoolConfig) -> Entry:
    entry: Entry = {"topology": topology_name(name), "cluster_default": False}
    if pool.shape.hosts == 1:
        return entry | {"flat": True}
    blocks = [{"block": f"{name}-{n}", "nodes": hosts_of(name, pool, n)} for n in range(pool.slices)]
    return entry | {"block": {"block_sizes": [pool.shape.hosts], "blocks": blocks}}


def _sites(site: Site) -> Entry:
    entry: Entry = {"topology": SITES, "cluster_default": True}
    plugin = site_plugin(site)
    if plugin is None:
        return entry | {"flat": True}
    if plugin == "tree":
        lines = (it for it in site.topology if not it.get("switchname", PREFIX).startswith(PREFIX))
        switches = [_renamed(it, switchname="switch", switches="children", nodes="nodes") for it in lines]
        return entry | {"tree": {"switches": switches}}
    if plugin == "block":
        blocks = [_renamed(it, blockname="block", nodes="nodes") for it in site.topology if "blockname" in it]
        listed = ",".join(it.get("blocksizes", "") for it in site.topology).split(",")
        sizes = [int(size) for size in listed if size.isdecimal()]
        return entry | {"block": ({"block_sizes": sizes} if sizes else {}) | {"blocks": blocks}}
    what = f"slices of several hosts need a {TOPOLOGY_YAML}, and Slurm would then ignore {TOPOLOGY_CONF}"
    raise UsageError(Problem(what, f"move the site's topology/{plugin} there first, with {_export(site)}"))


def _renamed(line: Line, **names: str) -> Entry:
    return {new: line[old] for old, new in names.items() if old in line}


def _with_items(theirs: str, items: str) -> str:
    """Ours follow the site's, indented as those are, and before a `...` that ends the document."""
    events = list(yaml.parse(theirs, yaml.BaseLoader))
    start = next((it.start_mark for it in events if isinstance(it, yaml.SequenceStartEvent)), None)
    end = next(
        (it.start_mark for it in events if isinstance(it, yaml.DocumentEndEvent) and it.explicit), None
    )
    index = end.index if end else len(theirs)
    ours = block(textwrap.indent(items, " " * (start.column if start else 0)))
    return ended(theirs[:index]) + ours + theirs[index:]


def _items(text: str) -> list[Entry]:
    """Every value is read as text, so that no tag or spelling that Slurm takes is refused here."""
    items = yaml.load(text, yaml.BaseLoader) or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise yaml.YAMLError("it is not a list of topologies")
    return items


def _cannot_add(site: Site, why: str) -> UsageError:
    what = f"cannot add to {site.slurm_conf.with_name(TOPOLOGY_YAML)}: {why}"
    return UsageError(Problem(what, f"have Slurm rewrite it, with {_export(site)}"))


def _export(site: Site) -> str:
    path = site.slurm_conf.with_name(TOPOLOGY_YAML)
    return f"`scontrol show topoconf > {path}.new && mv {path}.new {path}`"
