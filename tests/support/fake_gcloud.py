"""A `gcloud` that keeps a project in the JSON file $FAKE_PROJECT, and refuses what the real one would."""

import itertools
import json
import os
import sys
from pathlib import Path

VERBS = ("describe", "create", "update", "enable", "add-iam-policy-binding")


def carry_out(state, args):
    words = [arg for arg in args if not arg.startswith("--")]
    flags = dict(arg[2:].partition("=")[::2] for arg in args if arg.startswith("--"))
    kind = list(itertools.takewhile(lambda word: word not in VERBS, words))
    verb, *names = words[len(kind) :]
    project = flags.pop("project", os.environ["CLOUDSDK_CORE_PROJECT"])
    if verb == "enable" or kind[-1] == "identity":
        state["services"] = sorted({*state["services"], *names})
        return
    name = names[0]
    if kind[-1] == "service-accounts" and verb == "create":
        name += f"@{project}.iam.gserviceaccount.com"
    if kind[0] in ("compute", "secrets"):
        name = "/".join(filter(None, (project, flags.pop("region", ""), name)))
    key, resources = f"{kind[-1]} {name}", state["resources"]
    if (key in resources) == (verb == "create"):
        sys.exit(f"{key}: {'already exists' if key in resources else 'not found'}")
    if verb == "describe":
        print(resources[key].get(flags.get("format"), ""))
    elif verb == "add-iam-policy-binding":
        account = flags["member"].removeprefix("serviceAccount:")
        if f"service-accounts {account}" not in resources:
            sys.exit(f"{account} does not exist")
        state["grants"] = sorted({*state["grants"], f"{account} has {flags['role']} on {key}"})
    else:
        cleared = [arg[2:-1] for arg in args if arg.endswith("=")]
        resources[key] = {
            it: value for it, value in (resources.get(key, {}) | flags).items() if it not in cleared
        }


if __name__ == "__main__":
    file = Path(os.environ["FAKE_PROJECT"])
    sys.stdin.read()  # As a prompt would.
    state = json.loads(file.read_text())
    state["calls"].append(sys.argv[1:])
    try:
        carry_out(state, sys.argv[1:])
    finally:
        file.write_text(json.dumps(state))
