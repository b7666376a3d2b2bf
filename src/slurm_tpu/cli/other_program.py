"""The site's own power-saving program, which gets the nodes that are not ours."""

import errno
import logging
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from slurm_tpu.config.schema import SlurmConfig
from slurm_tpu.core.errors import Error
from slurm_tpu.core.fleet import LONGEST_SLURM_TIMEOUT
from slurm_tpu.core.hooks import Hook
from slurm_tpu.core.hostlist import fold

log = logging.getLogger(__name__)


@contextmanager
def other_program(
    hook: Hook, config: SlurmConfig, nodes: Sequence[str], environ: Mapping[str, str]
) -> Iterator[bool]:
    """Run it during the `with` block, in Slurm's environment. Yields whether there is one to run."""
    program: Path | None = getattr(config, hook.other_key)
    if not nodes or program is None:
        if nodes:
            log.warning("ignoring %s: not ours, and slurm.%s is not set", fold(nodes), hook.other_key)
        yield False
        return

    log.info("passing %s to %s", fold(nodes), program)
    try:
        if program.resolve() == Path(sys.argv[0]).resolve():
            raise OSError(errno.ELOOP, "it is this very hook, and would call itself without end")
        # SLURM_RESUME_FILE may name a descriptor that we inherited.
        command = (program, fold(nodes))
        child = subprocess.Popen(command, env=environ, stdin=subprocess.DEVNULL, close_fds=False)
    except OSError as error:
        problem = f"cannot run {program} ({error.strerror}); check slurm.{hook.other_key}"
        log.error("%s", problem)
        yield True
        raise Error(problem) from None
    try:
        yield True
    finally:
        # Our own work is done by now. We stay because Slurm may kill the children of a hook that exits.
        try:
            if child.wait(LONGEST_SLURM_TIMEOUT):
                log.warning("%s exited with status %d", program, child.returncode)
        except subprocess.TimeoutExpired:
            log.warning("%s is still running", program)
