"""Telling Slurm of a chip's fault. The controller reads these words in `core/chip_faults.py`.

The job is still running, so nobody knows yet whether it will fail. The controller decides when it has ended.
"""

import logging
import re

from slurm_tpu.worker.node import Node
from slurm_tpu.worker.runs import with_notice

NOTE = re.compile(r"\[chip fault in runs? ([\d,]+) on [^\s\]]+: [^\]]*\]")
LIBTPU_SAID = "libtpu said: "
"""How evidence begins that a job's own mistake may have caused."""
_MOST_RUNS = 3
"""For which such evidence counts. The controller stops requeuing then, but a job can requeue itself."""
_OURS = "slurm-tpu: "


def report(node: Node, number: int, uid: int, evidence: str) -> None:
    """Does nothing unless that user's job runs on this node."""
    fields = "-OJobID:|,UserID:|,JobArrayID:|,RestartCnt:|,NodeList:|,admin_comment:"
    where = ("--states=RUNNING", f"--nodelist={node.name}")
    rows = node.ask("squeue", "--all", "--noheader", *where, fields).splitlines()
    row = next((it for it in rows if it.startswith(f"{number}|{uid}|")), None)
    if row is None:
        return
    # `job` names one task of an array, where `number` may stand for all of them.
    job, run, hosts, comment = row.split("|", 5)[2:]
    if with_notice(node, hosts):  # Its signal can end a job in any way, and it is requeued for that.
        return
    if evidence.startswith(LIBTPU_SAID) and len(_runs(comment)) >= _MOST_RUNS:
        return
    evidence = " ".join(re.sub(r"[^\w/().,:;'=-]|slurm-tpu", " ", evidence, flags=re.ASCII).split())[:200]
    logging.warning("chip fault in job %s: %s", job, evidence)
    # Whatever already keeps jobs away keeps its reason.
    state = node.ask("sinfo", "--all", "--noheader", "--Node", f"--nodes={node.name}", "-OStateComplete:")
    if not re.search("drain|down|fail", state, re.IGNORECASE):
        reason = f"{_OURS}chip fault in run {run} of job {job}: {evidence}"
        node.ask("scontrol", "update", f"nodename={node.name}", "state=drain", f"reason={reason}")
    comment = with_note("" if comment == "(null)" else comment, int(run), node.name, evidence)
    node.ask("scontrol", "update", f"jobid={job}", f"admincomment={comment}")


def with_note(comment: str, run: int, host: str, evidence: str) -> str:
    """The note lists each run that met a fault. It joins the site's text, which the controller keeps."""
    earlier = NOTE.search(comment)
    runs = sorted({run, *_runs(comment)})
    note = f"[chip fault in run{'s' * (len(runs) > 1)} {','.join(map(str, runs))} on {host}: {evidence}]"
    if earlier:
        return comment.replace(earlier[0], note)
    sites, ours, reason = comment.partition(_OURS)
    return " | ".join(filter(None, (sites.removesuffix(" | "), note, ours + reason)))


def _runs(comment: str) -> set[int]:
    note = NOTE.search(comment)
    return set(map(int, re.findall(r"\d+", note[1] if note else "")))
