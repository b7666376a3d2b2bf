"""Ways to break a chip of an emulated VM, whose chips are plain files, and what libtpu then says."""

import shlex

BUSY = "TPU initialization failed: open(/dev/vfio/1): Device or resource busy"
BROKEN = "Failed to initialize TPU system with error: INTERNAL: the chip did not come out of reset"
"""Only the words before the colon are known to be libtpu's."""

OPEN_THE_CHIPS = "for chip in 0 1 2 3; do test -f /dev/vfio/$chip || exit 1; done"
"""A line of shell that fails on a host with a broken chip."""


def remove(vm):
    vm.host.run("rm", "/dev/vfio/1")


def wedge(vm):
    """Its file is there, but not even root can open it."""
    vm.host.run("sh", "-ec", "rm /dev/vfio/1; mkdir /dev/vfio/1")


def log_line(error):
    return f"E1226 12:00:00.000000 4711 tpu_util.cc:61] {error}\n"


def libtpu_logs(error):
    """A line of shell that leaves the error where libtpu would."""
    return f"printf %s {shlex.quote(log_line(error))} >/tmp/tpu_logs/tpu_driver.$(id -u).ERROR.$$"
