"""Runs gcloud's commands against the emulator, and prints what each one POSTs.

Its arguments are gcloud's path and a folder. It reads the commands as JSON. Run it in a new network
namespace, where there is nothing but the emulator to reach.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from slurm_tpu.emulator.cloud import Cloud, Server, Settings

OLDEST = 588


class RecordingCloud(Cloud):
    def __init__(self, *args):
        super().__init__(*args)
        self.posts = []

    def handle(self, method, url, headers, body):
        if method == "POST" and body:
            self.posts.append((url, json.loads(body)))
        return super().handle(method, url, headers, body)


def main(gcloud, home):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    cloud, results = RecordingCloud(Settings(operation_seconds=0)), {}
    with Server(cloud) as server:
        environ = {
            "PATH": os.pathsep.join([str(Path(gcloud).parent), os.environ["PATH"]]),
            "HOME": home,
            "CLOUDSDK_CORE_PROJECT": "my-project",
            "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
            "CLOUDSDK_CORE_DISABLE_PROMPTS": "true",
            "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
            "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
            "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
            "CLOUDSDK_COMPONENT_MANAGER_SNAPSHOT_URL": f"{server.url}/components",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": f"{server.url}/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{server.url}/compute/v1/",
        }

        def run(*args):
            return subprocess.run([gcloud, *args], env=environ, capture_output=True, text=True, timeout=120)

        versions = json.loads(run("version", "--format=json").stdout)
        if int(versions["Google Cloud SDK"].split(".")[0]) < OLDEST:
            sys.exit(f"{gcloud} is too old; set GCLOUD to release {OLDEST} or later")
        # Asked for a command that it lacks, gcloud would try to download it.
        has_alpha = "alpha" in versions
        for name, args in json.load(sys.stdin).items():
            if has_alpha or args[0] != "alpha":
                cloud.posts.clear()
                done = run(*args)
                results[name] = {"error": done.returncode and done.stderr, "posts": list(cloud.posts)}
    print(json.dumps(results).replace(f"{server.url}/compute/v1/", ""))


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("run this under `unshare --net`")
    main(*sys.argv[1:])
