"""What `apply` would do, and what stands in its way. Working that out changes nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from slurm_tpu.admin.apply.drain import in_the_way, jobs_on, remains
from slurm_tpu.admin.apply.nodes import hardware, nodes_differ
from slurm_tpu.admin.doctor.worker import remarks_on_workers
from slurm_tpu.admin.partitions import partitions_taking_our_nodes
from slurm_tpu.config.changes import Change, changes
from slurm_tpu.config.fields import Policy
from slurm_tpu.config.load import parse
from slurm_tpu.config.location import APPLIED_NAME
from slurm_tpu.config.rules import warnings
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.licenses import chips_by_quota
from slurm_tpu.core.names import SliceId, slice_of_node
from slurm_tpu.core.site import SCRIPTS, Site, Version
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.render import installation
from slurm_tpu.render.files import render
from slurm_tpu.render.notes import changes_for_the_site, shortcomings
from slurm_tpu.render.scheduling import choose
from slurm_tpu.slurm import bundle_record
from slurm_tpu.slurm.conf import our_include, read_site_with_files
from slurm_tpu.slurm.conf_dir import ConfDir, Edit
from slurm_tpu.slurm.daemon import Slurmctld
from slurm_tpu.slurm.files import EXECUTABLE, decoded, encoded
from slurm_tpu.slurm.plugins import with_plugins
from slurm_tpu.slurm.programs import SlurmError

RECONFIGURES_NODES: Version = (23, 11)
_READ_AT_START = (
    *("GresTypes", "TopologyPlugin", "TopologyParam", "SlurmctldParameters", "MaxNodeCount"),
    "AccountingStorageTRES",
)


class Reload(Enum):
    NONE = "none"
    RECONFIGURE = "reconfigure"
    RESTART = "restart"


@dataclass(frozen=True)
class Request:
    config: Config
    content: bytes | None
    """The config file's exact bytes, to keep as the applied copy. None means uninstall."""
    conf: ConfDir
    slurmctld: Slurmctld
    version: Version
    program_dir: Path
    cluster: Callable[[], AbstractContextManager[Cluster]]
    """Opens the cluster with the config that is applied at that moment, and runs the block as SlurmUser."""


@dataclass(frozen=True)
class Proposal:
    changes: Sequence[Change]
    edits: Sequence[Edit]
    reload: Reload = Reload.NONE
    nodes: frozenset[str] = frozenset()
    """Our nodes, as Slurm should show them afterwards."""
    cleared: Mapping[str, SliceId] = field(default_factory=dict)
    """The nodes that must be without a job and a slice first."""
    needs_teardown: str = ""
    """Names the change, if it is one that requires every slice to be deleted first."""
    jobs: Sequence[Job] = ()
    """Those on the cleared nodes."""
    regrouped: Sequence[str] = ()
    """The multislice pools whose existing jobs have a node count that nothing has checked."""
    switch_limited: Sequence[str] = ()
    """The pools whose existing jobs need a limit on switches, and have none or a stale one."""
    licensed: bool = False
    """Whether jobs queue for a quota's licenses, before or afterwards."""
    obstacles: Sequence[str] = ()
    """Problems that waiting would not fix."""
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    """What the files mean for the site's own jobs, and what workers get of the site's."""

    @property
    def changes_anything(self) -> bool:
        return bool(self.edits) or self.reload is not Reload.NONE

    def refusals(self, *, waits: bool) -> list[str]:
        if not self.jobs or (waits and not self.needs_teardown):
            return list(self.obstacles)
        fix = "" if self.needs_teardown else "; `slurm-tpu apply --drain` waits for them to end"
        return [*self.obstacles, f"jobs are in the way: {in_the_way(self.jobs)}{fix}"]


def propose(request: Request) -> Proposal:
    conf, config, leaving = request.conf, request.config, request.content is None
    site = with_plugins(read_site_with_files(conf.slurm_conf), config.slurm.bin_dir)
    edits = _edits(request, site)
    old = None if leaving else _applied(conf)
    found = changes(old or config.model_copy(update={"pools": {}}), config) if not leaving else []
    fixed = " and ".join(change.key for change in found if change.policy is Policy.FIXED)
    teardown = "uninstalling" if leaving and edits else fixed and f"a change of {fixed}"
    proposal = Proposal(found, edits, needs_teardown=teardown)
    if not leaving:
        proposal = _explained(proposal, request, site)

    with conf.staged(edits) as staged:
        try:
            request.slurmctld.check(staged)
        except SlurmError as error:
            said = str(error).replace(str(staged.parent), str(conf.path))
            return replace(proposal, obstacles=[f"Slurm would refuse the new files: {said}"])
        after = our_include(staged)
    if not request.slurmctld.answers():
        return replace(proposal, obstacles=["slurmctld does not answer; start it, then run this again"])
    proposal = _with_slurm(proposal, request, site, our_include(conf.slurm_conf), after)
    return replace(proposal, obstacles=list(_obstacles(proposal, request, site)))


def _explained(proposal: Proposal, request: Request, site: Site) -> Proposal:
    config, version = request.config, request.version
    lacking, supplied = remarks_on_workers(config, site)
    return replace(
        proposal,
        warnings=[*warnings(config), *map(str, shortcomings(config, site, version)), *lacking],
        notes=[*changes_for_the_site(config, site, version), *supplied],
    )


def _applied(conf: ConfDir) -> Config | None:
    text = conf.read(APPLIED_NAME)
    try:
        return None if text is None else parse(encoded(text), str(conf.path / APPLIED_NAME))
    except UsageError as error:
        raise UsageError(f"{error}\nthat is the copy which `apply` keeps; correct it or remove it") from None


def _edits(request: Request, site: Site) -> list[Edit]:
    """The applied copy is written first: a hook must know every node that Slurm may call it for."""
    conf, name = request.conf, request.conf.slurm_conf.name
    now = {each: conf.read(each) for each in (APPLIED_NAME, bundle_record.NAME, *installation.touched(name))}
    if request.content is None:
        wanted = {**installation.uninstalled(now, name), APPLIED_NAME: None, bundle_record.NAME: None}
    else:
        rendered = render(request.config, site, request.version, request.program_dir)
        wanted = {APPLIED_NAME: decoded(request.content), **installation.installed(now, rendered, site, name)}

    def mode(file: str) -> int:
        return EXECUTABLE if file in SCRIPTS else conf.mode(file.removesuffix(installation.ORIGINAL))

    return [Edit(each, now[each], text, mode(each)) for each, text in wanted.items() if text != now[each]]


def _with_slurm(proposal: Proposal, request: Request, site: Site, before: Site, after: Site) -> Proposal:
    """Compare with slurmctld and its files too, since a cluster set up by `render` has no applied config."""
    slurmctld = request.slurmctld
    features = slurmctld.features()
    live = {name: it for name in features if (it := slice_of_node(name, features[name]))}
    was, will_be = hardware(before.nodes), hardware(after.nodes)
    altered = {name for name in live if name not in will_be or was.get(name, will_be[name]) != will_be[name]}
    slices = {live[name] for name in altered}
    slices.update(it for change in proposal.changes if change.policy is Policy.DRAIN for it in change.slices)
    cleared = {name: it for name, it in live.items() if it in slices or proposal.needs_teardown}

    reload = Reload.NONE
    read_by_slurm = {edit.name for edit in proposal.edits if not edit.name.endswith(installation.ORIGINAL)}
    if read_by_slurm - {APPLIED_NAME, bundle_record.NAME} or live.keys() != will_be.keys():
        restart = request.version < RECONFIGURES_NODES and (
            before.nodes != after.nodes
            or any(before.get(key) != after.get(key) for key in _READ_AT_START)
            or nodes_differ(slurmctld, [*site.nodes, *after.nodes])
        )
        reload = Reload.RESTART if restart else Reload.RECONFIGURE

    jobs = slurmctld.jobs({it.pool for it in cleared.values()}).values()
    staying = {line["partitionname"] for line in (*site.partitions, *after.partitions)}
    doomed = [job.id for job in jobs if job.pending and not staying.issuperset(job.partitions)]
    warnings = list(proposal.warnings)
    if doomed:
        warnings.append(f"Slurm may drop these pending jobs, whose partition goes away: {', '.join(doomed)}")
    if reload is Reload.RESTART:
        warnings += _losing_addresses(slurmctld.jobs({it.pool for it in live.values()}).values())
    staying_installed = request.content is not None
    return replace(
        proposal,
        reload=reload,
        nodes=frozenset(will_be),
        cleared=cleared,
        jobs=jobs_on(cleared, jobs),
        regrouped=list(_regrouped(before, request.config)) if staying_installed else (),
        switch_limited=list(_switch_limited(request, site, before)) if staying_installed else (),
        licensed=any(chips_by_quota(it.get("Licenses")) for it in (before, after)),
        warnings=warnings,
    )


def _losing_addresses(jobs: Iterable[Job]) -> Iterator[str]:
    """Before 23.11 a restart forgets the addresses that slurmctld gives to an srun on a login node."""
    for job in jobs:
        if not job.batch and job.state in ("CONFIGURING", "RUNNING"):
            harm = "can start no further step" if job.state == "RUNNING" else "will fail when its slice is up"
            yield (
                f"the restart makes Slurm forget the addresses of interactive job {job.id} of {job.user}, "
                f"which {harm}; to spare it, apply once it has ended"
            )


def _switch_limited(request: Request, site: Site, before: Site) -> Iterator[str]:
    scheduling = choose(request.config, site, request.version)
    if scheduling.joins_slices:
        yield from _regrouped(before, request.config)
    was_optional = "topooptional" in before.get("TopologyParam", site.get("TopologyParam")).lower()
    if scheduling.tree_is_optional and not was_optional:
        for line in before.partitions:
            pool = request.config.pools.get(line["partitionname"])
            if pool and pool.shape.hosts > 1 and pool.slices_per_job == 1:
                yield line["partitionname"]


def _regrouped(before: Site, config: Config) -> Iterator[str]:
    for line in before.partitions:
        pool = config.pools.get(line["partitionname"])
        if pool and pool.slices_per_job > 1 and pool.shape.hosts > 1:
            least, most = line.get("minnodes"), line.get("maxnodes")
            if least == most or least != str(pool.shape.hosts):
                yield line["partitionname"]


def _obstacles(proposal: Proposal, request: Request, site: Site) -> Iterator[str]:
    if proposal.needs_teardown:
        with request.cluster() as cluster:
            yield from teardown_obstacles(proposal, cluster)
    if request.content is not None:
        yield from map(str, partitions_taking_our_nodes(request.config.fleet(), site))
    awaited = {str(job.number) for job in proposal.jobs}
    for pool in proposal.regrouped:
        hosts, asked = request.config.pools[pool].shape.hosts, request.slurmctld.nodes_asked_for(pool)
        if unchecked := [job for job, nodes in asked.items() if nodes > hosts and job not in awaited]:
            yield (
                f"these jobs ask for more than a slice of {pool}, and could start on parts of slices: "
                f"{', '.join(unchecked)}; cancel them, and submit them again afterwards"
            )
    if proposal.reload is Reload.RESTART and not request.slurmctld.restart_command:
        yield (
            "before Slurm 23.11 this change needs a restart of slurmctld, which running jobs survive; "
            "say how in the config, as in `slurm: {restart_command: [systemctl, restart, slurmctld]}`"
            # Uninstalling reads the applied copy.
            + ("" if request.content is not None else ", and apply that first")
        )


def teardown_obstacles(proposal: Proposal, cluster: Cluster) -> list[str]:
    left = remains(cluster)
    if not left:
        return []
    fix = "set every static_slices to 0 and apply that, then run `slurm-tpu cleanup --all`"
    if not any(pool.static_slices for pool in cluster.fleet.pools.values()):
        fix = "run `slurm-tpu cleanup --all` first"
    return [f"{proposal.needs_teardown} is refused until every slice is gone ({left}); {fix}"]
