"""Hooks written on Google's own `google-cloud-tpu` client, to compare with.

    baseline.py resume|suspend 8|32|best URL STARTUP_SCRIPT NODELIST

With a number, that many threads each block on one operation at a time. `best` submits everything from 32
threads and then polls one listing. All of them tell Slurm in a single command, and none handles a failure.
"""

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


def main(verb: str, style: str, url: str, script: str, nodelist: str) -> None:
    scontrol = Path(script).with_name("scontrol")
    names = subprocess.check_output([scontrol, "show", "hostnames", nodelist], text=True).split()
    client = tpu_v2.TpuClient(transport=TpuRestTransport(host=url, credentials=AnonymousCredentials()))
    metadata = {"startup-script": Path(script).read_text()}
    node = tpu_v2.Node(accelerator_type="v6e-8", runtime_version="v2-alpha-tpuv6e", metadata=metadata)

    def submit(name: str) -> Any:
        if verb == "resume":
            return client.create_node(parent=PARENT, node_id=name, node=node)
        return client.delete_node(name=f"{PARENT}/nodes/{name}")

    with ThreadPoolExecutor(32 if style == "best" else int(style)) as threads:
        if style != "best":
            nodes = list(threads.map(lambda name: submit(name).result(timeout=TIMEOUT), names))
        else:
            list(threads.map(submit, names))
            ready = len(names) if verb == "resume" else 0
            nodes = _list_until(client, lambda listed: [n.state.name for n in listed] == ["READY"] * ready)

    if verb == "resume":
        address = {it.name.rpartition("/")[2]: it.network_endpoints[0].ip_address for it in nodes}
        change = f"nodeaddr={','.join(address[name] for name in names)}"
    else:
        change = "state=resume"
    subprocess.run([scontrol, "update", f"nodename={nodelist}", change], check=True)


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
