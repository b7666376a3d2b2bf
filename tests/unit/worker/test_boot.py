import socket

import pytest

from slurm_tpu.worker import services
from slurm_tpu.worker.boot import Stages, boot
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.settings import METADATA_KEY


class Clock:
    def __init__(self):
        self.time, self.on_sleep = 0, lambda: None

    def sleep(self, seconds):
        self.time += seconds
        self.on_sleep()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def run_boot(machine, server, metadata, settings, clock):
    machine.slurm("24.11.5")
    machine.write("/etc/passwd", "root:x:0:0:")
    machine.write("/key", 32 * "k", 0o600)
    machine.write("/shared/slurm.conf", "")
    machine.write("/usr/lib/libnss_slurm.so.2", "")
    machine.program(
        "systemctl", 'case "$*" in "start slurmd"*) cat run/slurm-tpu/first-start >>flags; esac; :'
    )
    machine.program("mount")
    machine.path("/tmp").mkdir()
    for chip in range(4):
        machine.write(f"/dev/accel{chip}", "")

    def run(**changes):
        given = {"auth": "slurm", "key_file": "/key", "slurm_uid": 0, "slurm_conf": "/shared/slurm.conf"}
        server.values[f"attributes/{METADATA_KEY}"] = settings._replace(**given | changes).to_json()
        boot(machine, metadata, Stages(now=lambda: clock.time, sleep=clock.sleep))

    return run


def test_on_a_host_that_booted_after_the_order_slurmd_tells_its_true_uptime(machine, run_boot):
    run_boot(ordered_at=1)
    assert machine.read("/flags") == "FIRST_START=\n"


def test_on_an_older_host_slurmd_reports_a_reboot_on_its_first_start_only(machine, server, run_boot):
    run_boot(ordered_at=2**32)
    unit = machine.read("/etc/systemd/system/slurmd.service")
    assert "-N pod-3-2" in unit
    assert "LimitMEMLOCK=infinity" in unit
    assert "SLURM_CONF=/shared/slurm.conf" in unit
    assert "--conf-server" not in unit
    assert machine.read("/flags") == "FIRST_START=-b\n"
    assert not machine.path("/run/slurm-tpu/first-start").exists()
    assert server.guest_attributes == {}


def test_a_number_that_comes_late_is_waited_for(machine, server, clock, run_boot):
    late = {key: server.values.pop(key) for key in ("attributes/tpu-env", "attributes/agent-worker-number")}
    clock.on_sleep = lambda: clock.time > 30 and server.values.update(late)
    run_boot()
    assert "NodeName=pod-3-2" in machine.read("/etc/nss_slurm.conf")


def test_a_stage_gives_up_in_time_and_no_slurmd_starts(machine, server, clock, run_boot):
    with pytest.raises(Failure):
        run_boot(script="echo no licence\nfalse\necho not reached", timeout=100)
    assert 80 < clock.time <= 100
    assert server.guest_attributes["slurm-tpu/failed"].startswith("script: ")
    assert server.guest_attributes["slurm-tpu/failed"].endswith("exited with 1: no licence")
    assert not machine.calls("systemctl")


def test_a_slow_stage_is_named_for_as_long_as_it_runs(machine, server, monkeypatch, run_boot):
    def release(key, value):
        if (key, value) == ("slurm-tpu/slow", "script"):
            machine.write("/released", "")

    server.on_guest_attribute = release
    monkeypatch.setattr("slurm_tpu.worker.boot._SLOW", 0)
    run_boot(
        script=f"timeout 60 sh -c 'until [ -e {machine.root}/released ]; do sleep 0.05; done'", timeout=0
    )
    assert server.guest_attributes == {}


def test_a_wrong_version_is_reported_at_once(server, clock, run_boot):
    with pytest.raises(Failure):
        run_boot(slurm_version="22.05.8")
    assert clock.time == 0
    assert server.guest_attributes["slurm-tpu/failed"].startswith(
        "slurm: the worker's Slurm 24.11.5 is newer"
    )


def test_the_script_can_install_what_the_slurm_on_a_mount_needs(machine, run_boot):
    machine.slurm("24.11.5", "/apps")
    machine.program("/apps/sbin/slurmd", "test -e libhwloc.so && echo slurm 24.11.5")
    with pytest.raises(Failure, match=r"^slurm: /apps/sbin/slurmd exited"):
        run_boot(slurm_prefix="/apps", timeout=1)
    assert not machine.calls("systemctl")
    run_boot(slurm_prefix="/apps", script=f"touch {machine.root}/libhwloc.so")
    assert "ExecStart=/apps/sbin/slurmd" in machine.read("/etc/systemd/system/slurmd.service")


def test_the_script_has_a_home_though_systemd_gives_none(machine, monkeypatch, run_boot):
    monkeypatch.delenv("HOME", raising=False)
    run_boot(script=f'echo "$HOME $SLURM_TPU_NODE" >{machine.root}/seen')
    assert machine.read("/seen") == "/root pod-3-2\n"


def test_an_unforeseen_error_is_reported_too(machine, server, metadata, clock):
    server.values[f"attributes/{METADATA_KEY}"] = "{"
    with pytest.raises(Failure):
        boot(machine, metadata, Stages(now=lambda: clock.time, sleep=clock.sleep))
    assert server.guest_attributes["slurm-tpu/failed"].startswith("settings: JSONDecodeError")


def test_a_failure_is_reported_though_the_metadata_server_is_busy_at_first(server, clock, run_boot):
    class Busy(server.RequestHandlerClass):
        def do_PUT(self):
            return self.send_error(503) if clock.time < 60 else super().do_PUT()

    server.RequestHandlerClass = Busy
    with pytest.raises(Failure):
        run_boot(slurm_version="22.05.8")
    assert server.guest_attributes["slurm-tpu/failed"].startswith("slurm: ")


def test_a_boot_succeeds_where_guest_attributes_are_forbidden(machine, server, clock, run_boot):
    del server.values["attributes/enable-guest-attributes"]
    run_boot()
    assert machine.calls("systemctl start slurmd")
    assert clock.time == 0


@pytest.mark.parametrize(
    ("listens", "message"), [(False, "check the firewall"), (True, "Invalid credential")]
)
def test_a_slurmd_that_does_not_register_is_explained(machine, monkeypatch, run_boot, listens, message):
    monkeypatch.setattr(services, "_REGISTRATION_TIME", 0)
    machine.program("journalctl", "echo Invalid credential")
    with socket.socket() as controller:
        controller.bind(("127.0.0.1", 0))
        if listens:
            controller.listen()
        with pytest.raises(Failure, match=f"^slurmd: .*{message}"):
            run_boot(controller_port=controller.getsockname()[1], timeout=5)
    assert machine.calls("systemctl stop") == ["systemctl stop slurmd.service"]


def test_the_backup_controller_serves_the_config_when_the_primary_is_down(settings):
    with socket.socket() as primary, socket.create_server(("127.0.0.3", 0)) as backup:
        port = backup.getsockname()[1]
        primary.bind(("127.0.0.2", port))
        settings = settings._replace(controllers=("127.0.0.2", "127.0.0.3"), controller_port=port)
        assert services.choose_controller(settings) == "127.0.0.3"
