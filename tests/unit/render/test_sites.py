"""What is rendered for sites with a topology, limits or a build of Slurm of their own."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.site import LUA_PLUGIN, OPTIONAL_PLUGINS, YAML_PLUGIN
from slurm_tpu.render.blocks import without_blocks
from slurm_tpu.render.files import render
from slurm_tpu.render.notes import changes_for_the_site, shortcomings
from slurm_tpu.slurm.conf import read_site_with_files
from tests.support.configs import config_with

OLD, NEW = (24, 11), (25, 5)
ONE_HOST, MULTI = {"accelerator": "v6e-4"}, {"slices": 2, "slices_per_job": 2}
RACKS = "- topology: racks\n  flat: true\n"


@pytest.fixture
def site(tmp_path):
    def site(conf="", files=None, plugins=OPTIONAL_PLUGINS):
        for name, text in {"slurm.conf": conf, **(files or {})}.items():
            (tmp_path / name).write_bytes(text.encode())
        known = None if plugins is None else frozenset(plugins)
        return replace(read_site_with_files(tmp_path / "slurm.conf"), plugins=known)

    return site


def rendered(site, version, pool=None):
    return render(config_with(pool), site, version, Path("/opt/bin"))


def refusal(*args):
    with pytest.raises(UsageError) as error:
        rendered(*args)
    return str(error.value)


def test_from_25_05_each_slice_is_a_block_and_the_sites_nodes_stay_flat(site):
    files = rendered(site("NodeName=c1"), NEW, MULTI)
    default, ours = yaml.safe_load(files["topology.yaml"])
    assert default == {"topology": "default", "cluster_default": True, "flat": True}
    blocks = [{"block": f"big-{n}", "nodes": f"big-{n}-[0-3]"} for n in range(2)]
    assert ours["block"] == {"block_sizes": [4], "blocks": blocks}
    assert f" Topology={ours['topology']} " in files["slurm-tpu.conf"]
    assert not any(it in files["slurm-tpu.conf"] for it in ("TopologyP", "max_switch_wait"))


def test_the_sites_tree_is_copied_without_our_old_switches_which_are_taken_out(site):
    conf, theirs = "TopologyPlugin=topology/tree", "SwitchName=a Nodes=c[1-2]\nSwitchName=top Switches=a\n"
    both = rendered(site(conf, {"topology.conf": theirs}), OLD)["topology.conf"]
    files = rendered(site(conf, {"topology.conf": both}), NEW)
    switches = [{"switch": "a", "nodes": "c[1-2]"}, {"switch": "top", "children": "a"}]
    assert yaml.safe_load(files["topology.yaml"])[0]["tree"] == {"switches": switches}
    assert files["topology.conf"] == theirs


@pytest.mark.parametrize(
    "theirs",
    [
        RACKS,
        "%YAML 1.1\n%TAG ! tag:yaml.org,2002:\n---\n- topology: !str racks\n  flat: !bool true\n...\n",
        "\ufeff# ours\r\n---\r\n    - topology: racks\r\n      flat: true\r\n... # the end",
    ],
)
def test_a_topology_yaml_is_added_to_however_it_is_laid_out(site, theirs):
    text = rendered(site(files={"topology.yaml": theirs}), NEW)["topology.yaml"]
    assert [it["topology"] for it in yaml.load(text, yaml.BaseLoader)] == ["racks", "slurm-tpu-big"]
    assert without_blocks(text) == theirs
    assert rendered(site(files={"topology.yaml": text}), NEW)["topology.yaml"] == text


@pytest.mark.parametrize("theirs", ["[{topology: racks, flat: true}]", "topology: racks", "- a: [", "- 1"])
def test_a_topology_yaml_that_we_would_break_is_refused(site, theirs):
    assert "scontrol show topoconf > " in refusal(site(files={"topology.yaml": theirs}), NEW)


def test_a_topology_that_the_site_adds_to_our_file_does_not_become_the_default(site):
    ours = rendered(site(), NEW)["topology.yaml"]
    text = rendered(site(files={"topology.yaml": RACKS + ours}), NEW)["topology.yaml"]
    assert [it["topology"] for it in yaml.safe_load(text) if it.get("cluster_default")] == ["default"]


def test_a_topology_yaml_that_an_older_slurm_ignores_is_left_alone(site):
    assert "topology.yaml" not in rendered(site(files={"topology.yaml": RACKS}), OLD)


@pytest.mark.parametrize(
    ("plugins", "pool", "named"),
    [([LUA_PLUGIN], ONE_HOST, True), ([], {}, False), (None, {}, False), (None, MULTI, True)],
)
def test_lua_is_named_where_it_loads_or_where_that_is_unknown_and_it_is_needed(site, plugins, pool, named):
    files = rendered(site(plugins=plugins), OLD, pool)
    assert ("JobSubmitPlugins=lua" in files["slurm-tpu.conf"], "job_submit.lua" in files) == (named, named)


@pytest.mark.parametrize(
    ("conf", "pool", "fix"),
    [
        ("NodeName=c1\nMaxNodeCount=9", {}, "remove MaxNodeCount if there are none"),
        ("TopologyParam=TopoOptional", {}, "take TopoOptional out of TopologyParam"),
        ("", MULTI, "set pools.big.slices_per_job to 1"),
        ("SelectTypeParameters=CR_Core,cr_lln", {}, "write SelectTypeParameters=CR_Core, and add the line"),
    ],
)
def test_what_a_tree_without_lua_cannot_do_is_refused_and_blocks_can_do_it(site, conf, pool, fix):
    assert fix in refusal(site(conf, plugins=[YAML_PLUGIN]), OLD, pool)
    assert "topology.yaml" in rendered(site(conf, plugins=[YAML_PLUGIN]), NEW, pool)


@pytest.mark.parametrize("version", [OLD, NEW])
def test_select_linear_is_refused_where_it_would_split_slices_or_stop_slurmctld(site, version):
    linear = site("SelectType=select/linear\nSelectTypeParameters=CR_Memory")
    assert "SelectType=select/cons_tres and SelectTypeParameters=CR_Core_Memory," in refusal(linear, version)
    assert "topology.conf" not in rendered(linear, version, ONE_HOST)
    assert "topology.conf" in rendered(linear, (23, 11))


@pytest.mark.parametrize(
    ("conf", "version", "said"),
    [("", (23, 11), True), ("", OLD, False), ("EpilogSlurmctld=/site/epilog", (23, 11), False)],
)
def test_plan_says_that_our_epilog_can_delay_the_sites_jobs(site, conf, version, said):
    notes = changes_for_the_site(config_with(), site(conf), version)
    assert any("runs after every job" in it for it in notes) == said


@pytest.mark.parametrize(("slurm", "said"), [({}, False), ({"other_resume_program": "/opt/wake"}, True)])
def test_plan_tells_a_site_with_its_own_power_saving_that_its_rates_are_lifted(site, slurm, said):
    config = config_with()
    config = config.model_copy(update={"slurm": config.slurm.model_copy(update=slurm)})
    assert any("ResumeRate" in it for it in changes_for_the_site(config, site(), NEW)) == said


def test_what_enforced_limits_cost_without_lua_is_said_for_the_releases_that_it_hits(site):
    strict = site("EnforcePartLimits=ALL", plugins=[])
    said = [str(*shortcomings(config_with(), strict, version)) for version in ((22, 5), OLD)]
    assert ["refuses a TPU job that has no -N" in it for it in said] == [False, True]


@pytest.mark.parametrize(("theirs", "ours"), [(10, 14), (65535, 65536)])
def test_the_limit_on_nodes_rises_by_ours(site, theirs, ours):
    assert f"\nMaxNodeCount={ours}\n" in rendered(site(f"MaxNodeCount={theirs}"), NEW)["slurm-tpu.conf"]


def test_more_nodes_than_slurm_takes_are_refused(site):
    assert "lower the pools' slices by 2 hosts" in refusal(site("NodeName=c[1-65534]"), NEW)


@pytest.mark.parametrize(
    ("theirs", "changed"),
    [("Include gpus.conf", True), ("NodeName=g1 AutoDetect=nvml", False), ("AutoDetect=off", False)],
)
def test_gres_conf_is_changed_only_if_it_has_every_node_detect_gpus(site, theirs, changed):
    files = rendered(site(files={"gres.conf": theirs, "gpus.conf": "autodetect=rsmi"}), OLD)
    assert ("NodeName=big-0-[0-3] AutoDetect=off" in files.get("gres.conf", "")) == changed
