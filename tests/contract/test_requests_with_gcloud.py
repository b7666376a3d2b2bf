"""Our create requests beside those of the real gcloud. $GCLOUD names gcloud, if PATH does not."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.create_requests import ZONE, Bench, order

GCLOUD = shutil.which(os.environ.get("GCLOUD", "gcloud"))
pytestmark = [
    pytest.mark.long,
    pytest.mark.root,
    pytest.mark.timeout(900),
    pytest.mark.xdist_group("gcloud"),
    pytest.mark.skipif(not GCLOUD, reason="needs gcloud"),
]

ACCOUNT = "workers@my-project.iam.gserviceaccount.com"
POOL = {"service_account": {"email": ACCOUNT}, "network": {"network": "hpc", "tags": ["tpu"]}}
COMMON = (
    "--labels={labels} --metadata=startup-script=boot,enable-guest-attributes=TRUE --network=hpc --tags=tpu "
    f"--service-account={ACCOUNT} --scopes=https://www.googleapis.com/auth/cloud-platform"
)
TPU = f"--zone={ZONE} --accelerator-type=v6e-16 --internal-ips --async {COMMON}"
NODE = f"compute tpus tpu-vm create {{name}} --version=v2-alpha-tpuv6e {TPU}"
QUEUED = (
    "compute tpus queued-resources create {name} --node-id={name} --runtime-version=v2-alpha-tpuv6e "
    f"--valid-until-duration=10m {TPU}"
)
VM = (
    "--image-family=ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e --image-project=ubuntu-os-accelerator-images "
    "--boot-disk-size=100GB --boot-disk-type=hyperdisk-balanced --no-address --maintenance-policy=TERMINATE "
    f"{COMMON}"
)
INSTANCE = (
    f"compute instances create {{name}} --zone={ZONE} --machine-type=ct6e-standard-8t --threads-per-core=1 "
    f"--image-family-scope=global --async {VM}"
)
TEMPLATE = f"compute instance-templates create {{name}}-{ZONE} --machine-type=ct6e-standard-4t {VM}"
POLICY = (
    f"compute resource-policies create workload-policy {{name}}-{ZONE} --region={ZONE[:-2]} "
    "--type=HIGH_THROUGHPUT --accelerator-topology=4x4"
)
GROUP = (
    f"compute instance-groups managed create {{name}} --zone={ZONE} --size=0 --template={{name}}-{ZONE} "
    "--target-size-policy-mode=bulk --default-action-on-vm-failure=do-nothing --base-instance-name={name} "
    f"--workload-policy=projects/my-project/regions/{ZONE[:-2]}/resourcePolicies/{{name}}-{ZONE}"
)

WAITS, SPOT, FLEX = {"wait": 600}, {"capacity": "spot"}, {"capacity": "flex-start", "max_run_time": 86400}
ANY = {"capacity": "reserved"}
STANDARD = ANY | {"reservation": "ours", "reservation_mode": "standard"}
CALENDAR = ANY | {"reservation": "ours", "reservation_mode": "calendar"}
BOUND = "--reservation=ours --provisioning-model=reservation-bound"
SPECIFIC, DELETES = (
    "--reservation-affinity=specific --reservation=ours",
    "--instance-termination-action=DELETE",
)
ON_COMPUTE = {
    "on-demand": ({}, "--provisioning-model=STANDARD"),
    "spot": (SPOT, "--provisioning-model=SPOT --instance-termination-action=STOP --no-restart-on-failure"),
    "standard reservation": (STANDARD, f"--provisioning-model=STANDARD {SPECIFIC}"),
    "calendar reservation": (CALENDAR, f"--provisioning-model=RESERVATION_BOUND {SPECIFIC} {DELETES}"),
    "flex-start": (
        FLEX | WAITS,
        f"--provisioning-model=FLEX_START --max-run-duration=1d --reservation-affinity=none {DELETES}",
    ),
}

# A case is a pool's settings, and the commands that make one of its slices.
CASES = {
    "node, on-demand": ({}, [NODE]),
    "node, spot": (SPOT, [f"{NODE} --spot"]),
    "node, any reservation": (ANY, [f"{NODE} --reserved"]),
    "node, standard reservation": (STANDARD, [f"alpha {NODE} --reserved --reservation=ours"]),
    "node, calendar reservation": (CALENDAR, [f"alpha {NODE} {BOUND}"]),
    "queued, on-demand": (WAITS, [QUEUED]),
    "queued, spot": (WAITS | SPOT, [f"{QUEUED} --spot"]),
    "queued, any reservation": (WAITS | ANY, [f"{QUEUED} --reserved"]),
    "queued, calendar reservation": (WAITS | CALENDAR, [f"alpha {QUEUED} {BOUND}"]),
    "queued, flex-start": (
        WAITS | FLEX,
        [f"alpha {QUEUED} --provisioning-model=flex-start --max-run-duration=1d"],
    ),
}
for capacity, (settings, flags) in ON_COMPUTE.items():
    waits = "--request-valid-for-duration=10m" if "wait" in settings else ""
    one_host = {"api": "compute", "accelerator": "v6e-8"}
    CASES[f"instance, {capacity}"] = (settings | one_host, [f"{INSTANCE} {flags} {waits}"])
    CASES[f"group, {capacity}"] = (settings | {"api": "compute"}, [POLICY, f"{TEMPLATE} {flags}", GROUP])

# gcloud writes these defaults out.
DEFAULTS = [
    ("automaticRestart", True),
    ("provisioningModel", "STANDARD"),
    ("mode", "READ_WRITE"),
    ("type", "PERSISTENT"),
]
# We keep labels in the description, and gcloud repeats the location that is in the URL.
IGNORED = ("description", "zone", "region")
FALSE_BUT_MEANT = [("spot", {}), ("automaticRestart", False), ("targetSize", 0)]


def slice_of(case):
    return order(list(CASES).index(case), **POOL | CASES[case][0])


@pytest.fixture(scope="module")
def sent_by_gcloud(tmp_path_factory):
    commands = {}
    for case, (_, lines) in CASES.items():
        wanted = slice_of(case)
        labels = ",".join(map("=".join, wanted.labels.items()))
        for step, line in enumerate(lines):
            commands[f"{case}/{step}"] = line.format(name=wanted.ref.name, labels=labels).split()
    helper = Path(__file__).parents[1] / "support/gcloud_requests.py"
    command = ["unshare", "--net", sys.executable, "-I", helper, GCLOUD, tmp_path_factory.mktemp("gcloud")]
    return json.loads(subprocess.check_output(command, input=json.dumps(commands), text=True))


def sent_by_us(wanted):
    bench, posts = Bench(batch_refusal=404), []
    handle = bench.google.handle

    def record(method, url, headers, body):
        if method == "POST" and "/batch" not in url and "/createInstances" not in url:
            posts.append((url, json.loads(body)))
        return handle(method, url, headers, body)

    bench.google.handle = record
    assert bench.create(wanted) is None
    return posts


def meaning(value):
    """A body without its empty fields and defaults, and with its lists in order."""
    if isinstance(value, list):
        return sorted(map(meaning, value), key=str)
    if not isinstance(value, dict):
        return value
    fields = ((key, meaning(it)) for key, it in value.items() if (key, it) not in DEFAULTS)
    return {key: it for key, it in fields if (it and key not in IGNORED) or (key, it) in FALSE_BUT_MEANT}


def by_path(posts):
    return {urlsplit(url).path: meaning(body) for url, body in posts}


@pytest.mark.parametrize("case", CASES)
def test_we_ask_for_what_gcloud_asks_for(sent_by_gcloud, case):
    steps = [sent_by_gcloud.get(f"{case}/{step}") for step in range(len(CASES[case][1]))]
    if None in steps:
        pytest.skip("needs gcloud's alpha component")
    assert [step["error"] for step in steps if step["error"]] == []
    assert by_path(sent_by_us(slice_of(case))) == by_path(post for step in steps for post in step["posts"])
