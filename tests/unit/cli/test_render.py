import re
import sysconfig

import pytest

from slurm_tpu.cli.commands.render import command
from slurm_tpu.cli.main import run

CONFIG = "cluster: lab\nproject: my-project\npools: {a: {accelerator: v6e-16, zones: [us-east5-a]}}\n"


@pytest.fixture
def render(tmp_path, monkeypatch, capsys):
    (tmp_path / "slurm-tpu.yaml").write_text(CONFIG)
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))

    def render(*args):
        with pytest.raises(SystemExit) as end:
            run(command, "slurm-tpu", list(map(str, args)))
        return end.value.code, *capsys.readouterr()

    return render


def test_it_prints_the_include_with_neither_slurm_nor_a_slurm_conf(render, tmp_path):
    (tmp_path / "slurm-tpu.yaml").write_text(CONFIG + "slurm: {bin_dir: /nowhere}\n")
    status, out, err = render()
    assert status == 0
    assert "for Slurm 22.05" in out
    assert f"ResumeProgram={sysconfig.get_path('scripts')}/slurm-tpu-resume\n" in out
    assert "Slurm also needs slurm-tpu-epilog and topology.conf" in err


def test_three_more_files_are_named_as_a_list(render, tmp_path):
    (tmp_path / "slurm-tpu.yaml").write_text(CONFIG + "slurm: {bin_dir: /nowhere, fast_start: true}\n")
    assert re.search(r"Slurm also needs [\w.-]+, [\w.-]+ and [\w.-]+: ", render()[2])


def test_the_version_is_the_installed_one_unless_it_is_given(render, tmp_path, monkeypatch):
    (tmp_path / "sinfo").write_text("#!/bin/sh\necho slurm 25.05.1-2\n")
    (tmp_path / "sinfo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "for Slurm 25.05" in render()[1]
    assert "for Slurm 23.02" in render("--slurm-version", "23.02.7")[1]


def test_the_version_is_that_of_the_slurm_which_the_hooks_would_find(render, tmp_path, monkeypatch):
    (tmp_path / "sinfo").write_text("#!/bin/sh\necho slurm 25.05.1\n")
    (tmp_path / "sinfo").chmod(0o755)
    monkeypatch.setattr("slurm_tpu.slurm.programs.USUAL_BIN_DIRS", (str(tmp_path),))
    monkeypatch.setenv("PATH", "/nowhere")
    assert "for Slurm 25.05" in render()[1]


@pytest.mark.parametrize(("version", "message"), [("new", "write one such as 24.11"), ("21.08", "too old")])
def test_a_bad_version_is_a_usage_error(render, version, message):
    status, _, err = render("--slurm-version", version)
    assert status == 2
    assert message in err


def test_writing_beside_slurm_conf_keeps_the_sites_lines_and_the_files_mode(render, tmp_path):
    (tmp_path / "slurm.conf").write_text("TopologyPlugin=topology/tree\n")
    topology, theirs = tmp_path / "topology.conf", b"# caf\xe9\nSwitchName=s Nodes=c1\n"
    topology.write_bytes(theirs)
    topology.chmod(0o640)
    assert render("--out", tmp_path)[0] == render("--out", tmp_path)[0] == 0
    assert topology.read_bytes().startswith(theirs)
    assert topology.read_bytes().count(b"Nodes=a-0-[0-3]") == 1
    assert topology.stat().st_mode & 0o777 == 0o640


def test_another_clusters_topology_is_not_overwritten(render, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/topology.conf").write_text("SwitchName=s Nodes=c1\n")
    status, _, err = render("--out", tmp_path / "other")
    assert (status, "would be lost" in err) == (2, True)
    assert [path.read_text() for path in (tmp_path / "other").iterdir()] == ["SwitchName=s Nodes=c1\n"]
