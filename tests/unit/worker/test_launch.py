import os
import subprocess

import pytest

from slurm_tpu.worker.launch import Host, Misuse, main, task_script, whole_slices

SHOW = [
    "printenv",
    *(f"MEGASCALE_{key}" for key in ("SLICE_ID", "NUM_SLICES", "COORDINATOR_ADDRESS", "PORT")),
]


def hosts(size, *names):
    return [
        Host(name, f"127.0.0.{n}", f"slurm-tpu,slurm-tpu-hosts-{size}") for n, name in enumerate(names, 1)
    ]


def task_on(node, job, command=SHOW, **env):
    script = task_script(whole_slices(job), command)
    env |= {"SLURMD_NODENAME": node, "PATH": os.defpath}
    return subprocess.check_output(["/bin/bash", "-pc", script], env=env)


@pytest.mark.parametrize(("node", "slice_id"), [("a-b-1-1", b"0"), ("a-b-2-0", b"1"), ("a-b-10-1", b"2")])
def test_slices_count_from_0_in_the_order_of_their_numbers(node, slice_id):
    job = hosts(2, "a-b-10-0", "a-b-10-1", "a-b-1-1", "a-b-1-0", "a-b-2-0", "a-b-2-1")
    assert task_on(node, job).split() == [slice_id, b"3", b"127.0.0.4", b"8081"]


def test_each_host_of_a_pool_of_one_host_slices_is_a_slice():
    assert task_on("one-10", hosts(1, "one-10", "one-1")).split()[:3] == [b"1", b"2", b"127.0.0.2"]


def test_the_port_can_be_chosen_but_stale_variables_are_replaced():
    seen = task_on("one-3", hosts(1, "one-3"), MEGASCALE_PORT="9000", MEGASCALE_SLICE_ID="7")
    assert seen.split() == [b"0", b"1", b"127.0.0.1", b"9000"]


def test_a_coordinator_known_by_name_is_given_as_an_address():
    job = [Host("one-0", "localhost", "slurm-tpu-hosts-1")]
    assert task_on("one-0", job).split()[2] in (b"127.0.0.1", b"::1")


def test_arguments_stay_what_they_are():
    words = [b"", b"a b", b"$HOME", b"'\"", b"*", b"\n", b"\xff"]
    printed = task_on("one-0", hosts(1, "one-0"), ["printf", r"%s\0", *map(os.fsdecode, words)])
    assert printed.split(b"\0")[:-1] == words


@pytest.mark.parametrize(("command", "status"), [(["no-such-program"], 127), (["sh", "-c", "kill $$"], 143)])
def test_a_task_ends_as_its_command_does(command, status):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        task_on("one-0", hosts(1, "one-0"), command)
    assert failure.value.returncode == status


def test_parts_of_two_slices_are_not_one_slice():
    with pytest.raises(Misuse, match="1 of the 2 hosts of slice a-0"):
        whole_slices(hosts(2, "a-0-1", "a-1-0"))


@pytest.mark.parametrize("args", [[], ["run"], ["run", "--"], ["run", "--help"], ["why", "12"]])
def test_the_workers_program_says_what_it_can_do(args, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(args, "/usr/bin")
    assert "usage: slurm-tpu run -- COMMAND" in capsys.readouterr().err
