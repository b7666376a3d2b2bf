import argparse
import signal
import sys
import traceback
from contextlib import ExitStack

from tests.soak.soak import Soak

parser = argparse.ArgumentParser(description="Run a stock cluster under a stream of jobs and faults.")
parser.add_argument("--minutes", type=float, default=20, help="how long jobs and faults keep coming")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--limits", action="store_true", help="with a shared quota, an expiry and a budget")
parser.add_argument("--fast-start", action="store_true", help="with slurm.fast_start")
parser.add_argument("--keep-logs", metavar="DIR", help="copy the cluster's logs here at the end")
options = parser.parse_args()
signal.signal(signal.SIGTERM, lambda *_: sys.exit("ended by a signal"))

with ExitStack() as stack:
    soak = Soak(stack, options.seed, limits=options.limits, fast_start=options.fast_start)
    if options.keep_logs:
        stack.callback(soak.copy_logs, options.keep_logs)
    try:
        soak.run(options.minutes * 60)
    except AssertionError:
        traceback.print_exc()
        sys.exit(f"{soak.lab.run('squeue')}{soak.lab.run('sinfo', '-R')}FAILED: {soak.summary()}")
    print(f"passed: {soak.summary()}")
