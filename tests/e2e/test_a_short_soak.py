"""A short `make soak`."""

from contextlib import ExitStack

import pytest

from tests.soak.soak import Soak


@pytest.mark.timeout(900)
def test_a_stock_cluster_outlives_a_stream_of_jobs_and_faults():
    with ExitStack() as stack:
        soak = Soak(stack, seed=1)
        stack.callback(lambda: print(soak.summary(), soak.lab.logs(100), sep="\n"))
        soak.run(seconds=75)
