"""A bare host's boot, from the start of the startup script until its slurmd has registered."""

import re
import tempfile
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from benchmarks.report import Figures
from tests.support.bare import bare_site
from tests.support.vms import Vm
from tests.support.waiting import wait_for

_ACCELERATORS = {"1 host": "v6e-4", "4 hosts": "v6e-16"}


def boot(size: str) -> Figures:
    """Each host fetches the bundle from a bucket, mounts /home, and is sent the key by the resume hook."""
    with ExitStack() as stack:
        disks = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = bare_site(stack, disks, {"pool": {"accelerator": _ACCELERATORS[size]}})
        job = site.sbatch("pool", "true")
        try:
            wait_for(lambda: site.show("job", job, "JobState") == "COMPLETED", timeout=45, interval=1)
        except AssertionError:
            raise RuntimeError(f"the job did not complete:\n{site.logs()}") from None
        seconds = max(map(_seconds, site.vms.of("lab-pool-0")))
    return {"Script's start to a registered slurmd, slowest host": {"seconds": seconds}}


def _seconds(vm: Vm) -> float:
    """The boot logs that it has joined once slurmctld shows the new slurmd."""
    log = vm.host.run("cat", "/var/log/startup-script.log") if vm.boot_status() == 0 else ""
    joined = re.search(r"(?m)^(\S+ \S+) .* has joined", log)
    if not joined:
        raise RuntimeError(vm.logs())
    return datetime.strptime(joined[1], "%Y-%m-%d %H:%M:%S,%f").timestamp() - vm.script_began
