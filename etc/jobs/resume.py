"""The outline of a training loop that can be killed at any moment. It needs only Python.

In real training, a library such as Orbax takes the place of `load` and `save`, and the collectives in each
step keep the hosts in time with each other.
"""

import argparse
import json
import os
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
    args = parser.parse_args()
    checkpoint = args.directory / "state.json"
    is_leader = os.environ.get("SLURM_PROCID", "0") == "0"

    state = load(checkpoint)
    if is_leader:
        print(f"starting after step {state['step']}", flush=True)
    while state["step"] < args.steps:
        state = train(state, args.step_seconds)
        if is_leader:
            save(checkpoint, state)
            print(f"step {state['step']}: weight {state['weight']:.6f}", flush=True)


if __name__ == "__main__":
    main()
