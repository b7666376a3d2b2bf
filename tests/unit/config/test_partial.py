from pathlib import Path

import pytest

from slurm_tpu.config.partial import load_partially

SOUND = "log_dir: /logs\nslurm:\n  other_resume_program: /site/wake\n"


@pytest.mark.parametrize(
    "text",
    [
        f"pools: [unclosed\n{SOUND}",
        f"{SOUND}pools:\n\ta: 'open\n",
        f"{SOUND}  bin_dir: relative\n  typo: /x\n",
        f"\ufeff{SOUND}pools: {{".replace("\n", "\r\n"),
        '{"log_dir": "/logs", "slurm": {"other_resume_program": "/site/wake"}, "pools": 3}',
    ],
)
def test_the_sites_program_and_the_log_survive_an_error_elsewhere(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    rest = load_partially(tmp_path / "c.yaml")
    assert (rest.slurm.other_resume_program, rest.slurm.bin_dir) == (Path("/site/wake"), None)
    assert rest.log_dir == Path("/logs")


@pytest.mark.parametrize("content", [None, b"", b"\xff\x00\xfe", b"- a list", b"slurm: 3\nlog_dir: [x]"])
def test_with_nothing_to_save_the_defaults_hold(tmp_path, content):
    if content is not None:
        (tmp_path / "c.yaml").write_bytes(content)
    rest = load_partially(tmp_path / "c.yaml")
    assert (rest.slurm.other_resume_program, rest.names_log_dir) == (None, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_they_survive_however_the_file_was_saved(tmp_path, encoding, newline):
    text = f"# Zürich\npools: [unclosed\n{SOUND}x-anchors: {{open\n".replace("\n", newline)
    (tmp_path / "c.yaml").write_bytes((f"\ufeff{text}" if encoding == "utf-16-be" else text).encode(encoding))
    rest = load_partially(tmp_path / "c.yaml")
    assert (rest.slurm.other_resume_program, rest.log_dir) == (Path("/site/wake"), Path("/logs"))
