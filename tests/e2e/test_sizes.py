"""`plan` and `apply` on an entry with `sizes`, whose slices follow a quota."""

from contextlib import ExitStack

import pytest

from tests.support.lab import ZONE
from tests.support.site import BareLab


def quota(chips):
    return {"q": {"generation": "v6e", "zones": [ZONE], "chips": chips}}


@pytest.mark.long
def test_a_lower_quota_is_shown_with_its_cost_and_takes_no_node_from_under_a_job():
    with ExitStack() as stack:
        site = BareLab(stack)
        site.start({"a": {"accelerator": "v6e-4"}}, site_nodes=1)
        site.edit(
            quotas=quota(8), pools={"s": {"accelerator": "v6e", "sizes": [4, 8], "price_per_chip_hour": 2}}
        )
        assert site.tpu("plan", "--json")["cost_per_hour"] == {"static": 0, "worst_case": 16}
        site.tpu("apply")
        assert set(site.nodes()) == {"cpu0", "s-4-0", "s-4-1", "s-8-0"}
        job = site.hold_job("-p", "s-4", "-w", "s-4-1")
        site.wait_for_job(job, "RUNNING")

        site.edit(quotas=quota(4))
        plan = site.tpu("plan")
        print(plan)
        assert "2 -> 1, as the quotas allow" in plan and "8.00 at worst" in plan
        refused = site.try_tpu("apply")
        assert refused.returncode == 1 and f"job {job} of " in refused.stderr

        site.finish(job)
        assert site.wait_for_job(job, "COMPLETED").restarts == 0
        site.tpu("apply", "--drain")
        assert set(site.nodes()) == {"cpu0", "s-4-0", "s-8-0"}
