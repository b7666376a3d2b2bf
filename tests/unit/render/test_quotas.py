"""What is rendered, and said, for quotas and for a site with slurmdbd."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from slurm_tpu.core.site import OPTIONAL_PLUGINS
from slurm_tpu.render.files import render
from slurm_tpu.render.notes import changes_for_the_site, shortcomings
from slurm_tpu.slurm.conf import read_site_with_files
from tests.support.configs import config_with

A, B, VERSION = "europe-west4-a", "us-east1-d", (24, 11)
GRANT = {"generation": "v6e", "zones": [A, B], "chips": 16}
DAY = {"partition": {"MaxTime": "1-0"}}
SLURMDBD = "AccountingStorageType=accounting_storage/slurmdbd\n"


@pytest.fixture
def site(tmp_path):
    def site(conf="", plugins=OPTIONAL_PLUGINS):
        (tmp_path / "slurm.conf").write_text(conf)
        return replace(read_site_with_files(tmp_path / "slurm.conf"), plugins=frozenset(plugins))

    return site


def config(small=None, large=None, quotas=None):
    pools = {
        "small": {"accelerator": "v6e-4", "zones": [A], **DAY, **(small or {})},
        "large": {"accelerator": "v6e-8", "zones": [A, B], **DAY, **(large or {})},
    }
    return config_with(pools=pools, quotas={"grant": GRANT} if quotas is None else quotas)


def rendered(site, name="slurm-tpu.conf", **changes):
    return render(config(**changes), site, VERSION, Path("/opt/bin"))[name]


def warnings(site, **changes):
    return "\n".join(map(str, shortcomings(config(**changes), site, VERSION)))


def test_without_quotas_and_slurmdbd_nothing_of_either_is_rendered(site):
    files = render(config({"price_per_chip_hour": 1}, quotas={}), site(), VERSION, Path("/opt/bin"))
    text = "".join(files.values()).lower()
    assert [it for it in ("license", "quota", "prioritytier", "billing", "storagetres") if it in text] == []


def test_a_license_has_the_chips_of_all_the_zones_and_the_sites_values_are_kept(site):
    theirs = site("Licenses=matlab:2,slurm-tpu-stale:4\nSchedulerParameters=defer")
    include = rendered(theirs)
    assert "\nLicenses=matlab:2,slurm-tpu-grant:32\n" in include
    assert "\nSchedulerParameters=defer,bf_licenses\n" in include
    assert include.count(" PriorityTier=0") == 2
    assert any("the site's licenses too" in it for it in changes_for_the_site(config(), theirs, VERSION))
    assert warnings(theirs) == ""


def test_the_wait_for_switches_and_bf_licenses_share_one_line(site):
    include = rendered(site(), large={"accelerator": "v6e-16", "slices": 2, "slices_per_job": 2})
    assert "\nSchedulerParameters=max_switch_wait=31536000,bf_licenses\n" in include


def test_a_pool_whose_zones_have_different_quotas_takes_neither_license(site):
    quotas = {"west": GRANT | {"zones": [A]}, "east": GRANT | {"zones": [B]}}
    assert "\nLicenses=slurm-tpu-west:16\n" in rendered(site(), quotas=quotas)
    assert '["large"] = {},' in rendered(site(), "job_submit.lua", quotas=quotas)
    assert "no one quota covers all the zones of large" in warnings(site(), quotas=quotas)


def test_another_pools_static_slices_leave_less_room_for_a_job(site):
    lua = rendered(site(), "job_submit.lua", small={"slices": 3, "static_slices": 3})
    assert f'chips = 4, limit = "quota grant allows 16 in {A}, of which static slices hold 12"' in lua
    assert f'chips = 16, limit = "quota grant allows 16 in {B}"' in lua


def test_without_lua_there_is_no_license_and_plan_says_what_is_lost(site):
    with_quotas, without = rendered(site(plugins=())), rendered(site(plugins=()), quotas={})
    timeout = re.compile(r"ResumeTimeout=\d+")
    assert timeout.sub("", with_quotas) == timeout.sub("", without)
    assert "ResumeTimeout=65533" in with_quotas and "ResumeTimeout=65533" not in without
    assert "first come first served" in warnings(site(plugins=()))


@pytest.mark.parametrize(
    ("conf", "partition", "expected"),
    [
        ("", {}, "jobs in small need no time limit"),
        ("", {"MaxTime": "INFINITE"}, "jobs in small need no time limit"),
        ("", {"MaxTime": "2-0"}, "add bf_window=2880"),
        ("", {"MaxTime": "24:00:01"}, "add bf_window=1441"),
        ("", {"MaxTime": "31-00:00:00"}, "30 days or less"),
        ("", {"DefaultTime": "90:30"}, ""),
        ("PartitionName=DEFAULT MaxTime=60", {}, ""),
        ("SchedulerParameters=bf_window=2880", {"MaxTime": "48:00:00"}, ""),
        ("SchedulerType=sched/builtin", {}, "set SchedulerType=sched/backfill"),
        ("PartitionName=cpu", {"MaxTime": "60", "PriorityTier": "1"}, "jobs in cpu may wait for backfill"),
        ("PartitionName=cpu PriorityTier=0", {"MaxTime": "60"}, "a PriorityTier above 0"),
        ("PartitionName=cpu", {"MaxTime": "60"}, ""),
    ],
)
def test_plan_warns_where_a_large_job_could_starve_or_the_sites_jobs_wait(site, conf, partition, expected):
    said = warnings(site(conf), small={"partition": partition})
    assert expected in said if expected else not said


def test_jobs_of_one_size_need_no_time_limit(site):
    assert warnings(site(), large={"accelerator": "v6e-4", "partition": {}}) == ""


def test_with_slurmdbd_chips_are_tracked_and_only_a_priced_pool_gets_a_weight(site):
    include = rendered(site(f"{SLURMDBD}AccountingStorageTRES=gres/gpu"), small={"price_per_chip_hour": 1.15})
    assert "\nAccountingStorageTRES=gres/gpu,gres/tpu,gres/tpu:v6e\n" in include
    assert include.count("TRESBillingWeights") == include.count(" TRESBillingWeights=GRES/tpu=115 ") == 1


def test_a_weight_that_the_admin_gave_to_chips_is_kept(site):
    priced, own = {"price_per_chip_hour": 1}, {"partition": {"tresbillingweights": "GRES/tpu=7"}}
    assert "GRES/tpu=100" not in rendered(site(SLURMDBD), small=priced | own)
    by_default = site(f"{SLURMDBD}PartitionName=DEFAULT TRESBillingWeights=CPU=1,GRES/tpu=7")
    assert "TRESBillingWeights" not in rendered(by_default, small=priced)
