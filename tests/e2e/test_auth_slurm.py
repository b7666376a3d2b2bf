"""A cluster that uses Slurm's own authentication in place of munge."""

from contextlib import ExitStack

import pytest

from slurm_tpu.slurm.version import installed_version
from tests.support.failure_logs import logs_on_failure
from tests.support.racked import RackedSite

pytestmark = [
    pytest.mark.root,
    pytest.mark.skipif((installed_version(None) or (99,)) < (23, 11), reason="auth/slurm came with 23.11"),
]


def test_a_worker_joins_without_munge_and_jobs_cannot_read_the_key(tmp_path):
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path, {"a": {"accelerator": "v6e-4"}}, munge=False)
        stack.enter_context(logs_on_failure(site.logs))
        site.start_slurmctld(site.controller)

        seen = site.srun("a", "sinfo -ho%R; cat /run/slurm-tpu/slurm.key 2>&1 || :; pgrep -c munged || :")
        site.prove_it_still_works("a")

    assert seen == ["a", "cat: /run/slurm-tpu/slurm.key: Permission denied", "0"]
