"""The wrapper as a real process, in front of a slurmstepd that prints what it is sent."""

import os
import select
import struct
import subprocess
import sys

import pytest

from slurm_tpu.worker import stepd
from slurm_tpu.worker.settings import HOME, Need
from tests.support.slurmd_messages import SPOOL, message, string

CAT = "/bin/cat"
PROLOG, EPILOG = f"{HOME}/task-prolog", f"{HOME}/task-epilog"
LAUNCH = (
    "import sys; from slurm_tpu.worker import stepd; stepd._LONGEST_PAUSE = 0.2; stepd.launch(*sys.argv[1:])"
)


def framed(data):
    return struct.pack("i", len(data)) + data + b"the rest"


def passed_on(machine, sent, program=CAT, while_running=lambda: None, **options):
    """As slurmd does, this keeps its pipe open until slurmstepd has answered."""
    command, env = (
        [sys.executable, "-c", LAUNCH, program, machine.root],
        os.environ | {"SLURM_CONF": "/s.conf"},
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, **options) as step:
        os.write(step.stdin.fileno(), sent)
        assert select.select([step.stdout], [], [], 30)[0]
        while_running()
        return step.communicate(timeout=30)[0]


def install(machine, settings, release):
    machine.slurm(release)
    machine.path("/var/log").mkdir(parents=True, exist_ok=True)
    return stepd.install(machine, settings, "/usr", "us-east5-a")


def test_slurmstepd_gets_our_scripts_and_starts_them_through_itself(machine, settings):
    assert install(machine, settings, "24.11.5") == ""

    got = passed_on(machine, framed(message("24.11.5", "", "", stepd=stepd.WRAPPER)))

    assert got == framed(message("24.11.5", PROLOG, EPILOG, stepd=CAT))


@pytest.mark.parametrize(("release", "more"), [("99.05.0", b""), ("24.11.5", bytes(4))])
def test_an_unknown_release_or_form_keeps_the_sites_scripts_and_can_run_them(
    machine, settings, release, more
):
    def sent(program):
        return framed(message(release, "/p", "", stepd=program).replace(string(SPOOL), string(SPOOL) + more))

    warning = install(machine, settings, release)

    assert passed_on(machine, sent(stepd.WRAPPER)) == sent(CAT)
    assert "does not know" in warning + machine.read("/var/log/slurm-tpu-steps.log")


@pytest.mark.parametrize("length", [-1, 2**31 - 1])
def test_input_that_does_not_begin_with_its_length_is_passed_on_as_it_is(machine, settings, length):
    install(machine, settings, "99.05.0")
    sent = struct.pack("i", length) + b"something else"

    assert passed_on(machine, sent) == sent


def test_with_pyxis_no_task_needs_a_script_that_its_container_would_lack(machine, settings):
    pyxis = Need("SPANK plugin", "/usr/lib/slurm/spank_pyxis.so", "spank")
    install(machine, settings._replace(needs=(pyxis,)), "24.11.5")

    assert passed_on(machine, framed(message("24.11.5", "", ""))) == framed(message("24.11.5", "", EPILOG))


def test_what_the_wrapper_leaves_running_does_not_keep_another_steps_pipe_open(machine, settings):
    install(machine, settings, "24.11.5")
    reading, writing = os.pipe()
    machine.write("/slurmstepd", f"#!/bin/bash\nexec {CAT} {writing}>&-\n", 0o755)

    def ends():
        os.close(writing)
        assert select.select([reading], [], [], 10)[0]

    sent = framed(message("24.11.5", "", ""))
    passed_on(machine, sent, machine.path("/slurmstepd"), ends, pass_fds=[writing])
    os.close(reading)
