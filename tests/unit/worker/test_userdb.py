import json
import socket
import threading

import pytest

from slurm_tpu.worker.node import Node
from slurm_tpu.worker.userdb import SOCKET, Directory, Server

STEPS = """\
JobId=7.batch:
User:
ada:x:7001:7001:Ada: the first:/home/ada:/bin/bash
Groups:
ada:x:7001:ada
docker:x:998:ada

JobId=8.0:
User:
ubuntu:x:1000:1000::/home/ubuntu:
Groups:
"""


@pytest.fixture
def node(machine):
    machine.write("/steps", STEPS)
    machine.program("scontrol", "cat steps")
    machine.write("/etc/passwd", "ubuntu:x:60600:60600::/home/ubuntu:/bin/sh\n")
    machine.write("/etc/group", "docker:x:60601:\n")
    return Node(machine, "pod-0-1", "/usr", "/slurm.conf")


def record(directory, kind, **parameters):
    call = {"method": f"io.systemd.UserDatabase.Get{kind}Record", "parameters": parameters}
    return directory.answer(call)["parameters"].get("record")


def test_a_jobs_owner_is_found_by_number_or_name_even_after_the_job(machine, node):
    directory = Directory(node)
    ada = record(directory, "User", uid=7001)
    machine.write("/steps", "")

    assert (ada["userName"], ada["homeDirectory"], ada["shell"]) == ("ada", "/home/ada", "/bin/bash")
    assert record(directory, "User", userName="ada") == ada
    assert record(directory, "Group", gid=7001)["groupName"] == "ada"
    assert machine.calls() == ["scontrol getent pod-0-1"]
    assert record(directory, "User", uid=7002) is None


def test_a_job_never_takes_a_name_to_which_the_image_gives_rights(node):
    assert record(Directory(node), "User", uid=1000)["userName"] == "ubuntu-1000"
    assert record(Directory(node), "Group", gid=998)["groupName"] == "docker-998"


def test_nonsense_on_the_socket_does_not_keep_the_next_caller_from_its_answer(machine, node, monkeypatch):
    monkeypatch.chdir(machine.root)  # A socket's path is short.
    monkeypatch.setattr(type(machine), "path", lambda self, path: type(self.root)(path.lstrip("/")))
    good = {"method": "io.systemd.UserDatabase.GetUserRecord", "parameters": {"uid": 7001}}
    replies = []
    with Server(node) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for call in (b"{", b"[]", b'{"parameters": 1}', json.dumps(good).encode()):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(SOCKET.lstrip("/"))
                client.sendall(call + b"\0")
                replies.append(client.recv(4096))
        server.shutdown()

    assert json.loads(replies[-1].rstrip(b"\0"))["parameters"]["record"]["userName"] == "ada"
