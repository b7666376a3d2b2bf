"""The files of slurm-gcp or Cluster Toolkit as a config, with a note for whatever did not make it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from slurm_tpu.config.document import parse_document, read_bytes, text_of
from slurm_tpu.config.importing.blueprint import read_blueprint, with_variables
from slurm_tpu.config.importing.nodeset import Keys, mount_of, partition_keys, pool_of
from slurm_tpu.config.importing.settings import Deployment, Settings, Source
from slurm_tpu.config.importing.slurm_gcp import FOLDERS, read_slurm_gcp
from slurm_tpu.config.messages import TO_DO, validate
from slurm_tpu.config.rules import warnings
from slurm_tpu.config.schema import Config
from slurm_tpu.config.values import as_name
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.text import printable

_TERRAFORM = re.compile(r'^(\w+ *= *["\[{]|(module|variable) "[\w-]+" \{)', re.MULTILINE)


@dataclass(frozen=True)
class Conversion:
    text: str
    """The config, headed by the notes as comments."""
    notes: list[str]
    valid: bool


def convert(path: Path, seen: Keys | None = None) -> Conversion:
    """`path` may also be the folder of slurm-gcp's config.yaml. `seen` has the settings of this host."""
    path = path / "config.yaml" if path.is_dir() else path
    found, files = _read(path)
    if not found.nodesets:
        raise UsageError(*files[0].source.placed(files[0].source.to_dos), _why_no_nodeset(path, files[0]))
    config = _without_blanks(_config_of(found, seen or {}))
    result = validate(config)
    notes, to_dos = [], []
    for file in files:
        source = file.source
        notes += source.placed([*source.notes, *file.untaken()])
        to_dos += source.placed([*source.document.errors, *source.to_dos])
    problems = warnings(result) if isinstance(result, Config) else map(str, result)
    notes += [printable(f"to do: {note}") for note in problems]
    heading = f"Converted from {path}. Go through these notes, then run `slurm-tpu validate`."
    comments = "".join(f"# {line}\n" for line in (printable(heading), *notes))
    # No config may have this key, so one that could mean something else cannot be applied by mistake.
    body = yaml.safe_dump(
        {TO_DO: to_dos} | config if to_dos else config, sort_keys=False, allow_unicode=True, width=1000
    )
    notes += [f"to do: {item}" for item in to_dos]
    return Conversion(f"{comments}\n{body}", notes, isinstance(result, Config) and not to_dos)


def _read(path: Path) -> tuple[Deployment, list[Settings]]:
    """What the files describe, and each file's settings."""
    top = _open(path)
    if "deployment_groups" in top.names():
        found = read_blueprint(top)
        # A variable needs no note of its own: each setting that uses it is converted or gets a note.
        top.section("vars").dismiss()
        return found, [top]
    # The controller's copy of config.yaml has the folders' content already.
    folders = {key: path.parent / name for key, name in FOLDERS.items() if not top.raw(key)}
    beside = {key: [_open(file) for file in sorted(folder.glob("*.yaml"))] for key, folder in folders.items()}
    return read_slurm_gcp(top, beside), [top, *(file for files in beside.values() for file in files)]


def _open(path: Path) -> Settings:
    content = read_bytes(path)
    if path.suffix in (".tfvars", ".tf") or _TERRAFORM.search(text_of(content)):
        fix = "name the config.yaml that it deployed, from CLUSTER-files/ in the cluster's bucket"
        raise UsageError(f"{path}: is a Terraform file, which cannot be converted; {fix}")
    document = parse_document(content, str(path))
    data = document.data if isinstance(document.data, dict) else {}
    return Settings(
        with_variables(data) if "deployment_groups" in data else data, Source(str(path), document)
    )


def _why_no_nodeset(path: Path, top: Settings) -> str:
    fix = "name slurm-gcp's config.yaml or a blueprint that has one, or start afresh with `slurm-tpu init`"
    if top.has("nodeset_name"):
        return f"{path}: is a single nodeset; name the config.yaml beside its folder"
    if bucket := top.text("bucket_path"):
        fix = f"slurm-gcp keeps them in {FOLDERS['nodeset_tpu']}/ beside it, so copy all of {bucket}"
    return printable(f"{path}: has no TPU nodeset; {fix}")


def _config_of(found: Deployment, seen: Keys) -> Keys:
    pools: Keys = {}
    for name, nodeset in found.nodesets.items():
        pool = pool_of(nodeset) | {"mounts": _mounts(nodeset.settings.sections("network_storage"))}
        own_name = nodeset.settings.text("name") or name
        partitions = [partition for partition in found.partitions if name in partition.nodesets]
        first = partitions[0] if partitions else None
        # Each pool is a partition, so prefer the partition's name, which job scripts already use.
        wanted = first.name if first and first.name and first.nodesets == [name] else own_name
        pool_name = _free_name(wanted, pools)
        pools[pool_name] = pool | (partition_keys(first) if first else {})
        for other in partitions[1:]:
            if partition_keys(other) != partition_keys(partitions[0]):
                other.settings.to_do(f"also has {own_name}, with other settings; a pool is one partition")
        for other in partitions:
            if other.name != pool_name:
                other.settings.note(f"for {own_name}, jobs now name partition {pool_name}, not {other.name}")
    return {
        "cluster": as_name(found.cluster) if found.cluster else seen.get("cluster"),
        "project": found.project,
        "slurm": seen.get("slurm"),
        "worker": seen.get("worker", {}) | {"mounts": _mounts(found.storage)},
        "pools": pools,
    }


def _free_name(wanted: str, taken: Keys) -> str:
    name = as_name(wanted)
    while name in taken or name == "default":
        name += "-tpu"
    return name


def _mounts(storages: list[Settings]) -> list[Keys]:
    by_target: dict[str, Keys] = {}
    for storage in storages:
        if (mount := mount_of(storage)) and by_target.setdefault(mount["target"], mount) != mount:
            storage.to_do("not carried over: another mount has the same target")
    return list(by_target.values())


def _without_blanks(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if isinstance(value, dict):
        # The value of a label or of metadata may be empty.
        kept = {
            key: it if key in ("labels", "metadata") else _without_blanks(it) for key, it in value.items()
        }
        return {key: item for key, item in kept.items() if item}
    return value
