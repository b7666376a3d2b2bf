from pathlib import Path

import pytest

from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.hostlist import expand
from slurm_tpu.render.files import render
from slurm_tpu.slurm.conf import read_site, read_site_with_files

MULTI = {"slices": 3, "slices_per_job": 2}


@pytest.fixture
def rendered(tmp_path):
    """Renders for a site, and writes the result beside its slurm.conf."""

    def rendered(conf="", pool=None, files=None, version=(22, 5), programs="/opt/bin", **config):
        for name, text in {"slurm.conf": conf, **(files or {})}.items():
            (tmp_path / name).write_bytes(text.encode())
        pools = {"a": {"accelerator": "v6e-16", "zones": ["us-east5-a"], **(pool or {})}}
        config = Config.model_validate({"cluster": "lab", "project": "my-project", "pools": pools, **config})
        files = render(config, read_site_with_files(tmp_path / "slurm.conf"), version, Path(programs))
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        return files

    return rendered


@pytest.fixture
def include(rendered, tmp_path):
    """The include as Slurm reads it."""

    def include(*args, **options):
        rendered(*args, **options)
        return read_site(tmp_path / "slurm-tpu.conf")

    return include


def test_a_pool_is_a_partition_of_cloud_nodes_with_its_own_power_saving(include):
    ours = include(
        pool={"slices": 2, "idle_time": "5m", "boot_timeout": "10m", "partition": {"MaxTime": "60"}}
    )
    (nodes,), (partition,) = ours.nodes, ours.partitions
    assert expand(nodes["nodename"]) == [f"a-{number}-{host}" for number in range(2) for host in range(4)]
    assert (nodes["state"], nodes["gres"]) == ("CLOUD", "tpu:v6e:4")
    expected = {
        "minnodes": "4",
        "maxnodes": "4",
        "suspendtime": "300",
        "resumetimeout": "1260",
        "maxtime": "60",
    }
    assert expected.items() <= partition.items()
    assert ours.get("ResumeFailProgram") == "/opt/bin/slurm-tpu-resume-fail"
    assert not ours.get("SuspendTime")


def test_a_pools_partition_options_replace_our_defaults(rendered):
    text = rendered(pool={"partition": {"default": "YES", "OverSubscribe": "NO"}})["slurm-tpu.conf"].lower()
    assert (text.count("default="), text.count("oversubscribe=")) == (1, 1)
    assert "default=yes" in text


@pytest.mark.parametrize(
    ("key", "theirs", "merged"),
    [
        ("GresTypes", "gpu,mps", "gpu,mps,tpu"),
        ("GresTypes", "TPU", ""),
        ("PrivateData", "jobs", "jobs,cloud"),
        ("SlurmctldParameters", "enable_configless,x=1", "enable_configless,x=1,cloud_reg_addrs"),
        ("LaunchParameters", "use_interactive_step", "use_interactive_step,enable_nss_slurm"),
        ("SuspendExcNodes", "n[1,3]:1,m1", "n[1,3]:1,m1,a-0-[0-3]"),
        ("JobSubmitPlugins", "require_timelimit", "require_timelimit,lua"),
        ("JobSubmitPlugins", "job_submit/lua", ""),
        ("SchedulerParameters", "max_switch_wait=9,defer", "defer,max_switch_wait=31536000"),
    ],
)
def test_a_list_keeps_the_sites_values_and_is_not_repeated_if_it_has_ours(include, key, theirs, merged):
    assert include(f"{key}={theirs}", MULTI | {"static_slices": 1}).get(key) == merged


@pytest.mark.parametrize(
    ("version", "needed"), [((22, 5), ["PrivateData", "TreeWidth"]), ((23, 2), ["TreeWidth"]), ((24, 11), [])]
)
def test_only_an_old_slurm_gets_the_settings_that_it_alone_needs(include, version, needed):
    ours = include(version=version)
    assert [key for key in ("PrivateData", "TreeWidth") if ours.get(key)] == needed


def test_a_path_stays_one_value_or_is_refused(include):
    assert include(programs="/opt/my #1").get("ResumeProgram") == "/opt/my #1/slurm-tpu-resume"
    with pytest.raises(UsageError, match="cannot hold ResumeProgram"):
        include(programs="/opt\nSlurmUser=root")


def test_single_hosts_need_no_topology_so_any_of_the_sites_will_do(rendered):
    files = rendered("TopologyPlugin=topology/block", {"accelerator": "v6e-4"})
    assert list(files) == ["slurm-tpu.conf"]
    assert "Topology" not in files["slurm-tpu.conf"]


def test_the_sites_nodes_get_a_switch_only_if_they_have_no_tree(rendered):
    nodes = "NodeName=DEFAULT CPUs=2\nNodeName=c[1-9]\nNodeName=g1\n"
    assert "Nodes=c[1-9],g1\n" in rendered(nodes)["topology.conf"]
    assert "g1" not in rendered(nodes + "TopologyPlugin=topology/tree")["topology.conf"]


def test_rendering_again_changes_nothing_and_what_is_no_longer_needed_is_taken_out(rendered):
    conf = "TopologyPlugin=topology/tree\nJobSubmitPlugins=lua\nGresTypes=gpu\nInclude slurm-tpu.conf"
    theirs = {"topology.conf": "SwitchName=s Nodes=c1\r\n", "job_submit.lua": "#!/bin/lua\nreturn 0\n"}
    first = rendered(conf, MULTI, theirs)
    assert first.keys() == {"slurm-tpu.conf", "slurm-tpu-epilog", *theirs}
    assert rendered(conf, MULTI) == first
    assert theirs.items() <= rendered("", {"accelerator": "v6e-4"}).items()


def test_a_submit_script_that_the_site_does_not_run_stays_idle(rendered):
    call = "\nslurm_tpu_site_script(...)"
    assert call not in rendered("", MULTI, {"job_submit.lua": "error()"})["job_submit.lua"]
    assert call in rendered("JobSubmitPlugins=lua", MULTI)["job_submit.lua"]


@pytest.mark.parametrize(
    ("conf", "fix"),
    [
        ("Include slurm-tpu.conf\nGresTypes=gpu", "move the Include to the end"),
        ("ResumeProgram=/opt/wake", "set slurm.other_resume_program: /opt/wake"),
        ("ResumeProgram=/old/bin/slurm-tpu-resume", "remove its ResumeProgram line"),
        ("SuspendTime=600", "remove that SuspendTime"),
        ("NodeName=c[1-2]\nPartitionName=all Nodes=ALL", "write Nodes=c[1-2]"),
        ("PartitionName=a Nodes=c1", "already has a partition a; rename pools.a"),
        ("NodeName=a-0-[3-9]", "already has a node a-0-3; rename pools.a"),
        ("TopologyPlugin=topology/3d_torus", "need topology/tree"),
    ],
)
def test_what_would_harm_the_site_or_defeat_us_is_refused_with_its_fix(rendered, conf, fix):
    with pytest.raises(UsageError) as refusal:
        rendered(conf)
    assert fix in str(refusal.value)


def test_a_topology_that_the_site_has_switched_off_is_not_switched_on(rendered):
    with pytest.raises(UsageError, match="move it away"):
        rendered(files={"topology.conf": "SwitchName=old Nodes=gone"})


def test_a_sites_own_power_saving_is_accepted_once_its_programs_are_passed_on(include):
    others = {"other_resume_program": "/opt/wake", "other_suspend_program": "/opt/sleep"}
    ours = include("SuspendTime=600\nResumeProgram=/opt/wake\nSuspendProgram=/opt/sleep", slurm=others)
    assert ours.get("SuspendProgram") == "/opt/bin/slurm-tpu-suspend"


def test_40960_nodes_take_two_lines_and_a_switch_for_each_slice(rendered):
    small, large = rendered(pool={"slices": 2}), rendered("NodeName=c1", {"slices": 10240})
    assert large["slurm-tpu.conf"].count("\n") == small["slurm-tpu.conf"].count("\n")
    assert large["topology.conf"].count("SwitchName") == 10240 + 1


def test_nss_slurm_is_left_out_where_slurm_would_refuse_it(include):
    assert not include("LaunchParameters=disable_send_gids\n").get("LaunchParameters")


@pytest.mark.parametrize(
    ("options", "ours"),
    [
        ({}, True),
        ({"version": (23, 11)}, True),
        ({"version": (24, 11)}, False),
        ({"pool": {"accelerator": "v6e-4"}}, False),
        ({"conf": "EpilogSlurmctld=/site/epilog\n"}, False),
    ],
    ids=str,
)
def test_our_epilog_is_named_only_where_slurm_needs_one_and_the_site_has_none(
    include, tmp_path, options, ours
):
    assert include(**options).get("EpilogSlurmctld") == (str(tmp_path / "slurm-tpu-epilog") if ours else "")
