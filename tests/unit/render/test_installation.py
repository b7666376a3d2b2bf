from hypothesis import given
from hypothesis import strategies as st

from slurm_tpu.core.site import INCLUDE_NAME, Site
from slurm_tpu.render.blocks import block, ended
from slurm_tpu.render.installation import installed, touched, uninstalled

NOTHING = dict.fromkeys(touched("slurm.conf"))
TEXT = st.text("ab #\r\n\udce9", max_size=8)


def install(files):
    topology = ended(files["topology.conf"] or "") + block("SwitchName=s")
    rendered = {INCLUDE_NAME: "ours\n", "topology.conf": topology}
    return files | installed(files, rendered, Site(), "slurm.conf")


def uninstall(files):
    return files | uninstalled(files, "slurm.conf")


@given(TEXT.filter(bool), st.none() | TEXT)
def test_uninstalling_gives_back_each_byte_and_no_file_that_was_not_there(slurm_conf, topology):
    original = NOTHING | {"slurm.conf": slurm_conf, "topology.conf": topology}
    files = install(original)
    assert files["slurm.conf"].endswith("\nInclude slurm-tpu.conf\n")
    assert uninstall(files) == original


def test_what_the_site_wrote_after_installing_stays():
    files = install(NOTHING | {"slurm.conf": "A=1"})
    files["slurm.conf"] += "B=2\n"
    files["topology.conf"] += "SwitchName=theirs\n"
    assert uninstall(files) == NOTHING | {"slurm.conf": "A=1\nB=2\n", "topology.conf": "SwitchName=theirs\n"}


def test_an_include_written_by_hand_goes_and_its_look_alikes_stay():
    theirs = "# Include slurm-tpu.conf\nInclude my-slurm-tpu.conf\nInclude slurm-tpu.conf.d/a\n"
    files = NOTHING | {"slurm.conf": theirs + "  include /etc/slurm/slurm-tpu.conf # TPUs\n"}
    assert uninstall(files)["slurm.conf"] == theirs


def test_a_shared_file_that_we_no_longer_need_is_given_back_at_once():
    files = install(NOTHING | {"slurm.conf": "A=1\n", "topology.conf": "SwitchName=theirs"})
    rendered = {INCLUDE_NAME: "ours\n", "topology.conf": "SwitchName=theirs\n"}
    files |= installed(files, rendered, Site(includes_us=True), "slurm.conf")
    assert (files["topology.conf"], files["topology.conf.before-slurm-tpu"]) == ("SwitchName=theirs", None)
