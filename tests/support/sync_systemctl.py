"""Stands in for systemctl as Ansible calls it. `start` really runs the unit's command, as its user.

Copied to a directory that holds the units and its own state, it touches nothing else.
"""

import os
import pwd
import shlex
import signal
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def start(unit):
    keys = dict(line.split("=", 1) for line in (HERE / unit).read_text().splitlines() if "=" in line)
    user = pwd.getpwnam(keys["User"])
    account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    environment = dict(pair.split("=", 1) for pair in shlex.split(keys["Environment"]))
    with (HERE / "journal").open("a") as journal:
        process = subprocess.Popen(
            shlex.split(keys["ExecStart"]),
            env=environment | {"PATH": "/usr/bin:/bin"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=journal,
            stderr=journal,
            **account,
        )
    (HERE / "pid").write_text(str(process.pid))


def stop():
    if (HERE / "pid").exists():
        os.kill(int((HERE / "pid").read_text()), signal.SIGTERM)
        (HERE / "pid").unlink()


def main(verb, unit="", *_):
    if verb == "show":
        print(f"LoadState={'loaded' if (HERE / unit).exists() else 'not-found'}")
        print(f"ActiveState={'active' if (HERE / 'pid').exists() else 'inactive'}")
    elif verb == "is-enabled":
        print("enabled" if (HERE / "enabled").exists() else "disabled")
        sys.exit(not (HERE / "enabled").exists())
    elif verb == "enable":
        (HERE / "enabled").touch()
    elif verb == "disable":
        (HERE / "enabled").unlink()
    elif verb in ("start", "restart", "stop"):
        stop()
        if verb != "stop":
            start(unit)
    elif verb != "daemon-reload":
        sys.exit(f"this stand-in does not know {verb}")


if __name__ == "__main__":
    main(*sys.argv[1:])
