from slurm_tpu.core.actions import ClearBeginTime, PowerDownForce, SetAddress, SetAdminComment
from slurm_tpu.core.hostlist import expand
from slurm_tpu.core.jobs import Job
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.reasons import Code, Reason
from slurm_tpu.slurm.writing import first_commands, other_commands

SLICE = SliceId("a", 0)


def lines(*actions):
    return [" ".join(command.args) for command in (*first_commands(actions), *other_commands(actions))]


def test_a_slice_is_failed_in_the_order_that_slurm_needs():
    job, hosts = Job("7_1", "CONFIGURING", number=9, batch=False), ("a-0",)
    assert lines(
        ClearBeginTime(SLICE, Reason(Code.OTHER, ""), job),
        PowerDownForce(SLICE, Reason(Code.OTHER, "why"), hosts),
        SetAdminComment(SLICE, Reason(Code.OTHER, "why"), job),
        SetAddress(SLICE, Reason(Code.OTHER, ""), hosts, ("127.0.0.1",)),
    ) == [
        "update nodename=a-0 nodeaddr=127.0.0.1",
        "notify 9 slurm-tpu: why",
        "update jobid=7_1 admincomment=slurm-tpu: why",
        "update nodename=a-0 state=down reason=slurm-tpu: why",
        "update nodename=a-0 state=power_down_force reason=slurm-tpu: why",
        "update jobid=7_1 starttime=now",
    ]


def test_a_second_failure_replaces_the_first_and_keeps_the_sites_comment():
    job = Job("7", "PENDING", admin_comment="theirs | slurm-tpu: first")
    assert lines(SetAdminComment(SLICE, Reason(Code.OTHER, "second"), job)) == [
        "update jobid=7 admincomment=theirs | slurm-tpu: second"
    ]


def test_thousands_of_addresses_stay_paired_in_commands_that_fit():
    slices = [SliceId("a", number) for number in reversed(range(300))]
    wanted = {name: f"10.{it.number}.{n}" for it in slices for n, name in enumerate(it.host_names(64))}
    given = {}
    for command in first_commands(
        [SetAddress(it, "", it.host_names(64), tuple(map(wanted.get, it.host_names(64)))) for it in slices]
    ):
        _, names, addresses = (arg.partition("=")[2] for arg in command.args)
        assert max(map(len, command.args)) < 128 * 1024
        given.update(zip(expand(names), addresses.split(","), strict=True))
    assert given == wanted
