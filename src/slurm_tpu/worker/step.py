"""What runs as root just before each job step. Its failures never keep the step from starting."""

import logging
from collections.abc import Callable
from functools import partial

from slurm_tpu.worker import chips, leftovers, names
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.node import Node


def prepare(node: Node, kill: Callable[[int], None]) -> None:
    actions = [partial(chips.share_logs, node.machine), partial(chips.prune_logs, node.machine)]
    if node.multislice:
        actions.append(partial(_publish_other_slices, node))
    if node.clear_leftovers:
        actions.append(partial(leftovers.clear, node, kill))
    for action in actions:
        try:
            action()
        except (Failure, OSError) as error:
            logging.warning("before a job step: %s", error)


def _publish_other_slices(node: Node) -> None:
    names.publish(node.machine, "job", node.addresses_of_its_jobs())
