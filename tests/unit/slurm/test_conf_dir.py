import pytest

from slurm_tpu.core.errors import Error
from slurm_tpu.slurm.conf_dir import JOURNAL_NAME, ConfDir, Edit

EDITS = [Edit("new", None, "ours"), Edit("slurm.conf", "caf\udce9", "both"), Edit("old", "gone", None, 0o600)]


@pytest.fixture
def conf(tmp_path):
    (tmp_path / "slurm").mkdir()
    (tmp_path / "slurm/slurm.conf").write_bytes(b"caf\xe9")
    (tmp_path / "slurm/old").write_text("gone")
    (tmp_path / "slurm/old").chmod(0o600)
    return ConfDir(tmp_path / "slurm/slurm.conf")


def contents(conf):
    return {path.name: (path.read_bytes(), path.stat().st_mode) for path in conf.path.iterdir()}


def test_another_process_can_undo_a_write(conf):
    original = contents(conf)
    conf.write(EDITS)
    assert [conf.read(edit.name) for edit in EDITS] == ["ours", "both", None]
    later = ConfDir(conf.slurm_conf)
    assert later.unfinished
    later.undo()
    later.commit()
    assert contents(conf) == original


def test_a_write_that_failed_half_way_can_be_undone(conf):
    original = contents(conf)
    with pytest.raises(FileNotFoundError):
        conf.write([EDITS[0], Edit("no/such/directory", None, "text"), EDITS[1]])
    conf.undo()
    conf.commit()
    assert contents(conf) == original


def test_someone_elses_edit_is_neither_overwritten_nor_undone(conf):
    conf.write(EDITS)
    conf.slurm_conf.write_text("the admin's")
    conf.undo()
    with pytest.raises(Error, match=r"slurm\.conf was edited meanwhile"):
        conf.write(EDITS)
    assert (conf.read("slurm.conf"), conf.read("new")) == ("the admin's", None)


def test_a_link_stays_a_link(conf, tmp_path):
    conf.slurm_conf.rename(tmp_path / "shared.conf")
    conf.slurm_conf.symlink_to(tmp_path / "shared.conf")
    conf.write(EDITS)
    assert conf.slurm_conf.is_symlink()
    assert (tmp_path / "shared.conf").read_text() == "both"


def test_a_stage_shows_the_edits_among_the_neighbours_and_changes_nothing(conf, tmp_path):
    (tmp_path / "nodes.conf").write_text("nodes")
    original = contents(conf)
    with conf.staged(EDITS) as staged:
        assert sorted(path.name for path in staged.parent.iterdir()) == ["new", "slurm.conf"]
        assert (staged.read_text(), (staged.parent / "../nodes.conf").read_text()) == ("both", "nodes")
    assert contents(conf) == original
    assert (tmp_path / "nodes.conf").exists()


def test_a_damaged_journal_is_named(conf):
    (conf.path / JOURNAL_NAME).write_text("[{")
    with pytest.raises(Error, match="is damaged"):
        conf.undo()
