"""What our PrologSlurmctld and `slurm-tpu sync` agree on.

A prolog that waits has two files in STATE_DIR/FOLDER/HOSTNAME. `NAME.job` holds the job's id, when the prolog
began and the job's nodes. From `NAME.fifo` it reads lines, and it ends at the first that is not WAIT.
"""

from dataclasses import dataclass

FOLDER, LOCK = "prologs", "lock"
WAIT, END = "wait", "end"
SILENCE = 5
"""A prolog that reads nothing for this long ends, so that a stuck `sync` holds up no job."""


@dataclass(frozen=True)
class Prolog:
    name: str
    job: int
    began_at: float
    hosts: tuple[str, ...]
