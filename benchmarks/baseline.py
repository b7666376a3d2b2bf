"""Plain hooks that only create and delete, on Google's own `google-cloud-tpu` client, to compare with.

    baseline.py resume|suspend 8|32|best URL STARTUP_SCRIPT NODELIST

With a number, that many threads each block on one operation at a time. `best` submits everything from 32
threads and then polls one listing. All of them tell Slurm in a single command, and none handles a failure.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from google.auth.credentials import AnonymousCredentials
from google.cloud import tpu_v2
from google.cloud.tpu_v2.services.tpu.transports import TpuRestTransport

PARENT = "projects/my-project/locations/us-east5-a"
POLL_EVERY = 0.25
TIMEOUT = 600
LABELS = ("slurm-tpu-cluster", "slurm-tpu-pool", "slurm-tpu-slice")
SCONTROL = shutil.which("scontrol", path=f"/usr/local/bin:{os.defpath}") or "scontrol"


def main(verb: str, style: str, url: str, script: str, nodelist: str) -> None:
    hosts: dict[str, list[str]] = {}
    for host in subprocess.check_output([SCONTROL, "show", "hostnames", nodelist], text=True).split():
        pool, number = host.split("-")[:2]
        hosts.setdefault(f"lab-{pool}-{number}", []).append(host)
    client = tpu_v2.TpuClient(transport=TpuRestTransport(host=url, credentials=AnonymousCredentials()))
    metadata = {"startup-script": Path(script).read_text()}

    def submit(name: str) -> Any:
        if verb == "suspend":
            return client.delete_node(name=f"{PARENT}/nodes/{name}")
        node = tpu_v2.Node(
            accelerator_type=f"v6e-{4 * len(hosts[name])}",
            runtime_version="v2-alpha-tpuv6e",
            metadata=metadata,
            # The emulator names a worker's slurmd by these.
            labels=dict(zip(LABELS, name.split("-"), strict=True)),
        )
        return client.create_node(parent=PARENT, node_id=name, node=node)

    def done(listed: list[Any]) -> bool:
        states = [it.state.name for it in listed if _name(it) in hosts]
        return states == ["READY"] * (len(hosts) if verb == "resume" else 0)

    with ThreadPoolExecutor(32 if style == "best" else int(style)) as threads:
        if style == "best":
            list(threads.map(submit, hosts))
            nodes = _list_until(client, done)
        else:
            nodes = list(threads.map(lambda name: submit(name).result(timeout=TIMEOUT), hosts))

    change = "state=resume"
    if verb == "resume":
        workers = {_name(it): it.network_endpoints for it in nodes}
        change = "nodeaddr=" + ",".join(it.ip_address for name in hosts for it in workers[name])
    subprocess.run([SCONTROL, "update", f"nodename={nodelist}", change], check=True)


def _name(node: Any) -> str:
    return node.name.rpartition("/")[2]


def _list_until(client: tpu_v2.TpuClient, done: Callable[[list[Any]], bool]) -> list[Any]:
    request = tpu_v2.ListNodesRequest(parent=PARENT, page_size=1000)
    mask = [("x-goog-fieldmask", "nodes.name,nodes.state,nodes.networkEndpoints,nextPageToken")]
    deadline = time.monotonic() + TIMEOUT
    while not done(listed := list(client.list_nodes(request, metadata=mask))):
        assert time.monotonic() < deadline
        time.sleep(POLL_EVERY)
    return listed


if __name__ == "__main__":
    main(*sys.argv[1:])
