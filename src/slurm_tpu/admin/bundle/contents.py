"""Finding this machine's Slurm and munge, with their plugins and libraries."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slurm_tpu.core.errors import Error, Problem
from slurm_tpu.core.site import USUAL_BIN_DIRS, Site
from slurm_tpu.slurm.version import version_printed_by
from slurm_tpu.worker.versions import version_in

_DAEMONS = ("slurmd", "slurmstepd")
_COMMANDS = ("scontrol", "sinfo", "squeue", "srun")
_OTHER_COMMANDS = ("sacct", "salloc", "sattach", "sbatch", "sbcast", "scancel", "sstat")
_NSS_SLURM = "libnss_slurm.so.2"
_UNUSED_PLUGINS = re.compile(
    # Libraries, what only the controller's daemons load, and what drives GPUs.
    r"lib|(accounting_storage_mysql|burst_buffer|job_submit|jobcomp|openapi|rest_auth|sched)[_.]"
    r"|gpu_(?!generic)"
)
_GLIBC = re.compile(r"lib(c|m|mvec|dl|pthread|rt|resolv|util|anl)\.so\.\d")
_THE_WORKERS_OWN = re.compile(r"lib(pam|pam_misc|audit|cap-ng)\.so")
"""PAM must be the one that knows where the worker's PAM modules are."""
_ELSEWHERE = (
    "install that, or run `slurm-tpu bundle --out FILE` on a compute node and then "
    "`slurm-tpu bundle --from FILE --upload` here"
)

_Links = dict[str, Path | None]
"""The libraries that a file loads, by name. None for one that is not found."""


@dataclass(frozen=True)
class Contents:
    version: str
    programs: Mapping[str, Path]
    """Like the next three, by their paths in the archive."""
    libraries: Mapping[str, Path]
    glibc: Mapping[str, Path]
    static: Mapping[str, Path]
    """Programs that run anywhere as they are."""
    plugin_dirs: Sequence[str]
    loader: str
    notes: Sequence[str]


def find_contents(site: Site, bin_dir: Path | None) -> Contents:
    """Raises an Error that names all that is missing."""
    path = _search_path(bin_dir)
    munge = () if site.get("AuthType").endswith("slurm") else ("munged",)
    wanted = dict.fromkeys((*_DAEMONS, *munge), "sbin") | dict.fromkeys(_COMMANDS + _OTHER_COMMANDS, "bin")
    found = {name: Path(it) for name in wanted if (it := shutil.which(name, path=path))}
    if missing := [name for name in (*_DAEMONS, *munge, *_COMMANDS) if name not in found]:
        raise Error(Problem(f"this machine has no {', '.join(missing)} (looked in {path})", _ELSEWHERE))

    links: _Links = {}
    for program in found.values():
        links |= _complete(program, _ldd(program))
    loader = next(name for name in links if name.startswith("/"))
    plugin_dirs = _plugin_dirs(site, found["slurmd"], links)
    modules = {
        f"plugins/{number}/{plugin.name}": plugin
        for number, folder in enumerate(plugin_dirs)
        for plugin in sorted(Path(folder).glob("*.so"))
        if plugin.exists() and not _UNUSED_PLUGINS.match(plugin.name)
    }
    if nss := _nss_slurm(plugin_dirs, links):
        modules[f"lib/{_NSS_SLURM}"] = nss
    notes = []
    for name, module in list(modules.items()):
        own = _ldd(module)
        if lacking := [library for library in own if not (own[library] or links.get(library))]:
            notes.append(f"{module.name} is left out, as this machine has no {', '.join(lacking)}")
            del modules[name]
        else:
            links = own | links

    libraries = {name: file for name, file in links.items() if file and not name.startswith("/")}
    # A worker's own libraries may ask for a part of glibc that Slurm does not use.
    glibc = {it.name: it for it in libraries["libc.so.6"].parent.iterdir() if _GLIBC.fullmatch(it.name)}
    others = {
        name: it for name, it in libraries.items() if name not in glibc and not _THE_WORKERS_OWN.match(name)
    }
    return Contents(
        version=_version(found),
        programs={f"{wanted[name]}/{name}": file for name, file in found.items()},
        libraries={f"lib/{name}": file for name, file in others.items()} | modules,
        glibc={f"glibc/{name}": file for name, file in (glibc | {"ld.so": Path(loader)}).items()},
        static=_gcsfuse(path),
        plugin_dirs=plugin_dirs,
        loader=loader,
        notes=notes,
    )


def _search_path(bin_dir: Path | None) -> str:
    """Each folder of commands, and then the `sbin` beside it, which an ordinary PATH lacks."""
    folders = [*filter(None, [bin_dir, *os.environ.get("PATH", "").split(os.pathsep)]), *USUAL_BIN_DIRS]
    return os.pathsep.join(
        dict.fromkeys(str(it) for bin in folders for it in (bin, Path(bin).parent / "sbin"))
    )


def _version(programs: Mapping[str, Path]) -> str:
    slurmd, sinfo = (version_in(version_printed_by(it, programs[it].parent)) for it in ("slurmd", "sinfo"))
    if not slurmd or slurmd != sinfo:
        versions = (
            f"{programs['slurmd']} is {slurmd or 'silent'}, but {programs['sinfo']} is {sinfo or 'silent'}"
        )
        raise Error(Problem(versions, "set slurm.bin_dir to the commands of the Slurm that the cluster runs"))
    return slurmd


def _ldd(file: Path) -> _Links:
    """The loader is listed under its path."""
    environ = os.environ | {"LC_ALL": "C", "LD_PRELOAD": ""}
    try:
        printed = subprocess.run(
            ["ldd", file], env=environ, capture_output=True, text=True, timeout=60
        ).stdout
    except subprocess.TimeoutExpired:
        raise Error(f"ldd did not finish with {file}; check the storage that it is on") from None
    links: _Links = {}
    for name, arrow, place in re.findall(r"(?m)^\t(\S+)( => )?(.*?)(?: ?\(0x\w+\))?$", printed):
        if arrow or name.startswith("/"):
            links[name] = None if place == "not found" else Path(place or name)
    return links


def _complete(program: Path, links: _Links) -> _Links:
    if "libc.so.6" not in links:
        fix = "put the folder of the real program first on PATH, or in slurm.bin_dir"
        raise Error(Problem(f"{program} is a script, or is not linked with glibc", fix))
    if lacking := [name for name, file in links.items() if not file]:
        raise Error(Problem(f"{program} needs {', '.join(lacking)}, which this machine lacks", _ELSEWHERE))
    return links


def _plugin_dirs(site: Site, slurmd: Path, links: _Links) -> list[str]:
    if named := [folder for folder in site.get("PluginDir").split(":") if folder]:
        if absent := [folder for folder in named if not Path(folder).is_dir()]:
            raise Error(Problem(f"this machine has no {', '.join(absent)} (PluginDir)", _ELSEWHERE))
        return named
    # Slurm installs this library among its plugins, unless it was built without one.
    library = links.get("libslurmfull.so")
    folders = [library.parent] if library else sorted(slurmd.resolve().parents[1].glob("lib*/slurm"))
    if not folders:
        raise Error(Problem(f"cannot find the plugins of {slurmd}", "name their folder as PluginDir"))
    return [str(folders[0])]


def _nss_slurm(plugin_dirs: Iterable[str], links: _Links) -> Path | None:
    folders = [Path(folder).parent for folder in plugin_dirs] + [it.parent for it in links.values() if it]
    return next((file for folder in folders if (file := folder / _NSS_SLURM).exists()), None)


def _gcsfuse(path: str) -> dict[str, Path]:
    found = {it: shutil.which(Path(it).name, path=path) for it in ("bin/gcsfuse", "sbin/mount.gcsfuse")}
    return {name: Path(file) for name, file in found.items() if file} if all(found.values()) else {}
