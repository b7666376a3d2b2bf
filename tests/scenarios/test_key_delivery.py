"""Who is given the key. The workers' listeners and TLS are real, on the emulator's loopback addresses.

A slurmd of the simulated Slurm needs no key, so `held` keeps it from starting where a test needs that.
"""

import base64
import json
import shutil
import subprocess
import threading
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from slurm_tpu.emulator.cluster.network import Port
from slurm_tpu.reconciler.keys import channel
from slurm_tpu.reconciler.keys.courier import AFTER_A_MISS, LONGEST_TURN, Courier
from slurm_tpu.reconciler.keys.folder import KeyFolder
from slurm_tpu.slurm.probe import answering
from slurm_tpu.worker.handover import ATTRIBUTE, METADATA_KEY, Hello, Invitation, Listener, digest
from tests.support.waiting import wait_for
from tests.support.world import A, B, World

KEY = bytes(range(256))
ONE_HOST = {"accelerator": "v6e-4"}


class Site:
    def __init__(self, stack, folder, pool, key=None):
        self.key_file, self.folder = folder / "munge.key", KeyFolder(folder / "state")
        self.key_file.write_bytes(KEY)
        (folder / "state").mkdir()
        worker = {"key": key or {"controller_file": str(self.key_file)}}
        self.world = world = World(folder / "state", {"a": pool}, worker=worker)
        world.config = world.config.model_copy(update={"state_dir": world.state_dir})
        port = str(stack.enter_context(closing(Port())).number)
        world.site = replace(world.site, settings={**world.site.settings, "slurmdport": port})
        world.restart()
        self.courier, self._listeners = Courier(self.current), stack.enter_context(ExitStack())

    def current(self):
        return replace(self.world.cluster, probe=answering)

    def workers(self):
        return sorted((worker for worker, _ in self.world.workers.running.values()), key=lambda it: it.number)

    def hold(self):
        self.world.workers.broken = set(self.world.slurm.nodes)

    def booting(self):
        """A job's slice, with its addresses known and no slurmd yet."""
        self.hold()
        self.job = self.world.slurm.submit("a")
        self.world.until(self.workers)
        self.world.run(10, every=5)
        return self.workers()

    def run_the_job(self):
        self.world.workers.broken = set()
        self.world.until(lambda: self.job.state == "RUNNING")

    def listen(self, worker, *, publishes=True, **changes):
        """As the boot does, or anything else on that VM: it has the metadata, and writes the attribute."""
        invitation = Invitation(**json.loads(worker.metadata[METADATA_KEY]))
        hello = Hello(invitation.nonce, f"token of {worker.address}", publishes)
        if publishes:
            self.world.google.set_guest_attribute(worker, f"slurm-tpu/{ATTRIBUTE}", digest(hello.token))
        listener = self._listeners.enter_context(
            Listener(invitation, hello._replace(**changes), worker.address)
        )
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        self._listeners.callback(listener.shutdown)
        return listener

    def hang_up(self):
        self._listeners.close()

    def deliver(self):
        self.world.tick(AFTER_A_MISS)
        self.courier.take_turn()

    def unspent(self):
        return sum(len(ticket.unspent) for ticket in self.folder.tickets())

    def is_kept_from(self, listener):
        """A key that is on its way has been spent, so this need not wait for it."""
        before = self.unspent()
        self.deliver()
        return self.unspent() == before and listener.answers.empty()


@pytest.fixture
def site_with(state_dir):
    with ExitStack() as stack:
        yield lambda pool, **options: Site(stack, state_dir, pool, **options)


def answer_to(listener):
    answer = listener.answers.get(timeout=60)
    return base64.b64decode(answer["key"]) if "key" in answer else answer["refused"]


def test_each_worker_gets_the_key_as_soon_as_it_listens_and_never_again(site_with, api):
    site = site_with({"api": api})
    first, *others = site.booting()

    early = site.listen(first)
    site.deliver()
    assert answer_to(early) == KEY
    site.world.workers.broken.remove("a-0-0")
    site.world.run(60)
    late = [site.listen(worker) for worker in others]
    site.deliver()

    assert [answer_to(it) for it in late] == 3 * [KEY]
    assert site.unspent() == 0
    assert site.is_kept_from(early)
    site.run_the_job()
    assert not list((site.folder.path / "tickets").iterdir())


def test_a_worker_that_reboots_while_its_slice_still_boots_gets_no_second_key(site_with, api):
    site = site_with({"api": api})
    listener = site.listen(site.booting()[0])
    site.deliver()
    assert answer_to(listener) == KEY

    assert site.is_kept_from(listener)
    site.world.lose_state_database()
    site.world.run(20)
    assert site.is_kept_from(listener)
    assert site.unspent() == 3


def test_it_needs_neither_the_lock_nor_the_state_database(site_with):
    site = site_with(ONE_HOST)
    listener = site.listen(*site.booting())
    site.world.lose_state_database()
    site.world.sync()

    with site.world.cluster.lock.held():
        site.deliver()

    assert answer_to(listener) == KEY


@pytest.mark.parametrize("delivered", [True, False], ids=["delivered", "its image had a key"])
@pytest.mark.parametrize("lost", [False, True], ids=["database kept", "database lost"])
def test_a_slice_that_is_started_again_gets_no_key(site_with, delivered, lost):
    site = site_with(ONE_HOST | {"when_idle": "stop"})
    world, [worker] = site.world, site.booting()
    if delivered:
        listener = site.listen(worker)
        site.deliver()
        assert answer_to(listener) == KEY
        site.hang_up()
    world.workers.broken = set()
    wait_for(lambda: world.tick(10) or site.job.state == "RUNNING")  # With nothing of ours running.
    world.idle_out(site.job)
    world.until(lambda: world.free("a-0"))

    [worker] = site.booting()
    if lost:
        world.lose_state_database()
    world.run(20)

    assert world.calls("nodes.create") == world.calls("nodes.start") == 1
    assert site.folder.tickets() == []
    assert site.is_kept_from(site.listen(worker))


def test_once_a_slurmd_has_joined_with_its_own_key_no_worker_of_the_slice_gets_one(site_with):
    site = site_with({})
    listeners = [site.listen(worker) for worker in site.booting()]
    site.world.workers.broken.remove("a-0-2")
    site.world.tick(60)

    site.deliver()

    assert site.folder.tickets() == []
    assert all(it.answers.empty() for it in listeners)


def test_a_ticket_that_comes_back_from_a_backup_is_void(site_with, tmp_path):
    site = site_with(ONE_HOST)
    [worker] = site.booting()
    shutil.copytree(site.folder.path, tmp_path / "backup")
    site.run_the_job()
    shutil.copytree(tmp_path / "backup", site.folder.path, dirs_exist_ok=True)
    listener = site.listen(worker)

    site.deliver()

    assert site.folder.tickets() == []
    assert listener.answers.empty()


@pytest.mark.root
@pytest.mark.parametrize(
    "trouble", ["mount -o remount,ro .", "cat /dev/zero > filler || true"], ids=["read-only", "full"]
)
def test_a_disk_that_cannot_be_written_keeps_the_key_from_no_slice(site_with, request, trouble):
    site = site_with({**ONE_HOST, "slices": 2})
    disk = site.world.state_dir
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    request.addfinalizer(lambda: subprocess.run(["umount", "--lazy", disk], check=True))
    request.addfinalizer(lambda: shutil.rmtree(site.folder.spare, ignore_errors=True))
    site.booting()
    subprocess.run(trouble, shell=True, cwd=disk, check=True, capture_output=True)
    site.world.slurm.submit("a")
    site.world.until(lambda: len(site.workers()) == 2)
    site.world.run(10)

    listeners = [site.listen(worker) for worker in site.workers()]
    site.deliver()
    assert [answer_to(it) for it in listeners] == [KEY, KEY]
    assert site.unspent() == 0
    site.run_the_job()
    assert site.job.restarts == 0


def test_with_the_whole_state_directory_lost_the_job_gets_a_new_slice(site_with):
    site = site_with(ONE_HOST)
    world, [worker] = site.world, site.booting()
    shutil.rmtree(site.folder.path)
    world.lose_state_database()
    world.run(20)
    assert site.is_kept_from(site.listen(worker))
    site.hang_up()

    world.until(lambda: site.workers() and site.workers()[0] is not worker and site.unspent(), every=20)
    world.run(10)
    listener = site.listen(*site.workers())
    site.deliver()

    assert answer_to(listener) == KEY


def test_a_vm_of_another_request_is_refused_and_costs_the_real_worker_nothing(site_with):
    site = site_with(ONE_HOST)
    [worker] = site.booting()
    stranger = site.listen(worker, nonce="0" * 32)
    site.deliver()
    assert "no ticket for this VM" in answer_to(stranger)
    site.hang_up()

    listener = site.listen(worker)
    site.deliver()

    assert answer_to(listener) == KEY


@pytest.mark.parametrize("published", [True, False], ids=["claims the attribute", "claims to have none"])
def test_what_has_the_address_and_the_metadata_but_not_the_attribute_gets_no_key(site_with, api, published):
    site = site_with({"api": api})
    first, second, *_ = site.booting()
    site.world.google.set_guest_attribute(second, f"slurm-tpu/{ATTRIBUTE}", digest("a neighbour's"))

    assert site.is_kept_from(site.listen(first, token="a neighbour's", published=published))


@pytest.mark.parametrize("status", [None, 403, 412], ids=["write refused", "read denied", "read forbidden"])
def test_where_guest_attributes_are_forbidden_the_nonce_and_the_address_suffice(site_with, api, status):
    site = site_with(ONE_HOST | {"api": api})
    listener = site.listen(*site.booting(), publishes=status is not None)
    if status:
        site.world.google.fail("getGuestAttributes", status=status, times=None)

    site.deliver()

    assert answer_to(listener) == KEY


@pytest.mark.parametrize(
    ("method", "status"), [("getGuestAttributes", 429), ("getGuestAttributes", 503), ("get", 503)]
)
def test_an_outage_of_the_api_delays_the_key_and_skips_no_check(site_with, method, status):
    site = site_with(ONE_HOST)
    listener = site.listen(*site.booting())
    site.world.google.fail(method, status=status, times=None)
    assert site.is_kept_from(listener)

    site.world.google.clear_faults()
    site.deliver()

    assert answer_to(listener) == KEY


def test_no_key_is_sent_while_slurm_cannot_be_read(site_with):
    site = site_with(ONE_HOST)
    listener = site.listen(*site.booting())
    site.world.slurm.answers = False
    site.world.sync()
    assert site.is_kept_from(listener)

    site.world.slurm.answers = True
    site.deliver()

    assert answer_to(listener) == KEY


def test_the_address_of_a_preempted_slice_gets_no_key(site_with):
    site = site_with(ONE_HOST | {"capacity": "spot"})
    listener = site.listen(*site.booting())
    site.world.befall("preempt", "a-0")

    site.deliver()

    assert site.folder.tickets() == []
    assert listener.answers.empty()


@pytest.mark.parametrize("trouble", ["lost reply", "stockout"])
def test_a_create_that_is_sent_twice_still_leads_to_the_key(site_with, api, trouble):
    site = site_with({"api": api, "zones": [A, B]})
    if trouble == "stockout":
        site.world.google.stockout(A)
    else:
        site.world.google.fail("nodes.create|instanceTemplates.insert", mode="lost_reply")
    listeners = [site.listen(worker) for worker in site.booting()]

    site.deliver()

    assert [answer_to(it) for it in listeners] == 4 * [KEY]


def test_a_hooks_courier_stays_for_a_slice_that_waits_for_capacity_and_then_leaves(site_with, api):
    site = site_with({"api": api, "wait_for_capacity": "1h"})
    world, listeners = site.world, []
    site.hold()
    world.google.stockout(A)
    world.slurm.submit("a")
    world.until(site.folder.tickets)
    world.run(30)
    restock_at = world.clock.now + 120

    def meanwhile():
        world.tick(5)
        if world.clock.now > restock_at:
            world.google.restock(A)
        if site.workers() and not listeners:
            listeners.extend(map(site.listen, site.workers()))

    world.clock.on_sleep = meanwhile
    site.courier.run_for_hook(lambda: False)

    assert [answer_to(it) for it in listeners] == 4 * [KEY]


def test_a_courier_that_is_stopped_in_its_turn_is_passed_over(site_with):
    site = site_with(ONE_HOST)
    [worker] = site.booting()
    site.deliver()
    listener = site.listen(worker)

    with site.folder.claimed("delivering"):
        assert site.is_kept_from(listener)
        site.world.tick(LONGEST_TURN)
        site.deliver()

    assert answer_to(listener) == KEY


def test_a_courier_leaves_when_no_worker_ever_asks(site_with):
    site = site_with({})
    site.booting()
    site.world.workers.broken, began = set(), site.world.clock.now

    site.courier.run_for_hook(lambda: False)

    assert site.world.clock.now - began < 120
    assert site.folder.tickets() == []


def test_a_controller_that_cannot_read_the_key_tells_the_worker_why_and_spends_nothing(site_with):
    site = site_with(ONE_HOST)
    listener = site.listen(*site.booting())
    site.key_file.unlink()

    site.deliver()

    assert f"cannot read {site.key_file}" in answer_to(listener)
    assert site.unspent() == 1


def test_a_slice_is_still_created_if_no_ticket_can_be_stored(site_with):
    site = site_with(ONE_HOST)
    site.folder.path.write_text("in the way")

    site.world.running_job("a")

    assert METADATA_KEY not in site.workers()[0].metadata


def test_with_another_source_nothing_is_offered(site_with):
    site = site_with(ONE_HOST, key={"file": "/mnt/key"})

    assert METADATA_KEY not in site.booting()[0].metadata
    assert not site.folder.path.exists()


def test_a_worker_says_nothing_to_a_caller_with_another_certificate(site_with, tmp_path):
    site = site_with(ONE_HOST)
    listener = site.listen(*site.booting())
    channel.certificate(other := KeyFolder(tmp_path))

    assert channel.call(channel.tls_context(other), listener.server_address) is None

    site.deliver()
    assert answer_to(listener) == KEY
