"""The controller delivers the key to emulated hosts that boot for real. Only the hooks run: no `sync`."""

import base64
import json
import re
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from slurm_tpu.slurm.version import installed_version
from tests.support.failure_logs import logs_on_failure
from tests.support.key_delivery import (
    ON_A_WORKER,
    ask_again,
    deliveries,
    log_of,
    lose_state_database,
    wait_for_the_hooks,
)
from tests.support.racked import RackedSite
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.root, pytest.mark.xdist_group("key-delivery")]

POOLS = {
    "pod": {"accelerator": "v6e-16", "api": "tpu"},
    "gce": {"accelerator": "v6e-16", "api": "compute"},
    "one": {"accelerator": "v6e-4", "api": "tpu", "when_idle": "stop"},
    "late": {"accelerator": "v6e-4", "api": "tpu", "zones": ["us-east5-b"], "wait_for_capacity": "1h"},
}
SITES_KEY, COPY = "/etc/munge/munge.key", "/var/lib/slurm-tpu/key/cluster.key"


@contextmanager
def started(disks, pools, *, key, munge=True):
    with ExitStack() as stack:
        worker = {"key": key, "mounts": [{"source": "ctl:/home", "target": "/home"}]}
        site = RackedSite(stack, disks, pools, worker, munge=munge)
        stack.enter_context(logs_on_failure(site.logs))
        yield site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with started(tmp_path_factory.mktemp("disks"), POOLS, key={"controller_file": SITES_KEY}) as site:
        site.run("install", "-o", "munge", "-m", "400", site.cluster.dir / "munge.key", SITES_KEY)
        site.start_slurmctld(site.controller)
        site.first_plan = site.tpu("plan")
        site.tpu("apply")
        yield site


def test_plan_announces_the_delivery_and_apply_gives_slurm_user_a_private_copy(site):
    assert f"the controller will deliver the cluster's key, {SITES_KEY}, to each" in site.first_plan
    assert f"create {COPY}" in site.first_plan
    assert site.run("stat", "-c", "%U %a", COPY, "/var/lib/slurm-tpu/key") == "slurm 600\nslurm 700\n"
    assert "denied" in site.controller.run("cat", SITES_KEY, user="slurm", check=False)
    assert site.tpu("plan") == "nothing to change\n"


@pytest.mark.long
def test_doctor_notices_a_rotated_key_and_apply_copies_it(site):
    def verdicts():
        checks = json.loads(site.tpu("doctor", "--json", check=False))["checks"]
        return [it["status"] for it in checks if it["name"] == "key"]

    site.run("sh", "-c", f"echo older >>{COPY}")
    assert verdicts() == ["fail"]

    assert json.loads(site.tpu("apply", "--json"))["changed"]

    site.run("cmp", COPY, SITES_KEY)
    assert verdicts() == ["ok"]


@pytest.mark.parametrize("pool", ["pod", pytest.param("gce", marks=pytest.mark.long)])
def test_each_new_worker_gets_the_key_once_and_it_is_left_nowhere_else(site, pool):
    seen = site.srun(pool, f"cat {ON_A_WORKER} 2>&- | wc -c")

    vms = site.vms.of(f"lab-{pool}-0")
    assert seen == 4 * ["0"]
    assert sorted(deliveries(site, f"{pool}-0")) == sorted(vm.worker.address for vm in vms)
    assert "(confirmed by guest attribute)" in log_of(site)
    key = (site.cluster.dir / "munge.key").read_bytes()
    texts = [log_of(site), site.tpu("describe", f"{pool}-0", "--json")]
    texts.append(site.run("sh", "-c", "cat /var/lib/slurm-tpu/ledger.db* | od -An -v -tx1 | tr -d ' \n'"))
    for vm in vms:
        assert vm.boot_status() == 0
        assert "slurm-tpu/key-token" not in vm.metadata.guest_attributes
        texts += [repr(vm.metadata.values), vm.host.run("cat", "/var/log/startup-script.log")]
    encoded = base64.b64encode(key)[:40]
    for form in (key.hex()[:40], encoded.decode(), encoded.hex(), repr(key)[2:40]):
        assert not any(form in text for text in texts)
    wait_for_the_hooks(site)


def assert_that_it_gets_nothing(site, vm, asking):
    """Whatever could deliver the key has its turn: a resume hook with its child, and `sync`."""
    site.tpu("sync")
    site.run(Path(sys.executable).with_name("slurm-tpu-resume"), "one-0")
    wait_for_the_hooks(site)
    assert asking.poll() is None
    assert vm.host.run("cat", "/tmp/read") == ""
    assert deliveries(site, "one-0") == [vm.worker.address]


def test_after_a_stop_and_start_or_a_lost_database_a_jobs_user_gets_no_key(site, monkeypatch):
    site.srun("one", "true")
    [vm] = site.vms.of("lab-one-0")
    assert vm.boot_status() == 0
    started_again = []
    # The VM keeps its disk, and the test starts it.
    monkeypatch.setattr(site.vms, "halt", lambda workers: None)
    monkeypatch.setattr(site.vms, "boot", started_again.extend)
    site.run("scontrol", "update", "nodename=one-0", "state=power_down")
    wait_for(lambda: site.show("node", "one-0", "State") == "IDLE+CLOUD+POWERED_DOWN")
    vm.host.power_off()
    job = site.sbatch("one", "echo ran")
    wait_for(lambda: started_again)
    vm.host.power_on()
    asking = ask_again(vm)

    assert "POWERING_UP" in site.show("node", "one-0", "State")
    assert_that_it_gets_nothing(site, vm, asking)
    lose_state_database(site)
    assert_that_it_gets_nothing(site, vm, asking)

    vm.reboot()
    wait_for(lambda: site.output(job) == "ran\n")
    assert deliveries(site, "one-0") == [vm.worker.address]


@pytest.mark.long
def test_after_a_reboot_a_jobs_user_gets_no_key_and_the_worker_needs_none(site):
    site.srun("one", "true")
    [vm] = site.vms.of("lab-one-0")
    vm.host.power_off()
    vm.host.power_on()
    asking = ask_again(vm)

    assert_that_it_gets_nothing(site, vm, asking)
    lose_state_database(site)
    assert_that_it_gets_nothing(site, vm, asking)

    vm.reboot()
    assert vm.boot_status() == 0


@pytest.mark.long
def test_a_slice_that_gets_capacity_after_its_hook_has_ended_gets_the_key(site):
    site.cloud.stockout("us-east5-b")
    job = site.sbatch("late", "echo ran")
    wait_for(lambda: "done after" in log_of(site).partition("called for late-0")[2])

    site.cloud.restock("us-east5-b")

    wait_for(lambda: site.output(job) == "ran\n", timeout=120)


@pytest.mark.long
@pytest.mark.skipif((installed_version(None) or (99,)) < (24, 5), reason="slurm.jwks came with 24.05")
@pytest.mark.parametrize("key_set", [False, True], ids=["slurm.key", "slurm.jwks"])
def test_the_key_of_auth_slurm_is_found_and_delivered_by_sync_and_outlasts_a_reboot(tmp_path, key_set):
    with started(tmp_path, {"one": POOLS["one"]}, key={}, munge=False) as site:
        if key_set:
            secret = base64.urlsafe_b64encode(bytes(range(48))).decode()
            keys = {"keys": [{"alg": "HS256", "kty": "oct", "kid": "first", "k": secret}]}
            site.controller.append(site.cluster.dir / "slurm.jwks", json.dumps(keys), "600")
            site.run("chown", "slurm:", site.cluster.dir / "slurm.jwks")
        site.start_slurmctld(site.controller)
        site.cloud.configure(create_seconds=5)
        job = site.sbatch("one", f"cat {ON_A_WORKER} 2>&- | wc -c; pgrep -c munged; true")
        wait_for(site.cloud.slices)
        # As a restart of slurmctld under systemd would. The controller has a PID namespace of its own.
        site.run("kill", "-KILL", *site.run("pgrep", "-f", "slurm-tpu-resume").split(), check=False)
        site.controller.spawn(*SLURM_TPU, "sync", "--watch", env={"SLURM_CONF": str(site.cluster.slurm_conf)})

        wait_for(lambda: site.output(job) == "0\n0\n", timeout=120)
        assert re.search(r"sync\[\d+\] INFO one-0: delivered the key", log_of(site))
        [vm] = site.vms.of("lab-one-0")
        vm.reboot()
        assert vm.boot_status() == 0
