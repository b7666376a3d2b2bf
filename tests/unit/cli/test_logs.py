import json
import logging
import subprocess
import sys

import pytest
import responses

from slurm_tpu.cli import logs
from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.cloud import Location
from slurm_tpu.gcp.cloud import connect

WRITER = """
import logging, pathlib, sys
from slurm_tpu.cli import logs
logs.LARGEST_LOG, logs.OLD_LOGS = 4000, 200
logs.start("writer")
logs.to_file("writer", pathlib.Path(sys.argv[1]))
print(flush=True), input()
for number in range(500):
    logging.getLogger("slurm_tpu").info("%s-%d", sys.argv[2], number)
"""


@pytest.fixture
def log(monkeypatch):
    logger = logging.getLogger("slurm_tpu")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    logs.start("hook", debug=True, terminal=None)
    yield logger
    logger.setLevel(logging.NOTSET)
    for handler in logger.handlers:
        handler.close()


@pytest.fixture(autouse=True)
def syslog(monkeypatch):
    lines = []
    monkeypatch.setattr(logs.syslog, "syslog", lambda priority, line: lines.append(line))
    return lines


def test_several_writers_lose_no_line_when_the_log_rotates(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, name], **pipes) for name in "abcd"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
    for writer in writers:
        writer.communicate(timeout=60)

    files = list(tmp_path.iterdir())
    said = [line.split()[-1] for path in files for line in path.read_text().splitlines()]
    assert sorted(said) == sorted(f"{name}-{number}" for name in "abcd" for number in range(500))
    assert len(files) > 10


def test_only_so_many_old_logs_are_kept(log, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "LARGEST_LOG", 1)
    logs.to_file("hook", tmp_path)
    for number in range(20):
        log.info("%d", number)
    kept = [int(path.read_text().split()[-1]) for path in sorted(tmp_path.iterdir())]
    assert kept == [19, 18, 17, 16, 15, 14]


def test_outside_text_cannot_forge_a_line(log, tmp_path):
    logs.to_file("hook", tmp_path)
    log.info("%s", "one\nERROR two\x1b[2J\r")
    assert (tmp_path / logs.LOG_NAME).read_text().endswith(" INFO one ERROR two [2J \n")


def test_syslog_gets_what_the_file_cannot_take(log, tmp_path, syslog):
    (tmp_path / "file").touch()
    logs.to_file("hook", tmp_path / "file" / "log")
    log.error("no directory")
    (tmp_path / logs.LOG_NAME).symlink_to("/dev/full")
    logs.to_file("hook", tmp_path)
    log.error("no room")
    with pytest.raises(OSError, match="No space"):
        log.handlers.pop().close()

    assert "cannot write the log" in syslog[0]
    assert syslog[1:] == ["no directory", "no room"]


@responses.activate
def test_a_trace_shows_no_credential(log, tmp_path):
    key = tmp_path / "key.json"
    fields = {"client_id": "id", "client_secret": "secret-client", "refresh_token": "secret-refresh"}
    key.write_text(json.dumps({"type": "authorized_user", **fields}))
    responses.post("https://oauth2.googleapis.com/token", json={"access_token": "secret-token"})
    nodes = responses.get("https://127.0.0.1:9/v2/projects/p/locations/us-east5-a/nodes", json={})
    logs.to_file("hook", tmp_path)

    config = CloudConfig.model_construct(credentials=str(key), endpoint="https://127.0.0.1:9")
    connect("p", config, trace=True).list([Location("tpu", "us-east5-a")], queues=False)

    assert nodes.calls[0].request.headers["authorization"] == "Bearer secret-token"
    text = (tmp_path / logs.LOG_NAME).read_text()
    assert "GET https://127.0.0.1:9/" in text
    assert "secret" not in text
