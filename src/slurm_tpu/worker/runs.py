"""What the controller shows of this node's jobs, and of the hosts that have a preemption notice."""

import re
from typing import NamedTuple

from slurm_tpu.worker.node import Node

REASON = "slurm-tpu: preemption notice"


class Run(NamedTuple):
    """A job on this node, as the controller shows it."""

    number: int
    id: str
    """As `7_3` for a task of an array. The last task's number would stand for the whole array.

    It is empty if the controller has not answered, and the run is known only from its processes.
    """
    state: str
    first_host: str
    hosts: str
    batch: bool


def runs_here(node: Node) -> list[Run]:
    """It asks for nothing that a user writes, in which a line break could pass for another job."""
    fields = "-OJobID:|,JobArrayID:|,State:|,BatchHost:|,NodeList:|,BatchFlag:|"
    rows = node.rows("squeue", f"--nodelist={node.name}", fields)
    return [_run(*row) for row in rows if len(row) == 6 and row[0].isdecimal()]


def _run(number: str, id_: str, state: str, batch_host: str, hosts: str, batch: str) -> Run:
    """For an `srun` or `salloc`, squeue gives the host that it was typed on as the batch host."""
    first = batch_host if batch != "0" else re.sub(r"\[(\d+)[^\]]*\]", r"\1", hosts).partition(",")[0]
    return Run(int(number), id_, state, first, hosts, batch != "0")


def with_notice(node: Node, hosts: str) -> list[str]:
    """Those of these hosts that have a notice, and are not down yet."""
    rows = node.rows("sinfo", "-N", f"--nodes={hosts}", "-ONodeList:|,StateComplete:|,Reason:|")
    return sorted({it[0] for it in rows if len(it) > 2 and it[2].startswith(REASON) and is_up(it[1])})


def is_up(states: str) -> bool:
    return {"down", "powering_down", "powered_down"}.isdisjoint(states.lower().split("+"))
