import pytest

from slurm_tpu.slurm.conf import read_site
from slurm_tpu.slurm.inherited import read_needs


@pytest.fixture
def needs(tmp_path):
    def read(slurm_conf, files=None, version=(24, 11), configless=True):
        """Whether each is required, by path."""
        for name, text in {"slurm.conf": f"ClusterName=site\n{slurm_conf}\n", **(files or {})}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        found = read_needs(read_site(tmp_path / "slurm.conf"), version, configless=configless)
        return {need.path: need.required for need in found}

    return read


def test_every_prolog_counts_but_only_the_last_task_prolog(needs):
    conf = (
        'prolog=/a/*\r\nProlog="/b c"  # why\n#Epilog=/old\nTaskProlog=/x\nInclude more\nPrologSlurmctld=/ctl'
    )
    more = {"more": "TaskProlog=/y\nHealthCheckProgram=/nhc\nEpilog=sent-by-the-controller"}
    assert needs(conf, more) == {"/a/*": True, "/b c": True, "/y": True, "/nhc": False}


def test_plugins_are_named_as_their_files(needs):
    conf = "TaskPlugin=task/cgroup,affinity\nSwitchType=switch/none\nMpiDefault=pmix\nPluginDir=/p:/q"
    assert needs(conf) == {
        **dict.fromkeys(["/p", "/q", "task_cgroup.so", "task_affinity.so"], True),
        **dict.fromkeys(["mpi_pmix.so", "libpmix.so.2"], False),
    }


@pytest.mark.parametrize(("version", "plugin"), [((24, 11), "job_container"), ((26, 5), "namespace")])
def test_a_container_plugin_brings_its_folder_and_script(needs, version, plugin):
    files = {"job_container.conf": "BasePath=/scratch InitScript=/init\nNodeName=gpu1 BasePath=/nvme"}
    found = needs("JobContainerType=job_container/tmpfs", files, version)
    assert set(found) == {f"{plugin}_tmpfs.so", "/scratch", "/init"}


@pytest.mark.parametrize("configless", [True, False])
def test_a_spank_plugin_is_required_only_if_the_worker_would_read_its_line(needs, tmp_path, configless):
    files = {
        "plugstack.conf": f"required /a.so x=1\ninclude {tmp_path}/d/*.conf\ninclude more",
        "more": "optional b.so\ninclude plugstack.conf",
        "d/pyxis.conf": "required /pyxis.so",
    }
    assert needs("", files, configless=configless) == {
        "/a.so": True,
        "b.so": False,
        "/pyxis.so": not configless,
    }


def test_only_devices_of_lines_for_every_node_are_needed(needs):
    gres = (
        "Name=gpu File=/dev/nvidia[2-3,5],/dev/x\nNodeName=g1 Name=gpu File=/dev/g\nName=nic File=/dev/unused"
    )
    assert needs("GresTypes=gpu", {"gres.conf": gres}) == {"/dev/nvidia2": True}


def test_a_configless_worker_needs_what_is_included_by_its_full_path(needs, tmp_path):
    conf, files = f"Include {tmp_path}/%c.conf", {"site.conf": ""}
    assert needs(conf, files) == {f"{tmp_path}/site.conf": True}
    assert needs(conf, files, configless=False) == {}
