"""An admin's commands as processes, against the emulator, on a host without Slurm."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from slurm_tpu.emulator.cluster.processes import SLURM_TPU
from tests.support.configs import POOL, config_text

SCRIPTS = Path(__file__).parents[2] / "scripts"
(ZONE,) = POOL["zones"]


class Host:
    def __init__(self, directory, google, endpoint):
        self.dir, self.google, self.endpoint = directory, google, endpoint
        self.environ = os.environ | {"SLURM_CONF": str(directory / "slurm.conf")}
        self.write("slurm-tpu.yaml")

    def write(self, name, **top):
        """With the default credentials, which are never looked for on behalf of a plain endpoint."""
        paths = {key: str(self.dir / key) for key in ("state_dir", "log_dir")}
        (self.dir / name).write_text(config_text(cloud={"endpoint": self.endpoint}, **paths, **top))

    def plant(self, number, *, cluster="lab", name=None):
        labels = {"slurm-tpu-cluster": cluster, "slurm-tpu-pool": "big", "slurm-tpu-slice": str(number)}
        self.google.plant(ZONE, name or f"{cluster}-big-{number}", labels)

    def names(self):
        return {it.name for it in self.google.slices()}

    def run(self, *args, answer="", script=None, **options):
        return subprocess.run(
            [*((sys.executable, SCRIPTS / script) if script else SLURM_TPU), *args],
            env=self.environ,
            cwd=self.dir,
            input=answer,
            capture_output=True,
            text=True,
            **options,
        )

    def interrupted(self, *args, after):
        """The exit status and the error output, with a Ctrl-C once that has `after` in it."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([*SLURM_TPU, *args], env=self.environ, text=True, **pipes) as process:
            said = ""
            while after not in said and (more := process.stderr.read(1)):
                said += more
            process.send_signal(signal.SIGINT)
            return process.wait(60), said + process.stderr.read()


@pytest.fixture
def host(tmp_path):
    google = Cloud(Settings(delete_seconds=0, zones=(ZONE,)))
    with Server(google) as server:
        yield Host(tmp_path, google, server.url)


def test_cleanup_lists_and_asks_and_skips_look_alikes(host):
    host.plant(0, cluster="lab-2")
    host.plant(1, name="copy-of-lab-big-1")
    host.google.plant(ZONE, "lab-big-2", {})
    others = host.names()
    host.plant(3)

    declined = host.run("cleanup", "--all", "--json", answer="n\n")
    assert declined.returncode == 1
    assert "lab-big-3" in declined.stderr.partition("Delete 1 slice? [y/N]")[0]
    status, said = host.interrupted("cleanup", "--all", after="[y/N]")
    assert (status, "Traceback" in said, host.names()) == (1, False, {*others, "lab-big-3"})

    done = host.run("cleanup", "--all", "--json", answer="y\n")
    assert (done.returncode, json.loads(done.stdout)["problems"], host.names()) == (0, [], others)


def test_cleanup_names_a_failing_delete_and_a_rerun_finishes(host):
    host.plant(0)
    host.plant(1)
    host.google.fail("nodes.delete", "lab-big-1", status=403)
    failed = host.run("cleanup", "--all", "--yes")
    assert (failed.returncode, host.names()) == (1, {"lab-big-1"})
    assert f"lab-big-1 remains in {ZONE}: cannot delete it" in failed.stderr
    assert (host.run("cleanup", "--all", "--yes").returncode, host.names()) == (0, set())


def test_naming_another_clusters_config_does_not_tear_down_the_applied_one(host):
    host.plant(0)
    host.write("slurm-tpu.applied.yaml")
    host.write("test.yaml", cluster="test")
    host.write("half-edited.yaml", cluster="test", pools="[")
    (host.dir / "notes.txt").write_text("Tear the test cluster down.")
    for args, cause in (
        (("--config", "test.yaml", "cleanup", "--all", "--yes"), "this controller runs lab"),
        (("cleanup", "--all", "--yes", "--config", "tset.yaml"), "there is no tset.yaml"),
        (("--config", "", "cleanup", "--all", "--yes"), "--config is empty"),
        (("cleanup", "--all", "--yes", "--config", ""), "is a variable unset?"),
        (("cleanup", "--all", "--yes", "--config", "half-edited.yaml"), "this controller runs lab"),
        (("cleanup", "--all", "--yes", "--config", "notes.txt"), "cannot read the cluster and project"),
    ):
        refused = host.run(*args)
        assert (refused.returncode, cause in refused.stderr, host.names()) == (2, True, {"lab-big-0"})

    # Renaming the cluster is refused until this has been done.
    host.write("slurm-tpu.yaml", cluster="renamed")
    assert (host.run("cleanup", "--all", "--yes", "--config", "slurm-tpu.yaml").returncode, host.names()) == (
        0,
        set(),
    )


def test_an_error_elsewhere_in_this_clusters_config_does_not_stop_a_teardown(host):
    host.plant(0)
    host.write("slurm-tpu.applied.yaml")
    (host.dir / "mine.yaml").write_text("cluster: lab\nproject: my-project\npools: [unclosed\n")
    assert (host.run("cleanup", "--all", "--yes", "--config", "mine.yaml").returncode, host.names()) == (
        0,
        set(),
    )


def test_a_command_that_only_looks_says_when_it_is_not_showing_the_named_cluster(host):
    host.plant(0)
    host.write("slurm-tpu.applied.yaml")
    host.write("test.yaml", cluster="test")
    done = host.run("list", "--config", "test.yaml")
    assert (done.returncode, "this cluster" in done.stdout) == (0, True)
    assert "warning: going by the applied config: test.yaml is for test" in done.stderr
    assert host.run("list").stderr == ""


@pytest.mark.parametrize("script", ["suspend.py", "resume_fail.py"])
def test_a_hook_run_by_hand_does_not_release_a_slice_for_another_clusters_config(host, script):
    host.write("slurm-tpu.applied.yaml")
    host.write("test.yaml", cluster="test")
    refused = host.run("big-0-0", "--config", "test.yaml", script=script)
    assert (refused.returncode, "this controller runs lab" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("script", "args"),
    [
        (None, ("render", "--out", "")),
        (None, ("render", "--program-dir", "")),
        (None, ("init", "")),
        (None, ("validate", "")),
        ("suspend.py", ("",)),
        ("destroy_resource_policies.py", ("lab", "-p", "")),
    ],
)
def test_an_empty_argument_is_taken_for_an_unset_variable(host, script, args):
    refused = host.run(*args, script=script)
    assert (refused.returncode, "is a variable unset?" in refused.stderr) == (2, True)
    assert [path.name for path in host.dir.iterdir()] == ["slurm-tpu.yaml"]


@pytest.mark.parametrize("partition", ["BIG", "big,small"])
def test_a_partition_that_could_match_no_policy_is_not_a_teardown_that_worked(host, partition):
    refused = host.run("lab", "-p", partition, script="destroy_resource_policies.py")
    assert (refused.returncode, "is not one name" in refused.stderr) == (2, True)


def test_destroy_nodes_logs_its_requests_with_the_clusters_own_config_too(host):
    host.plant(0)
    for args, left in ((["--dry-run"], {"lab-big-0"}), ([], set())):
        done = host.run("lab", "-d", *args, script="destroy_nodes.py")
        assert (done.returncode, host.names(), f"{ZONE}/nodes" in done.stderr) == (0, left, True), done.stderr


def test_a_slice_that_does_not_exist_is_not_corrected_to_its_whole_pool(host):
    host.write("slurm-tpu.yaml", pool={"slices": 2})
    refused = host.run("reimage", "big-2")
    assert (refused.returncode, "name each of big-[0-1] that" in refused.stderr) == (2, True)


@pytest.mark.parametrize("args", [("wait", "op", "--timeout", "4:00"), ("apply", "--drain-timeout", "4:00")])
def test_a_time_with_a_colon_is_refused_on_the_command_line_too(host, args):
    refused = host.run(*args)
    assert (refused.returncode, "'4:00' is not a duration" in refused.stderr) == (2, True)


def test_an_endpoint_that_refuses_connections_is_named_while_it_is_tried_again(host):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host.endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        host.write("slurm-tpu.yaml")
        status, said = host.interrupted("list", "--zone", ZONE.upper(), after="trying again")
    assert (status, "Connection refused" in said, "Traceback" in said) == (1, True, False)


def test_a_name_that_is_not_text_is_bad_usage(host):
    refused = host.run("describe", b"\xff-1")
    assert (refused.returncode, "is not a slice's name" in refused.stderr) == (2, True)


def test_a_closed_output_is_no_error(host):
    done = host.run("usage", "--csv", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (0, "")


def test_an_unreadable_state_database_is_not_taken_for_a_sync_that_never_ran(host):
    (host.dir / "state_dir").mkdir()
    (host.dir / "state_dir/ledger.db").write_text("not a database")
    assert "Last sync: unknown" in host.run("status").stdout
    examined = host.run("doctor").stdout
    assert ("cannot read the state database" in examined, "never run" in examined) == (True, False)


def test_doctor_never_advises_giving_the_state_to_someone_who_is_not_slurm_user(host):
    (host.dir / "slurm.conf").write_text("ClusterName=lab\nSlurmctldHost=localhost\nSlurmUser=no-such-user\n")
    (host.dir / "state_dir").touch()
    host.write("slurm-tpu.yaml", slurm={"bin_dir": "/nowhere"})
    checks = json.loads(host.run("doctor", "--json").stdout)["checks"]
    assert [it["status"] != "ok" for it in checks if it["name"] == "SlurmUser"] == [True]
    assert not [it for it in checks if "install -d" in it["fix"]]
