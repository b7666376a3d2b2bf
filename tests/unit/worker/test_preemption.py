"""The watcher with real processes for a job, and a controller that is a few shell scripts."""

import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from slurm_tpu.emulator.cluster.network import Port
from slurm_tpu.worker import preemption
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.node import Node
from slurm_tpu.worker.preemption import watch
from tests.support.waiting import wait_for

DOWN = "scontrol update nodename=pod-3-2 state=down reason=slurm-tpu: preemption notice"
SCRIPT = """\
#!/bin/bash
#SBATCH --signal=B:USR1
trap 'echo saved >>calls; exit 0' USR1
echo started
for _ in {1..1200}; do sleep 0.05; done
"""
# Like slurmstepd, it listens in the spool directory, and reports the script's exit.
STEPD = """\
import socket, subprocess
with socket.socket(socket.AF_UNIX) as server:
    server.bind("s/pod-3-2_20.4294967291")
    server.listen()
    subprocess.call(["bash", "s/job00020/slurm_script"])
    print("reported", file=open("calls", "a"))
"""
SCONTROL = """\
[ -e outage ] && exit 1
case "$*" in
    *state=drain*) echo "allocated+drain|${4#reason=}" >node;;
    *state=down*) echo "down+drain|${4#reason=}" >node; : >jobs;;
esac
"""
SINFO = """\
[ -e outage ] && exit 1
case "$*" in *%o*) echo "127.0.0.1|";; *Reason*) echo "pod-3-2|$(cat node)|";; *) echo "$(cat node)|";; esac
"""


@pytest.fixture
def port():
    with closing(Port()) as port:
        yield port.number


@pytest.fixture
def watch_until(machine, server, metadata, port):
    def run(event, **options):
        threading.Thread(target=lambda: server.watched.wait(60) and event(), daemon=True).start()
        node = Node(machine, "pod-3-2", "/usr", "/etc/slurm/slurm.conf", spool_dir="/s", **options)
        watch(metadata, node, ("127.0.0.1", port))

    machine.write("/node", "allocated|none")
    machine.write("/jobs", "")
    machine.program("scontrol", SCONTROL)
    machine.program("sinfo", SINFO)
    machine.program("squeue", "[ ! -e outage ] && cat jobs")
    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def job(machine, watch_until, monkeypatch):
    monkeypatch.chdir(machine.root)
    machine.write("/s/job00020/slurm_script", SCRIPT)
    machine.write("/jobs", "20|20|RUNNING|pod-3-2|pod-3-2|1|")
    with subprocess.Popen([sys.executable, "-c", STEPD], stdout=subprocess.PIPE) as stepd:
        stepd.stdout.readline()
        yield stepd


def notice(server):
    server.set("preempted", "TRUE")


def shut_down():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)


def story(machine):
    """What Slurm heard of, and what the job did, with repeats left out."""
    words = ("state=drain", "saved", "state=down", "reported")
    return list(dict.fromkeys(word for call in machine.calls() for word in words if word in call))


def test_an_idle_node_goes_down_at_once(machine, server, watch_until):
    watch_until(lambda: notice(server))
    assert machine.calls("scontrol")[1:] == [DOWN]


def test_the_node_is_down_before_slurm_hears_that_the_script_has_exited(machine, server, watch_until, job):
    watch_until(lambda: notice(server))
    job.wait(60)
    assert story(machine) == ["state=drain", "saved", "state=down", "reported"]


@pytest.mark.parametrize("preempted", ["TRUE", "FALSE"], ids=["overtaking the notice", "with no notice"])
def test_a_shutdown_under_a_job_gives_it_the_same_time(machine, server, watch_until, job, preempted):
    machine.program("systemctl", "echo stopping")
    watch_until(lambda: (server.set("preempted", preempted, wake=False), shut_down()))
    job.wait(60)
    assert story(machine) == ["state=drain", "saved", "state=down", "reported"]


@pytest.mark.parametrize(("state", "jobs"), [("stopping", ""), ("running", "20|7001|0|0|")])
def test_the_shutdown_of_an_idle_host_and_a_restart_of_the_watcher_change_nothing(
    machine, watch_until, state, jobs
):
    machine.program("systemctl", f"echo {state}")
    machine.write("/jobs", jobs)
    watch_until(shut_down)
    assert machine.calls("scontrol") == []


def test_a_busy_controller_is_told_again(machine, server, watch_until):
    machine.program("scontrol", f"[ -e tried ] || {{ touch tried; exit 1; }}\n{SCONTROL}")
    watch_until(lambda: notice(server))
    assert machine.read("/node").startswith("down")


def test_without_the_controller_the_job_still_saves_and_its_exit_waits(
    machine, server, watch_until, job, monkeypatch
):
    def outage():
        machine.write("/outage", "")
        notice(server)
        wait_for(lambda: "saved" in story(machine))
        machine.write("/calls", machine.read("/calls").replace("state=down", "refused"))
        machine.path("/outage").unlink()

    monkeypatch.setattr(preemption, "_SHUTDOWN_GRACE", 2)
    watch_until(outage)
    job.wait(60)
    assert [it for it in story(machine) if it != "state=drain"] == ["saved", "state=down", "reported"]


def test_a_controller_that_never_answers_is_given_up(machine, server, watch_until, monkeypatch):
    machine.write("/outage", "")
    monkeypatch.setattr(preemption, "_SHUTDOWN_GRACE", 0)
    monkeypatch.setattr(preemption, "_LAST_TRIES", 0)
    with pytest.raises(Failure, match="exited with 1"):
        watch_until(lambda: notice(server))


def test_a_shutdown_cuts_the_long_notice_short_and_slurm_is_told(machine, server, watch_until, monkeypatch):
    def early_shutdown():
        notice(server)
        wait_for(lambda: machine.calls("scancel"))
        shut_down()

    machine.program("scancel")
    machine.write("/jobs", "20|20|RUNNING|login1|pod-3-[2-3],pod-4-[0,1]|0|")
    monkeypatch.setattr(preemption, "_SHUTDOWN_GRACE", 2)
    watch_until(early_shutdown, notice=3600)
    first, second = (call for call in machine.calls() if "state=drain" in call)
    assert second < first
    assert machine.calls("scancel") == ["scancel --quiet --signal=15 20"]


def test_a_command_line_that_scontrol_does_not_show_is_read_from_sacct(machine, server, watch_until, job):
    machine.write("/s/job00020/slurm_script", "#!/bin/bash\n#SBATCH --signal=B:HUP\n")
    machine.program("sacct", "echo sbatch --signal=B:USR1 job.sh")
    watch_until(lambda: notice(server))
    assert "saved" in story(machine)


def test_a_call_signals_nothing_unless_slurm_shows_a_notice(machine, server, watch_until, job, port):
    def call_and_then_notice():
        with socket.create_connection(("127.0.0.1", port), timeout=60) as call:
            assert call.recv(1) == b""
        seen.extend(story(machine))
        notice(server)

    seen = []
    watch_until(call_and_then_notice)
    assert seen == []


def test_a_host_whose_jobs_first_host_refuses_the_call_goes_down(machine, server, watch_until):
    machine.write("/jobs", "20|20|RUNNING|pod-3-0|pod-3-[0-3]|1|")
    machine.program("sinfo", SINFO.replace("127.0.0.1", "127.0.0.2"))
    watch_until(lambda: notice(server), notice=3600)
    assert story(machine) == ["state=drain", "state=down"]


def test_a_job_whose_scripts_name_has_a_line_break_gets_its_time(machine, server, watch_until, job):
    """Slurm prints the name as it is."""
    machine.program("squeue", """case "$*" in *Command*) sed 's/$/job\\n.sh|/' jobs;; *) cat jobs;; esac""")
    watch_until(lambda: notice(server))
    assert "saved" in story(machine)


def test_a_scripts_own_arguments_are_not_taken_for_sbatchs(machine, server, watch_until, job):
    shown = "JobId=20\n   Command=/job.sh\n   SubmitLine=sbatch job.sh --signal=B:HUP\n   WorkDir=/"
    machine.program("scontrol", f"[ $1 = show ] && echo '{shown}'\n{SCONTROL}")
    watch_until(lambda: notice(server))
    assert "saved" in story(machine)
