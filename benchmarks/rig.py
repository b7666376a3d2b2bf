"""Real slurmctld calling a hook, against an emulated cloud whose workers never boot."""

import shlex
import shutil
import sysconfig
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slurm_tpu.core.hostlist import fold
from slurm_tpu.emulator.cloud import Cloud, Server, Settings
from slurm_tpu.emulator.cluster.controller import Cluster

ZONE = "us-east5-a"
CLOUD = {"latency": 0.05, "create_seconds": 5, "delete_seconds": 3}
PROGRAMS = Path(sysconfig.get_path("scripts"))
TIMEOUT = 900

# Each Slurm command notes when it ended, and each hook when it began and ended.
_COMMAND = (
    '#!/bin/bash\n{real} "$@"; status=$?\necho "$EPOCHREALTIME {name} ${{3:0:40}}" >> {log}\nexit $status\n'
)
_HOOK = '#!/bin/bash\necho "$EPOCHREALTIME $$" > {began}\n{body}\necho "$EPOCHREALTIME" > {ended}\n'


@dataclass(frozen=True)
class Measured:
    seconds: float
    hook_seconds: float
    first_request: float
    round_trips: int
    api_calls: int
    throttled: int
    polls: int
    slurm_commands: int
    megabytes: float


class Rig:
    def __init__(self, cluster: Cluster, cloud: Cloud, url: str) -> None:
        self.cluster, self.cloud, self.url = cluster, cloud, url
        self.bin = cluster.dir / "bin"
        self._log, self._began, self._ended = (cluster.dir / name for name in ("commands", "began", "ended"))

    def start(self, pool: Mapping[str, Any]) -> None:
        self.bin.mkdir()
        for name in ("sinfo", "squeue", "scontrol"):
            _script(self.bin / name, _COMMAND.format(real=shutil.which(name), name=name, log=self._log))
        self.cluster.configure(
            {
                "cluster": "lab",
                "project": "my-project",
                "slurm": {"bin_dir": str(self.bin)},
                "cloud": {"credentials": "anonymous", "endpoint": self.url},
                "pools": {"a": {"zones": [ZONE], "idle_time": "1h", **pool}},
            }
        )
        with self.cluster.slurm_conf.open("a") as conf:
            conf.write(f"ResumeProgram={self.bin}/hook\nSuspendProgram={self.bin}/hook\n")
        _script(self.bin / "hook", "#!/bin/sh\n")
        self.cluster.start()
        self.nodes = self.cluster.run("sinfo", "-h", "-N", "-o", "%N").split()

    def resume(self, body: str = f'{PROGRAMS}/slurm-tpu-resume "$1"') -> Measured:
        """From the hook's start until Slurm has every address."""
        measured = self._measure(body, "power_up", lambda line: "nodeaddr=" in line)
        shown = self.cluster.run("sinfo", "-h", "-N", "-o", "%o").split()
        made = [address for each in self.cloud.slices() for address in each.addresses]
        assert sorted(shown) == sorted(made), "Slurm does not have the workers' addresses"
        return measured

    def suspend(self, body: str = f'{PROGRAMS}/slurm-tpu-suspend "$1"') -> Measured:
        """From the hook's start until it has seen every slice gone and has resumed the nodes."""
        measured = self._measure(body, "power_down_force", lambda line: "state=resume" in line)
        assert not self.cloud.resources(), "something is left in the cloud"
        return measured

    def _measure(self, body: str, state: str, is_last: Callable[[str], bool]) -> Measured:
        for path in (self._log, self._began, self._ended):
            path.write_text("")
        _script(self.bin / "hook", _HOOK.format(began=self._began, ended=self._ended, body=body))
        self.cloud.clear_logs()
        self.cluster.run("scontrol", "update", f"nodename={fold(self.nodes)}", f"state={state}")

        deadline, peak = time.monotonic() + TIMEOUT, 0.0
        while not self._ended.read_text():
            assert time.monotonic() < deadline, "the hook did not end"
            peak = max([peak, *map(_peak_of_children, self._began.read_text().split()[1:])])
            time.sleep(0.05)

        began, commands = float(self._began.read_text().split()[0]), self._log.read_text().splitlines()
        ended = max(float(line.split()[0]) for line in commands if is_last(line))
        counts, calls = self.cloud.counts(), self.cloud.calls()
        changes = [n for n, call in enumerate(calls) if not call.method.endswith((".list", ".get"))]
        return Measured(
            seconds=ended - began,
            hook_seconds=float(self._ended.read_text()) - began,
            first_request=calls[changes[0]].time - began,
            round_trips=counts.round_trips,
            api_calls=counts.api_calls,
            throttled=counts.throttled,
            polls=len(calls) - changes[-1] - 1,
            slurm_commands=len(commands),
            megabytes=peak,
        )


@contextmanager
def rig(pool: Mapping[str, Any], **cloud: Any) -> Iterator[Rig]:
    with ExitStack() as stack:
        emulated = Cloud(Settings(**{**CLOUD, **cloud}))
        made = Rig(stack.enter_context(Cluster()), emulated, stack.enter_context(Server(emulated)).url)
        made.start(pool)
        yield made


def at_once(program: Path, nodes: Sequence[str], hooks: int) -> str:
    """A hook's body that shares the nodes out among several hooks."""
    shares = (fold(nodes[first::hooks]) for first in range(hooks))
    return "".join(f"{program} {shlex.quote(share)} &\n" for share in shares) + "wait"


def _script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


def _peak_of_children(pid: str) -> float:
    peaks = [0.0]
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            status = Path(f"/proc/{child}/status").read_text().splitlines()
            peaks += [int(line.split()[1]) * 1024 / 1e6 for line in status if line.startswith("VmHWM")]
    return max(peaks)
