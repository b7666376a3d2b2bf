"""`slurm-tpu-resume`, `slurm-tpu-suspend` and `slurm-tpu-resume-fail`."""

import logging
import os
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from slurm_tpu.cli import couriers, hook_process, logs
from slurm_tpu.cli.main import run
from slurm_tpu.cli.options import config_option
from slurm_tpu.cli.other_program import other_program
from slurm_tpu.cli.privileges import become_slurm_user
from slurm_tpu.cli.targets import insist_on_this_cluster
from slurm_tpu.cli.wiring import Live, site_and_slurm
from slurm_tpu.config.location import active_path
from slurm_tpu.config.partial import load_partially
from slurm_tpu.core.errors import Error, UsageError
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.hostlist import expand, fold
from slurm_tpu.core.names import SliceId, slices_named
from slurm_tpu.core.text import printable, span
from slurm_tpu.reconciler.cluster import Cluster
from slurm_tpu.reconciler.hooks import run_hook
from slurm_tpu.reconciler.no_config import fail_nodes

log = logging.getLogger(__name__)

_PURPOSES = {
    Hook.RESUME: "Create the slices of NODELIST, and give Slurm their addresses.",
    Hook.SUSPEND: "Delete the slices of NODELIST, and make their nodes available again.",
    Hook.RESUME_FAIL: "Delete the slices of NODELIST, which did not come up, and resume their nodes.",
}


def _main(hook: Hook) -> None:
    environ = dict(os.environ)
    hook_process.repair_environment()

    @click.command(help=_PURPOSES[hook], context_settings={"help_option_names": ["-h", "--help"]})
    @click.argument("nodelist")
    @click.option("-d", "--debug", is_flag=True, help="Log each Slurm command too.")
    @click.option("-t", "--trace-api", "trace", is_flag=True, help="Log each cloud request and its reply.")
    @config_option
    def command(nodelist: str, debug: bool, trace: bool, config_path: Path | None) -> None:
        by_hand = not hook_process.called_by_slurmctld(environ)
        logs.start(hook.program, debug=debug or trace, terminal=logging.INFO if by_hand else None)
        try:
            _run(hook, expand(nodelist), config_path, environ, by_hand=by_hand, trace=trace)
        except Error as error:
            for line in str(error).splitlines():
                log.error("%s", line)
            sys.exit(error.exit_status)
        except Exception:
            # slurmctld throws our output away, so this is the only trace that a bug would leave.
            log.exception("a bug in slurm-tpu; `slurm-tpu sync` will finish the work if it can")
            sys.exit(1)

    run(command, hook.program)


resume = partial(_main, Hook.RESUME)
suspend = partial(_main, Hook.SUSPEND)
resume_fail = partial(_main, Hook.RESUME_FAIL)


def _run(
    hook: Hook,
    nodes: Sequence[str],
    option: Path | None,
    environ: dict[str, str],
    *,
    by_hand: bool,
    trace: bool,
) -> None:
    started = time.monotonic()
    if by_hand and not nodes:
        raise UsageError("NODELIST is empty; is a variable unset?")
    if by_hand and hook is not Hook.RESUME:
        insist_on_this_cluster(option)
    try:
        current = Live(option, writes=True, trace=trace)
    except Error as error:
        # A person's mistyped --config must not fail the nodes that are starting with the right one.
        if not by_hand:
            _without_a_config(hook, nodes, option, environ, error)
        raise
    config = current().config
    become_slurm_user(current().site, (config.state_dir, config.log_dir))
    logs.to_file(hook.program, config.log_dir)

    ours = _slices_of(nodes, current())
    others = [node for node in nodes if node not in ours]
    if ours and hook_process.slurmctld_waits_for_us():
        # Our work takes minutes, so a child does it. The parent still runs the site's program.
        ours, others = (ours, []) if hook_process.fork_out_of_sight() else ({}, others)
    with other_program(hook, config.slurm, others, environ) as handed_over:
        if not ours:
            if others and not handed_over:
                fix = "name nodes, as `sinfo -N` lists them"
                raise Error(f"{fold(others)}: not in any pool of the config; {fix}")
            return
        log.info("called %sfor %s", "by hand " if by_hand else "", fold(list(ours)))
        if hook is Hook.RESUME:
            couriers.start_beside_hook(current)
        problems = run_hook(hook, current, dict.fromkeys(ours.values()), by_hand=by_hand)
        log.info("%s after %s", "ended" if problems else "done", span(time.monotonic() - started))
        if problems:
            raise Error("\n".join(map(printable, problems)))


def _slices_of(nodes: Sequence[str], cluster: Cluster) -> dict[str, SliceId]:
    """The slice of each node that is ours: one in the config, or one whose slice still has a record."""
    configured = cluster.fleet.slices_by_host
    remembered = {} if all(node in configured for node in nodes) else cluster.store.state().slices
    former = frozenset(remembered) - frozenset(configured.values())
    meant = {node: [configured[node]] if node in configured else slices_named(node, former) for node in nodes}
    return {node: slices[0] for node, slices in meant.items() if slices}


def _without_a_config(
    hook: Hook, nodes: Sequence[str], option: Path | None, environ: dict[str, str], error: Error
) -> None:
    """The site's nodes still go to its own program, and ours fail now rather than at ResumeTimeout."""
    rest = load_partially(active_path(option, os.environ))
    site, slurm = site_and_slurm(rest.slurm.bin_dir)
    become_slurm_user(site, ())
    if rest.log_dir.is_dir() or rest.names_log_dir:
        logs.to_file(hook.program, rest.log_dir)
    try:
        ours = slurm.hosts_with_tpus().intersection(nodes)
        with other_program(hook, rest.slurm, [node for node in nodes if node not in ours], environ):
            if hook is Hook.RESUME:
                fail_nodes(slurm, ours, f"the config cannot be used: {str(error).splitlines()[0]}")
    except Error as second:
        log.error("%s", second)
