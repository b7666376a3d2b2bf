"""Who pays for what. A v6e-16 at 225 a chip-hour costs 1 a second."""

import pytest

from slurm_tpu.worker.preemption import REASON as PREEMPTION_NOTICE
from tests.support.admin import Admin
from tests.support.usage import BOOT, JANUARY, about
from tests.support.world import A

PAID = {"price_per_chip_hour": 225}
GRANT = {"generation": "v6e", "zones": [A], "chips": 64, "free": True}


@pytest.fixture
def usage(monkeypatch):
    """The rows by name. Odd jobs are ann's in account `x`, and even ones bob's in `y`."""

    def show(world, *options, by="job", month="2027-01"):
        found = Admin(world, monkeypatch)("usage", "--month", month, "--by", by, *options, "--json")
        return {row[by]: row for row in (*found["rows"], found["total"])}

    return show


def with_two_users(world):
    rows, owners = (
        world.slurm._job_rows,
        ({"UserName": "bob", "Account": "y"}, {"UserName": "ann", "Account": "x"}),
    )
    world.slurm._job_rows = lambda: (row | owners[row["JobID"] % 2] for row in rows())
    return world


def run_for(world, seconds):
    job = world.running_job("a")
    world.run(seconds, seconds)
    world.slurm.end(job)
    return job.ended_at - job.started_at


def costs(rows):
    return {name: row["cost"] for name, row in rows.items()}


def test_the_first_job_pays_for_the_boot_and_each_for_the_idle_time_after_it(world_with, usage):
    world = with_two_users(world_with({"a": PAID}))
    first = run_for(world, 1000)
    world.run(50, 50)
    second = run_for(world, 500)
    world.until(lambda: not world.slices())

    plain, charged = usage(world), usage(world, "--charge-overhead")
    whole = plain["(total)"]["cost"]
    assert costs(plain) == {"1": first, "2": second, "(no job)": whole - first - second, "(total)": whole}
    assert costs(charged) == {"1": about(BOOT + first + 50), "2": about(second + 140), "(total)": whole}
    assert (plain["2"]["user"], plain["2"]["account"], charged["2"]["boot_chip_hours"]) == ("bob", "y", 0)

    assert costs(usage(world, "--user", "ann", by="pool")) == {"a": first, "(total)": first}
    assert list(usage(world, "--account", "y", "--charge-overhead")) == ["2", "(total)"]
    assert list(usage(world, "--user", "ann", "--user", "bob", "--account", "x")) == ["1", "(total)"]
    assert costs(usage(world, "--user", "nobody")) == {"(total)": None}


def test_no_job_pays_for_a_static_slices_boot_or_idle_time(world_with, usage):
    world = world_with({"a": PAID | {"static_slices": 1}})
    ran = run_for(world, 100)
    world.run(1000, 200)
    world.configure({"a": PAID})
    world.sync()
    assert usage(world, "--charge-overhead")["1"]["cost"] == ran


def test_a_job_cancelled_during_the_boot_pays_for_it(world_with, usage):
    world = world_with({"a": PAID})
    job = world.slurm.submit("a")
    world.run(30, 5)
    world.slurm.end(job, "CANCELLED")
    world.until(lambda: not world.slices())
    rows = usage(world, "--charge-overhead")
    assert (list(rows), rows["1"]["job_chip_hours"]) == (["1", "(total)"], 0)
    assert rows["1"]["boot_chip_hours"] * 225 == about(BOOT)


def test_idle_time_goes_to_a_job_of_the_month_before(world_with, usage):
    world = world_with({"a": PAID | {"idle_time": "1d"}})
    world.clock.now = JANUARY.end - 1000
    run_for(world, 100)
    world.run(2000, 1000)
    assert list(usage(world, "--charge-overhead", month="2027-02")) == ["1", "(total)"]


@pytest.mark.parametrize("how", ["preempt", "vanish", "notice", "crash first", "clean exit", "srun"])
def test_only_the_run_that_a_preemption_ended_is_lost(world_of, usage, how):
    world = world_of(capacity="spot", **PAID)
    run_for(world, 100)
    job = world.running_job("a", batch=how != "srun")
    world.run(1000, 500)
    if how == "crash first":
        world.slurm.end(job, "FAILED")
        world.run(10)
    if how == "clean exit":
        world.slurm.end(job)
        world.tick(1)
    if how in ("notice", "clean exit"):
        world.admin("a-0-2", state="down", reason=PREEMPTION_NOTICE)
    else:
        world.befall("vanish" if how == "vanish" else "preempt", "a-0")
    world.run(600, 30)

    rows = usage(world)
    assert (rows["1"]["preempted_cost"], rows["2"]["preempted_cost"]) == (0, pytest.approx(1000, abs=31))
    assert how == "srun" or rows["2"]["cost"] > 1200


def test_a_job_that_ended_by_itself_just_before_a_preemption_is_not_lost(world_with, usage):
    world = world_with({"a": PAID | {"capacity": "spot"}})
    run_for(world, 100)
    world.befall("preempt", "a-0")
    world.run(60)
    assert usage(world)["(total)"]["preempted_chip_hours"] == 0


def test_a_new_price_holds_from_then_on_and_the_old_one_outlives_the_pool(world_with, usage):
    world = world_with({"a": PAID})
    job = world.running_job("a")
    world.tick(1000)
    world.configure({"a": {"price_per_chip_hour": 450}})
    world.sync()
    world.tick(1000)
    world.slurm.end(job)
    world.until(lambda: not world.slices())
    world.configure({"b": {}})
    assert usage(world)["1"]["cost"] == about(3000)


def test_a_slice_that_was_bought_on_demand_stays_billed_when_its_pool_turns_to_free_spot(world_with, usage):
    world = world_with({"a": PAID}, quotas={"grant": GRANT | {"capacity": "spot"}})
    world.running_job("a")
    world.configure({"a": PAID | {"capacity": "spot"}})
    world.run(1000, 100)
    assert usage(world)["1"]["cost"] == about(1000)


def test_free_chips_cost_nothing_until_their_quota_expires(world_with, usage):
    world = world_with({"a": PAID}, quotas={"grant": GRANT | {"expires": "2027-01-15"}})
    world.running_job("a")
    assert usage(world)["(total)"]["cost"] == 0
    world.tick(world.cluster.fleet.quotas[0].ends_at + 500 - world.clock.now)
    assert usage(world)["(total)"]["cost"] == 500


def test_the_csv_keeps_its_first_columns_and_the_table_shows_what_was_lost(world_with, monkeypatch):
    world = world_with({"a": PAID})
    admin, month = Admin(world, monkeypatch), ("usage", "--month", "2027-01")
    world.running_job("a")
    world.run(100, 100)
    assert "PREEMPTED" not in admin(*month)
    world.befall("preempt", "a-0")
    world.sync()
    assert admin(*month, "--csv").startswith(
        "user,job_chip_hours,boot_chip_hours,idle_chip_hours,total_chip_hours,cost,preempted_chip_hours,"
    )
    assert admin(*month, "--by", "job", "--csv").splitlines()[1].startswith("1,researcher,(none),0.44")
    headings, row, *_ = map(str.split, admin(*month, "--by", "job").splitlines())
    assert (headings[-1], row[-1]) == ("PREEMPTED_COST", "100.00")
