"""Arguments, output and exit codes. The only place that builds adapters."""

import atexit
import gc

# Most of our processes are brief, and nearly all their objects come from imports and live to the end. Python
# would search those for cycles many times while importing, and again at exit: a quarter of a hook's CPU time.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
