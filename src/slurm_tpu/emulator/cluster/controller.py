"""A munged and a slurmctld in a directory of their own, configured by `slurm-tpu render`."""

from __future__ import annotations

import os
import pwd
import shlex
import shutil
import socket
import subprocess
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import yaml

from slurm_tpu.emulator.cluster.network import Port, answers, host_address
from slurm_tpu.emulator.cluster.processes import SLURM_TPU, ClusterError, Daemon, program

# Slurm starts a job whose nodes have booted only every 30 s, or when this ends. It must end as soon as the
# job loses its nodes too, or it would hold up the requeue.
_PROLOG = """#!/bin/sh
export SLURM_CONF={conf}
while {sinfo} -h -n "$SLURM_JOB_NODELIST" -o %T | grep -Eq '^(allocated|mixed)[#~]'; do sleep 0.3; done
"""
_FOREIGN = ("SLURM", "SBATCH_", "SRUN_", "SALLOC_", "SINFO_", "SQUEUE_", "SCANCEL_", "SCONTROL_", "SACCT_")


class Cluster:
    """Entering makes the directory, `configure` and `start` bring Slurm up, and leaving removes it all.

    A `stock` cluster has Slurm's own timers, checks its nodes' hardware, and has no helper PrologSlurmctld.
    """

    def __init__(self, *, stock: bool = False) -> None:
        self.stock = stock
        self.slurm_tpu: tuple[str, ...] = SLURM_TPU

    def __enter__(self) -> Cluster:
        for name in ("munged", "slurmctld", "slurmd", "sinfo"):
            program(name)
        with ExitStack() as stack:
            # Not $TMPDIR: a socket's path holds about 100 bytes.
            self.dir = Path(tempfile.mkdtemp(prefix="slurm-tpu-", dir="/tmp"))
            stack.callback(shutil.rmtree, self.dir, ignore_errors=True)
            self.dir.chmod(0o755)
            self.slurm_conf, self.config = self.dir / "slurm.conf", self.dir / "slurm-tpu.yaml"
            self.log_dir = self.dir / "log"
            for name in ("log", "state", "slurmctld", "work"):
                (self.dir / name).mkdir()
            self.environ = {key: value for key, value in os.environ.items() if not key.startswith(_FOREIGN)}
            self.environ["SLURM_CONF"] = str(self.slurm_conf)
            scripts = sysconfig.get_path("scripts")
            self.environ["PATH"] = os.pathsep.join([scripts, os.environ.get("PATH", os.defpath)])
            self._bound = host_address()
            self._address = (self._bound or "127.0.0.1", stack.enter_context(closing(Port())).number)
            self.slurmd_port = stack.enter_context(closing(Port())).number
            self._slurmctld: Daemon | None = None
            stack.callback(self._start_munged().kill)
            stack.callback(self.kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def configure(
        self,
        config: Mapping[str, object],
        settings: Mapping[str, object] | None = None,
        lines: Sequence[str] = (),
    ) -> None:
        """Writes the site's own files, and then ours with `render`."""
        self.write_site(config, settings, lines)
        self.run(*self.slurm_tpu, "render", "--out", self.dir)
        with self.slurm_conf.open("a") as conf:
            conf.write("Include slurm-tpu.conf\n")

    def write_site(
        self,
        config: Mapping[str, object],
        settings: Mapping[str, object] | None = None,
        lines: Sequence[str] = (),
    ) -> None:
        """`config` is slurm-tpu.yaml. `settings` replace slurm.conf's (None removes one); `lines` follow."""
        private = {"state_dir": str(self.dir / "state"), "log_dir": str(self.log_dir)}
        self.config.write_text(yaml.safe_dump({**private, **config}, sort_keys=False))
        merged = {**self._settings(), **({} if self.stock else self._shortcuts()), **(settings or {})}
        site = [f"{key}={value}" for key, value in merged.items() if value is not None]
        self.slurm_conf.write_text("\n".join([*site, *lines, ""]))
        if self.run("sinfo", "--version").split()[1] >= "24.05":
            (self.dir / "cgroup.conf").write_text("CgroupPlugin=disabled\n")

    def start(self, *flags: str) -> None:
        """Starts slurmctld, and returns when it answers."""
        self._slurmctld = self.daemon("slurmctld", program("slurmctld"), "-D", *flags)
        self._slurmctld.wait_until(lambda: answers(self._address))
        self._slurmctld.wait_until(lambda: "UP" in self.run("scontrol", "ping", check=False))

    def stop(self) -> None:
        """Stops slurmctld with its state saved. As under systemd, running hooks end with it."""
        if self._slurmctld:
            self._slurmctld.stop()

    def kill(self) -> None:
        if self._slurmctld:
            self._slurmctld.kill()

    def daemon(self, name: str, *command: str | Path) -> Daemon:
        """The caller ends it."""
        return Daemon(command, self.log_dir / f"{name}.log", self.environ)

    def run(self, *command: str | Path, check: bool = True, timeout: float = 120) -> str:
        """The output of a command that sees only this cluster."""
        done = subprocess.run(
            command,
            env=self.environ,
            cwd=self.dir / "work",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if check and done.returncode:
            raise ClusterError(f"{shlex.join(map(str, command))} failed: {done.stderr.strip()}")
        return done.stdout

    def _start_munged(self) -> Daemon:
        key = self.dir / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = (f"--{kind}-file={self.dir}/munge.{kind}" for kind in ("key", "pid", "seed"))
        path = self.dir / "munge.sock"
        options = ("--foreground", "--force", f"--socket={path}", *files)
        munged = self.daemon("munged", program("munged"), *options)
        munged.wait_until(path.exists)
        return munged

    def _settings(self) -> dict[str, object]:
        user = pwd.getpwuid(os.geteuid()).pw_name
        address, port = self._address
        # Callers of 127.0.1.1 come from 127.0.0.1, so an srun bound to the first would miss its replies.
        srun_can_bind = address == "127.0.0.1" or not address.startswith("127.")
        binding = "NoCtldInAddrAny" + (",NoInAddrAny" if srun_can_bind else "")
        return {
            "ClusterName": "private",
            "SlurmctldHost": f"{socket.gethostname().partition('.')[0]}({address})",
            "SlurmctldPort": port,
            "SlurmdPort": self.slurmd_port,
            "CommunicationParameters": binding if self._bound else None,
            "SlurmUser": user,
            "SlurmdUser": user,
            "AuthInfo": f"socket={self.dir}/munge.sock",
            "StateSaveLocation": self.dir / "slurmctld",
            "SlurmctldPidFile": self.dir / "slurmctld.pid",
            "ProctrackType": "proctrack/pgid",
            "TaskPlugin": "task/none",
            "MpiDefault": "none",
            "MailProg": "/bin/true",
            "SelectType": "select/cons_tres",
            "DebugFlags": "NO_CONF_HASH",
        }

    def _shortcuts(self) -> dict[str, object]:
        """They make Slurm react in a second or two, and hide some of what a real site meets."""
        prolog = self.dir / "wait-for-nodes"
        prolog.write_text(_PROLOG.format(conf=self.slurm_conf, sinfo=shlex.quote(program("sinfo"))))
        prolog.chmod(0o755)
        return {
            "PrologSlurmctld": prolog,
            "AuthInfo": f"socket={self.dir}/munge.sock,cred_expire=15",
            "SlurmdParameters": "config_overrides",
            "SlurmctldParameters": "power_save_interval=1",
            "SchedulerParameters": "sched_interval=1,sched_min_interval=0,batch_sched_delay=0,bf_interval=2",
        }
