"""The end-to-end tests show this on real slurmds. These cover the other releases and settings."""

import itertools
import struct
import subprocess

import pytest

from slurm_tpu.worker import task_scripts
from slurm_tpu.worker.errors import Failure
from slurm_tpu.worker.stepd_conf import Scripts, changed_file, changed_message
from tests.support.slurmd_messages import SPOOL, message, string


def chain(sites):
    return Scripts(f"/ours{sites.prolog}", f"/ours{sites.epilog}")


@pytest.mark.parametrize("release", ["23.02.7", "24.05.0", "24.05.1", "26.05.3"])
def test_only_the_scripts_change_in_slurmds_message_whatever_else_is_set(release):
    values = (
        ["", "/p"],
        ["", "/e"],
        ["", "cgroup,affinity"],
        ["", "switch/x"],
        [(0, 0), (60001, 63000)],
        [0, 2**17],
    )
    for prolog, epilog, *others in itertools.product(*values):
        changed = changed_message(message(release, prolog, epilog, *others), release, SPOOL, chain)
        assert changed == message(release, f"/ours{prolog}", f"/ours{epilog}", *others)


@pytest.mark.parametrize("more", [bytes(4), bytes(12), bytes(10), struct.pack(">H", 7)])
def test_a_message_in_an_unknown_form_is_refused(more):
    odd = message("24.11.5", "", "").replace(string(SPOOL), string(SPOOL) + more)
    with pytest.raises(Failure, match="does not know"):
        changed_message(odd, "24.11.5", SPOOL, chain)


def test_slurm_conf_is_read_as_slurm_reads_it_and_its_neighbours_are_kept(machine):
    conf = "ClusterName=Lab\r\nTaskProlog=/old\r\n#TaskEpilog=/no\r\ninclude %c.conf # more\r\n"
    machine.write("/etc/slurm/slurm.conf", conf)
    machine.write("/etc/slurm/lab.conf", 'WaitTime=0 \\\n  taskprolog = "/new"  # TaskProlog=/no\n')
    machine.write("/etc/slurm/plugstack.conf", "optional x.so")

    for _ in range(2):
        own = machine.path(changed_file(machine, "/etc/slurm/slurm.conf", chain))

    assert own.read_text() == "Include /etc/slurm/slurm.conf\nTaskProlog=/ours/new\nTaskEpilog=/ours\n"
    assert own.with_name("plugstack.conf").read_text() == "optional x.so"
    assert machine.path("/etc/slurm/slurm.conf").read_bytes() == conf.encode()


def test_the_sites_task_prolog_has_the_last_word_and_without_the_check_its_epilog_is_left_alone(machine):
    machine.write("/site's prolog", "#!/bin/sh\necho export A=b; exit 3\n", 0o755)
    sites = Scripts(str(machine.path("/site's prolog")), "/epilog")

    options = {"slurm_conf": "/s.conf", "zone": "us-east5-a", "with_prolog": True, "check_chips": False}
    ours = task_scripts.write(machine, sites, **options)

    done = subprocess.run([machine.path(ours.prolog)], capture_output=True, text=True)
    exports = ["SLURM_CONF=/s.conf", "SLURM_TPU_ZONE=us-east5-a", "SLURM_TPU_REGION=us-east5", "A=b"]
    assert (done.stdout.split()[1::2], done.returncode, ours.epilog) == (exports, 3, "/epilog")


def test_the_sites_task_prolog_still_has_the_functions_that_the_job_exported(machine):
    machine.write("/prolog", "#!/bin/bash\nmodule\n", 0o755)
    options = {"slurm_conf": "/s.conf", "zone": "", "with_prolog": True, "check_chips": False}
    ours = task_scripts.write(machine, Scripts(str(machine.path("/prolog")), ""), **options)

    exported = {"BASH_FUNC_module%%": "() { echo print loaded; }"}
    done = subprocess.run([machine.path(ours.prolog)], env=exported, capture_output=True, text=True)
    assert done.stdout.endswith("print loaded\n")
