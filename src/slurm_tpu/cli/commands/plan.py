"""`slurm-tpu plan`."""

import time
from pathlib import Path

import click

from slurm_tpu.admin.apply.proposal import propose
from slurm_tpu.cli.apply_output import described, diff_option, show
from slurm_tpu.cli.apply_request import read_request, uninstall_option
from slurm_tpu.cli.cost_output import described_costs, show_costs
from slurm_tpu.cli.key_step import KeyStep
from slurm_tpu.cli.options import config_option, json_option, program_dir_option
from slurm_tpu.cli.output import print_json, say, warn
from slurm_tpu.cli.progress import progress


@click.command()
@config_option
@diff_option
@uninstall_option
@program_dir_option
@json_option
def command(config_path: Path | None, diff: bool, uninstall: bool, program_dir: Path, as_json: bool) -> None:
    """Show what `apply` would change, and what the pools cost.

    It names what is in the way. It changes nothing, and exits 0 even if `apply` would refuse.
    """
    request = read_request(config_path, program_dir, uninstall=uninstall, writes=False)
    with progress("working out the changes"):
        proposal, key = propose(request), KeyStep(request)
    if request.conf.unfinished:
        warn("warning: an apply is running or was killed; the next one first finishes or undoes its work")
    fleet, now = request.config.fleet(), time.time()
    if as_json:
        costs = {} if uninstall else described_costs(fleet, now)
        print_json(key.described(described(proposal, request.conf.path, diff=diff)) | costs)
        return
    has_costs = fleet.quotas or any(pool.price is not None for pool in fleet.pools.values())
    if not uninstall and (proposal.changes_anything or has_costs):
        show_costs(fleet, now)
    show(proposal, request.conf.path, diff=diff)
    key.show()
    for refusal in proposal.refusals(waits=False):
        say(f"apply would refuse: {refusal}")
    if not (proposal.changes_anything or key.changes_anything or proposal.obstacles):
        say("nothing to change")
