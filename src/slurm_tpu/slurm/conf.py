"""Reading slurm.conf. `scontrol show config` needs a running slurmctld, and mixes our settings in."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from slurm_tpu.core.errors import Error
from slurm_tpu.core.site import GRES_CONF, INCLUDE_NAME, SHARED_FILES, TOPOLOGY_CONF, Line, Site
from slurm_tpu.slurm.files import decoded
from slurm_tpu.worker.conf_syntax import files_at, included_by, lines_in, pairs_in

_OUR_INCLUDE: Line = {"include": INCLUDE_NAME}
_NOT_SETTINGS = ("nodeset", "downnodes", "frontendname")


def read_site(slurm_conf: Path) -> Site:
    """Everything in slurm.conf and the files that it includes, except for our own include."""
    settings: dict[str, str] = {}
    controllers: dict[str, str] = {}
    records: dict[str, list[Line]] = {"nodename": [], "partitionname": []}
    defaults: dict[str, dict[str, str]] = {kind: {} for kind in records}
    includes_us, late = False, set[str]()
    for line in _lines(slurm_conf, settings):
        kind = next(iter(line))
        if line is _OUR_INCLUDE:
            includes_us = True
        elif kind in records and line[kind].upper() == "DEFAULT":
            defaults[kind].update(line)
        elif kind in records:
            records[kind].append({**defaults[kind], **line})
        elif kind not in _NOT_SETTINGS:
            settings.update(line)
            late.update(line if includes_us else ())
            controllers |= _hosts(line.get("slurmctldhost", ""))
    if not controllers:
        for name, address in (("controlmachine", "controladdr"), ("backupcontroller", "backupaddr")):
            controllers |= dict.fromkeys(_hosts(settings.get(name, "")), settings.get(address, ""))
    if not settings.get("slurmdport", "0").isdecimal():
        raise Error(f"{slurm_conf}: SlurmdPort={settings['slurmdport']} is not a port number")
    return Site(
        controllers=tuple(controllers),
        controller_addresses={name: address for name, address in controllers.items() if address},
        settings=settings,
        nodes=tuple(records["nodename"]),
        partitions=tuple(records["partitionname"]),
        node_defaults=defaults["nodename"],
        partition_defaults=defaults["partitionname"],
        includes_us=includes_us,
        set_after_include=frozenset(late),
        slurm_conf=slurm_conf.absolute(),
    )


def read_site_with_files(slurm_conf: Path) -> Site:
    """What rendering needs. The hooks do without these files, which may be large or private."""
    paths = (slurm_conf.with_name(name) for name in SHARED_FILES)
    site, files = read_site(slurm_conf), {path.name: _read(path) for path in paths if path.exists()}

    def lines(name: str) -> tuple[Line, ...]:
        return tuple(_lines(slurm_conf.with_name(name), site.settings)) if name in files else ()

    topology = lines(TOPOLOGY_CONF) if site.get("TopologyPlugin") else ()
    return replace(site, files=files, topology=topology, gres=lines(GRES_CONF))


def our_include(slurm_conf: Path) -> Site:
    """What our own file says. It is empty until the config is applied."""
    path = slurm_conf.with_name(INCLUDE_NAME)
    return read_site(path) if path.exists() else Site()


def _hosts(value: str) -> dict[str, str]:
    """Each name in `name(address),name`, with its address or nothing."""
    return dict(host.removesuffix(")").partition("(")[::2] for host in value.split(",") if host)


def _read(path: Path) -> str:
    try:
        return decoded(path.read_bytes())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error


def _lines(path: Path, settings: Line, parents: tuple[Path, ...] = ()) -> Iterator[Line]:
    """`settings` holds what has been read so far: `%c` in an include's name is the ClusterName."""
    if path.resolve() in parents:
        raise Error(f"{path} includes itself")
    for line in lines_in(_read(path)):
        if include := included_by(line, settings.get("clustername", "")):
            for file in files_at(path.parent / include):
                if file.name == INCLUDE_NAME:
                    yield _OUR_INCLUDE
                else:
                    yield from _lines(file, settings, (*parents, path.resolve()))
        elif pairs := pairs_in(line):
            yield pairs
