"""A slurmdbd and its MariaDB for a private cluster, in a directory of their own and on loopback."""

import os
import pwd
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from slurm_tpu.emulator.cluster.network import Port, answers, host_address
from slurm_tpu.emulator.cluster.processes import Daemon, program

LOOPBACK = "127.0.0.1"
LENT_LIBRARY = Path("/opt/libmariadb")
"""Where `.ci/with-slurm` puts a libmariadb that works, if the chroot's own does not."""
USER = pwd.getpwuid(os.geteuid()).pw_name


def start_slurmdbd(stack, cluster):
    """Returns the settings for the cluster's slurm.conf."""
    if not all(shutil.which(it, path=f"{os.environ['PATH']}:/usr/sbin") for it in ("slurmdbd", "mariadbd")):
        pytest.fail("slurmdbd and MariaDB are needed: run `.ci/packages accounting`")
    home = cluster.dir / "accounting"
    home.mkdir()
    database, port = (stack.enter_context(closing(Port())).number for _ in range(2))
    _start_mariadb(stack, cluster, home, database)
    munge = cluster.dir / "munge.sock"
    # Slurm can listen only on every address, or on that of the host's name, as the private slurmctld does.
    bound = host_address()
    address = bound or LOOPBACK
    settings = {
        "AuthInfo": f"socket={munge}",
        "DbdHost": "localhost",
        "DbdAddr": address,
        "DbdPort": port,
        **({"CommunicationParameters": "NoInAddrAny"} if bound else {}),
        "SlurmUser": USER,
        "PidFile": home / "slurmdbd.pid",
        "StorageType": "accounting_storage/mysql",
        "StorageHost": LOOPBACK,
        "StoragePort": database,
        "StorageUser": "slurm",
        "StoragePass": (home / "password").read_text(),
    }
    (home / "slurmdbd.conf").touch(0o600)
    (home / "slurmdbd.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    # slurmdbd looks for its file beside the one that SLURM_CONF names.
    environ = cluster.environ | {"SLURM_CONF": str(home / "slurm.conf")}
    if LENT_LIBRARY.exists():
        environ["LD_LIBRARY_PATH"] = str(LENT_LIBRARY)
    slurmdbd = Daemon([program("slurmdbd"), "-D"], cluster.log_dir / "slurmdbd.log", environ)
    stack.callback(slurmdbd.kill)
    slurmdbd.wait_until(lambda: answers((address, port)))
    return {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": address,
        "AccountingStoragePort": port,
        "AccountingStoragePass": munge,
    }


def _start_mariadb(stack, cluster, home, port):
    options = (
        *("--no-defaults", f"--datadir={home}/data", f"--user={USER}"),
        *("--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--skip-name-resolve"),
    )
    cluster.run(program("mariadb-install-db"), *options, "--skip-test-db")
    password = os.urandom(12).hex()
    (home / "password").write_text(password)
    (home / "init.sql").write_text(f"GRANT ALL ON *.* TO slurm@'{LOOPBACK}' IDENTIFIED BY '{password}';\n")
    serving = (f"--bind-address={LOOPBACK}", f"--port={port}", f"--socket={home}/mariadb.sock")
    mariadb = cluster.daemon(
        "mariadb", program("mariadbd"), *options, *serving, f"--init-file={home}/init.sql"
    )
    stack.callback(mariadb.kill)
    mariadb.wait_until(lambda: "ready for connections" in mariadb.log.read_text())
