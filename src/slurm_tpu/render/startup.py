"""The metadata that makes a bare TPU host boot into a Slurm node."""

import base64
import gzip
import io
import ipaddress
import pwd
import tarfile
from functools import cache
from pathlib import Path

import slurm_tpu.worker
from slurm_tpu.config.schema import Config
from slurm_tpu.core.names import SliceId
from slurm_tpu.core.site import Site
from slurm_tpu.worker.settings import BOOT_LOCK, HOME, METADATA_KEY, PROGRAM, Mount, Need, Package, Settings

_DEVICES_PER_CHIP = {"tpu7x": 2}

_SCRIPT = """\
#!/bin/sh
# Joins this host to its Slurm cluster. The archive holds Python modules: read them in {home}.
set -eu
umask 022
# An older Python cannot even load the modules, which would otherwise report the failure.
/usr/bin/python3 -IS - <<'PYTHON'
import os, sys
if sys.version_info < (3, 10):
    import urllib.request as web
    failure = "python: the image has Python %d.%d, and the boot needs 3.10; " % sys.version_info[:2]
    failure += "give the pool a runtime with Ubuntu 22.04 or later"
    host = os.environ.get("GCE_METADATA_HOST") or "metadata.google.internal"
    url = "http://%s/computeMetadata/v1/instance/guest-attributes/slurm-tpu/failed" % host
    request = web.Request(url, failure.encode(), dict([("Metadata-Flavor", "Google")]), method="PUT")
    try:
        web.build_opener(web.ProxyHandler(dict())).open(request, timeout=30)
    finally:
        sys.exit("slurm-tpu: " + failure)
PYTHON
exec 9>{lock}
flock 9
mkdir -p {home}
cd {home}
base64 -d <<'END' | tar -xz
{archive}END
exec {program} boot
"""


def startup_metadata(
    config: Config,
    slice_id: SliceId,
    site: Site,
    slurm_version: str,
    now: float,
    *,
    bundle: Package | None = None,
    needs: tuple[Need, ...] = (),
) -> dict[str, str]:
    """The instance metadata for a slice. Jobs can read it, so it holds only the names of secrets."""
    worker, pool = config.worker, config.pools[slice_id.pool]
    auth_info = dict(option.partition("=")[::2] for option in site.values("AuthInfo"))
    controllers, addresses = _controllers(site)
    devices = pool.shape.chips_per_host * _DEVICES_PER_CHIP.get(pool.shape.generation, 1)
    settings = Settings(
        slice=str(slice_id),
        hosts=pool.shape.hosts,
        chips=devices if worker.check_chips else 0,
        slurm_version=slurm_version,
        controllers=controllers,
        controller_port=int(site.get("SlurmctldPort", "6817").partition("-")[0]),
        addresses=tuple((addresses | worker.hosts).items()),
        slurm_user=site.slurm_user,
        slurm_uid=_uid(site.slurm_user),
        spool_dir=site.get("SlurmdSpoolDir", "/var/spool/slurmd"),
        log_file=site.get("SlurmdLogFile"),
        pid_file=site.get("SlurmdPidFile"),
        auth=site.get("AuthType", "munge").removeprefix("auth/"),
        munge_socket=auth_info.get("socket", ""),
        key_file=str(worker.key.file or ""),
        key_secret=worker.key.secret_version(config.project),
        slurm_conf=str(worker.slurm_conf or ""),
        slurm_prefix=str(worker.slurm_prefix or ""),
        packages=tuple(Package(package.url, package.sha256) for package in worker.packages),
        bundle=bundle if worker.bundle_folder(config.project) else None,
        mounts=tuple(
            Mount(m.type, m.source, str(m.target), m.options) for m in worker.mounts_with(pool.mounts)
        ),
        script=worker.script or "",
        pool_script=pool.script or "",
        needs=needs,
        skip_node_scripts=worker.skip_node_scripts,
        renumber_admins=worker.renumber_admins,
        multislice=pool.slices_per_job > 1,
        clear_leftovers=worker.clear_leftovers,
        notice=pool.notice,
        timeout=worker.retry_time,
        ordered_at=int(now) + 1,
    )
    return {"startup-script": startup_script(), METADATA_KEY: settings.to_json()}


@cache
def startup_script() -> str:
    """The same bytes for every slice, and from every installation of one release."""
    modules = {"slurm_tpu/__init__.py": b""}
    for path in sorted(Path(slurm_tpu.worker.__file__).parent.glob("*.py")):
        modules[f"slurm_tpu/worker/{path.name}"] = path.read_bytes()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, source in modules.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(source), 10**9  # tar warns of a time of 0
            archive.addfile(entry, io.BytesIO(source))
    encoded = base64.encodebytes(gzip.compress(packed.getvalue(), mtime=0)).decode()
    return _SCRIPT.format(archive=encoded, home=HOME, lock=BOOT_LOCK, program=PROGRAM)


def _controllers(site: Site) -> tuple[tuple[str, ...], dict[str, str]]:
    """The controllers' host names and /etc/hosts entries. An address in slurm.conf may be a host name."""
    names, addresses = [], {}
    for name in site.controllers:
        address = site.controller_addresses.get(name, name)
        try:
            addresses[name] = str(ipaddress.ip_address(address))
            names.append(name)
        except ValueError:
            names.append(address)
    return tuple(names), addresses


@cache
def _uid(user: str) -> int | None:
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return None
