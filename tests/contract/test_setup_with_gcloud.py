"""The real gcloud's parser on each command of the setup script. $GCLOUD names gcloud, if PATH does not."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from slurm_tpu.admin.setup.script import script
from slurm_tpu.core.site import Site
from tests.support.configs import POOL, config_with
from tests.support.project import FakeProject

GCLOUD = shutil.which(os.environ.get("GCLOUD", "gcloud"))
pytestmark = [pytest.mark.long, pytest.mark.root, pytest.mark.skipif(not GCLOUD, reason="needs gcloud")]

OFFLINE = {
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    "CLOUDSDK_CORE_DISABLE_PROMPTS": "1",
}
MISTAKES = [
    ["compute", "firewall-rules", "update", "rule", "--network=default"],
    ["storage", "buckets", "add-iam-policy-binding", "gs://bucket", "--role=roles/viewer"],
    ["iam", "service-accounts", "make", "name"],
]


def refused_by_gcloud(commands, folder):
    def offline(*command, **options):
        environ = {"PATH": os.environ["PATH"], "HOME": str(folder), **OFFLINE}
        return subprocess.check_output(
            ["unshare", "--net", *command], env=environ, cwd=folder, text=True, **options
        )

    where = offline(GCLOUD, "info", "--format=value(basic.python_location,installation.sdk_root)")
    python, root = where.split()
    parser = Path(__file__).parents[1] / "support/gcloud_parser.py"
    return json.loads(offline(python, "-I", parser, f"{root}/lib", input=json.dumps(commands)))


def test_gcloud_accepts_every_command_of_the_script_and_of_the_docs(tmp_path):
    shared = {
        "network": {"subnetwork": "projects/host/regions/europe-west4/subnetworks/hpc", "tags": ["tpu"]}
    }
    config = config_with(
        pools={"a": POOL | shared, "b": POOL | shared | {"api": "compute"}, "c": POOL},
        worker={"key": {"secret": "munge", "readable_by_jobs": True}},
    )
    project = FakeProject(tmp_path)
    project.add("projects host")
    project.add_subnet("host/europe-west4/hpc")
    project.add_subnet("my-project/europe-west4/default")
    for _ in ("creating", "updating"):
        assert project.run(script(config, Site()).text).returncode == 0
    commands = [list(args) for args in dict.fromkeys(map(tuple, project.state["calls"]))]
    page = (Path(__file__).parents[2] / "docs/install.md").read_text().replace("\\\n", "")
    documented = [shlex.split(line) for line in re.findall(r"(?m)^gcloud (.*)", page)]
    assert len(commands) > 30 and len(documented) > 5
    assert refused_by_gcloud(commands + documented + MISTAKES, tmp_path) == MISTAKES
