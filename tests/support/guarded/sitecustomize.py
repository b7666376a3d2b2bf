"""Python runs this at start-up in the tests' child processes, which have this directory on PYTHONPATH."""

import importlib.util
import sys
from pathlib import Path

_spec = importlib.util.spec_from_file_location("tests.support.guard", Path(__file__).parents[1] / "guard.py")
# Under its own name, so that an xdist worker, which imports it too, has one guard and not two.
_guard = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_guard)
_guard.install()
