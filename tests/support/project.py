"""An empty project behind a stand-in for gcloud, for the script of `slurm-tpu setup`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

NUMBER = "1234"
DEFAULT_ACCOUNT = f"{NUMBER}-compute@developer.gserviceaccount.com"
TPU_AGENT = f"service-{NUMBER}@gcp-sa-tpu.iam.gserviceaccount.com"
GROUPS_AGENT = f"{NUMBER}@cloudservices.gserviceaccount.com"
WORKERS = "10.164.0.0/20"


class FakeProject:
    def __init__(self, folder, name="my-project"):
        self.bin, self._file = folder / "gcloud-bin", folder / "project.json"
        self.bin.mkdir()
        program = shutil.copy(Path(__file__).with_name("fake_gcloud.py"), self.bin)
        for command, line in {"gcloud": f'exec {sys.executable} -IS {program} "$@"', "sleep": ""}.items():
            (self.bin / command).write_text(f"#!/bin/sh\n{line}\n")
            (self.bin / command).chmod(0o755)
        self.environ = {"PATH": f"{self.bin}:{os.environ['PATH']}", "FAKE_PROJECT": str(self._file)}
        self._file.write_text(json.dumps({"services": [], "resources": {}, "grants": [], "calls": []}))
        self.add(f"projects {name}", **{"value(projectNumber)": NUMBER})
        for account in (DEFAULT_ACCOUNT, TPU_AGENT, GROUPS_AGENT):
            self.add(f"service-accounts {account}")

    @property
    def state(self):
        return json.loads(self._file.read_text())

    def add(self, resource, **fields):
        state = self.state
        state["resources"][resource] = fields
        self._file.write_text(json.dumps(state))

    def add_subnet(self, path, network="default"):
        """`path` is PROJECT/REGION/NAME."""
        self.add(f"subnets {path}", **{"value(ipCidrRange)": WORKERS, "value(network.basename())": network})

    def run(self, script):
        """Through a pipe, as the docs do."""
        return subprocess.run(
            ["sh"], input=script, env=self.environ, capture_output=True, text=True, timeout=120
        )

    def rules(self):
        """By the last word of their name."""
        resources = self.state["resources"].items()
        return {
            key.rpartition("-")[2]: it | {"key": key} for key, it in resources if key.startswith("firewall")
        }
