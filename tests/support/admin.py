"""An admin's commands, run in this process on a simulated world."""

import json
import sys

from click.testing import CliRunner

from slurm_tpu.cli import main, wiring


class Admin:
    def __init__(self, world, monkeypatch):
        self._world = world
        for name in ("for_reading", "for_acting"):
            monkeypatch.setattr(wiring, name, lambda *_, **__: lambda: world.cluster)

    def attempt(self, *args, command=main.slurm_tpu, answer=None):
        """The exit status, the output and the error output."""
        runner = CliRunner()
        with self._world.running(), runner.isolation(answer) as (out, err, *_):
            try:
                main.run(command, "slurm-tpu", args)
            except SystemExit as leaving:
                status = leaving.code
            sys.stdout.flush()
            sys.stderr.flush()
            return status, out.getvalue().decode(), err.getvalue().decode()

    def __call__(self, *args, **options):
        """The output of a command that must succeed, parsed if it is JSON."""
        __tracebackhide__ = True
        status, out, err = self.attempt(*args, **options)
        assert status == 0, out + err
        return json.loads(out) if "--json" in args else out
