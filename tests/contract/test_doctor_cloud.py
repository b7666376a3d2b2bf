"""What `doctor` says of the right to act as the workers' account, and of a zone that is closed."""

from types import SimpleNamespace

import pytest

from slurm_tpu.admin.doctor.cloud import check_cloud
from tests.support.configs import config_with
from tests.support.create_requests import ZONE, Bench

DEFAULT = "123456789012-compute@developer.gserviceaccount.com"
NAMED = "workers@other-project.iam.gserviceaccount.com"
POOL = {"accelerator": "v6e-16", "zones": [ZONE]}


def checks(name, bench):
    config = config_with(pools={"a": POOL, "b": POOL | {"service_account": {"email": NAMED}}, "c": POOL})
    cluster = SimpleNamespace(config=config, fleet=config.fleet(), cloud=bench.cloud)
    return [check for check in check_cloud(cluster) if check.name == name]


def test_each_account_that_workers_use_is_checked_once():
    found = [(check.status, check.detail.split()[-1]) for check in checks("account", Bench())]
    assert found == [("ok", DEFAULT), ("ok", NAMED)]


@pytest.mark.parametrize("account", [DEFAULT, NAMED])
def test_an_account_that_the_controller_may_not_act_as_fails_with_the_role_to_grant(account):
    (failed,) = [it for it in checks("account", Bench(forbidden_accounts=(account,))) if it.status == "fail"]
    assert failed.fix.endswith(f"roles/iam.serviceAccountUser on {account}")


def test_an_account_that_does_not_exist_fails():
    bench = Bench()
    bench.google.fail("serviceAccounts.testIamPermissions", NAMED, status=404)
    assert checks("account", bench)[1].detail == f"the workers' account {NAMED} does not exist"


@pytest.mark.parametrize("api", ["iam", "cloudresourcemanager"])
def test_a_check_that_needs_a_disabled_api_only_warns(api):
    check = checks("account", Bench(disabled_apis=(api,)))[0]
    assert (check.status, f"enable {api}.googleapis.com" in check.fix) == ("warn", True)


def test_a_zone_without_an_entitlement_is_not_blamed_on_a_role():
    (closed,) = checks("api", Bench(forbidden_zones=(ZONE,)))
    (denied,) = checks("api", Bench(denied_permissions=("tpu.nodes.list",)))
    assert ("ask Google" in closed.detail, "roles/" in closed.fix) == (True, False)
    assert ("ask Google" in denied.detail, "roles/tpu.admin" in denied.fix) == (False, True)
