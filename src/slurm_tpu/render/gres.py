"""Our line in gres.conf, for a site that has Slurm detect GPUs on every node.

slurmctld cannot do that for a cloud node, and before 23.11 it ends when asked to.
"""

from slurm_tpu.config.schema import Config
from slurm_tpu.core.site import Site
from slurm_tpu.render.blocks import block, ended
from slurm_tpu.render.nodes import nodes_of


def detects_everywhere(site: Site) -> bool:
    return any(line.get("autodetect", "off").lower() != "off" for line in site.gres if "nodename" not in line)


def gres_conf(config: Config, theirs: str) -> str:
    nodes = (nodes_of(name, pool, pool.slices) for name, pool in config.pools.items())
    return ended(theirs) + block("\n".join(f"NodeName={each} AutoDetect=off" for each in nodes))
