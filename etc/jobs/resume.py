"""The outline of a training loop that saves when it is warned, and can be killed at any moment.

It needs only Python. In real training, a library such as Orbax takes the place of `load` and `save`, and the
collectives in each step keep the hosts in time with each other.
"""

import argparse
import json
import os
import signal
import threading
import time
from pathlib import Path


def load(checkpoint):
    return json.loads(checkpoint.read_text()) if checkpoint.exists() else {"step": 0, "weight": 0.0}


def save(checkpoint, state):
    """The last checkpoint stays until the next is whole."""
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    draft = checkpoint.with_suffix(".draft")
    with draft.open("w") as file:
        json.dump(state, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(checkpoint)


def train(state, seconds):
    """One step of gradient descent on (weight - 3)²."""
    time.sleep(seconds)
    return {"step": state["step"] + 1, "weight": state["weight"] - 0.05 * 2 * (state["weight"] - 3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--step-seconds", type=float, default=1)
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    args = parser.parse_args()
    checkpoint = args.directory / "state.json"
    is_leader = os.environ.get("SLURM_PROCID", "0") == "0"

    # Every task must catch the signal: if one died of it, srun would kill the one that is saving.
    warned = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: warned.set())

    state = load(checkpoint)
    if is_leader:
        print(f"starting after step {state['step']}", flush=True)
    while state["step"] < args.steps:
        state = train(state, args.step_seconds)
        stopping = warned.is_set() or state["step"] == args.steps
        if is_leader:
            if stopping or state["step"] % args.save_every == 0:
                save(checkpoint, state)
            print(f"step {state['step']}: weight {state['weight']:.6f}", flush=True)
        if stopping:  # After a preemption notice, the job is requeued even though it exits with 0.
            break


if __name__ == "__main__":
    main()
