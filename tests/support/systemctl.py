#!/usr/bin/python3 -S
"""Stands in for systemctl on an emulated host, where it is installed under that name.

It runs the real unit files, obeying their commands, environment, user, condition and stop order.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

RUNNING = Path("/run/units")
ENABLED = Path("/etc/systemd/system/multi-user.target.wants")
JOBS = "slurmstepd.scope"


def settings(unit):
    """The words of each key."""
    file = next(f for top in ("/etc", "/lib") if (f := Path(top, "systemd/system", unit)).exists())
    found = {}
    for line in file.read_text().splitlines():
        key, _, value = line.partition("=")
        if key.isalpha() and key != "Description":
            found.setdefault(key, []).extend(shlex.split(value.replace("%%", "%")))
    return found


def main_pid(unit):
    with contextlib.suppress(OSError):
        pid = int((RUNNING / unit).read_text())
        if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z":
            return pid
    return None


def start(unit):
    keys = settings(unit)
    if main_pid(unit) or not all(Path(path).exists() for path in keys.get("ConditionPathExists", [])):
        return
    pairs = ["PATH=/usr/local/bin:/usr/sbin:/usr/bin", *keys.get("Environment", [])]
    for file in keys.get("EnvironmentFile", []):
        with contextlib.suppress(FileNotFoundError):
            pairs += shlex.split(Path(file.lstrip("-")).read_text(), comments=True)
    environment = dict(pair.split("=", 1) for pair in pairs)
    command = []
    for word in keys["ExecStart"]:
        command += environment.get(word[1:], "").split() if word.startswith("$") else [word]
    user = keys.get("User", ["root"])[0]
    for folder in keys.get("RuntimeDirectory", []):
        subprocess.run(["install", "-d", "-o", user, f"/run/{folder}"], check=True)
    with Path(f"/var/log/{unit}.log").open("a") as log:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=keys.get("WorkingDirectory", ["/"])[0],
            user=user,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    forks = keys.get("Type") == ["forking"]
    if forks and process.wait(30):
        sys.exit(f"Job for {unit} failed: {Path(log.name).read_text()}")
    (RUNNING / unit).write_text(Path(keys["PIDFile"][0]).read_text() if forks else str(process.pid))


def stop(unit):
    if unit == JOBS:
        # As an ordinary user, -1 reaches that user's processes, and only those of this PID namespace.
        for uid in {folder.stat().st_uid for folder in Path("/proc").glob("[0-9]*")}:
            if uid >= 1000:
                subprocess.run(["sh", "-c", "kill -TERM -1"], user=uid, check=False)
    elif pid := main_pid(unit):
        os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + int(settings(unit).get("TimeoutStopSec", [20])[0])
        while main_pid(unit) and time.monotonic() < deadline:
            time.sleep(0.02)


def enable(unit):
    if settings(unit)["WantedBy"] == ["multi-user.target"]:
        ENABLED.mkdir(exist_ok=True)
        (ENABLED / unit).unlink(missing_ok=True)
        (ENABLED / unit).symlink_to(f"../{unit}")


def power_off():
    """The jobs get SIGTERM as early as the units' order allows."""
    units = sorted(file.name for file in RUNNING.iterdir())
    after = {JOBS: [], **{unit: settings(unit).get("After", []) for unit in units}}
    while after:
        unit = next(unit for unit in after if not any(unit in earlier for earlier in after.values()))
        stop(unit)
        del after[unit]


if __name__ == "__main__":
    if not Path("/run/emulated-host").exists():
        sys.exit("this stand-in runs only on an emulated host")
    RUNNING.mkdir(exist_ok=True)
    with Path("/var/log/systemctl-calls").open("a") as calls:
        print(*sys.argv[1:], file=calls)
    verb, *names = (word for word in sys.argv[1:] if word != "--no-block")
    if verb == "poweroff":
        power_off()
    elif verb == "default":
        for enabled in ENABLED.glob("slurm*"):
            start(enabled.name)
    elif verb != "daemon-reload":
        for name in names:
            {"start": start, "stop": stop, "enable": enable}[verb](name)
