import json
import logging

import pytest
import responses

from slurm_tpu.cli import logs
from slurm_tpu.config.schema import CloudConfig
from slurm_tpu.core.cloud import Location
from slurm_tpu.gcp.backend import Focus
from slurm_tpu.gcp.cloud import connect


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


def test_the_log_is_opened_again_when_logrotate_has_moved_it(log, tmp_path):
    logs.to_file("hook", tmp_path)
    log.info("before")
    (tmp_path / logs.LOG_NAME).rename(tmp_path / "z-old")
    log.info("after")
    assert [path.read_text().split()[-1] for path in sorted(tmp_path.iterdir())] == ["after", "before"]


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
    location = Location("tpu", "us-east5-a")
    connect("p", config, trace=True).list([location], focus={location: Focus(())})

    assert nodes.calls[0].request.headers["authorization"] == "Bearer secret-token"
    text = (tmp_path / logs.LOG_NAME).read_text()
    assert "GET https://127.0.0.1:9/" in text
    assert "secret" not in text
