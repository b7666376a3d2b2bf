"""A whole file of slurm-gcp or Cluster Toolkit as a config, with a note for whatever did not make it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from slurm_tpu.config.document import parse_document, read_bytes
from slurm_tpu.config.fields import KeyProblem
from slurm_tpu.config.importing.formats import read_blueprint, read_slurm_gcp, with_variables
from slurm_tpu.config.importing.nodeset import Keys, mount_of, partition_keys, pool_of
from slurm_tpu.config.importing.settings import Deployment, Settings
from slurm_tpu.config.messages import validate
from slurm_tpu.config.rules import warnings
from slurm_tpu.config.schema import Config
from slurm_tpu.config.values import as_name
from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.text import printable


@dataclass(frozen=True)
class Conversion:
    text: str
    """The config, headed by the notes as comments."""
    notes: list[str]
    valid: bool


def convert(path: Path) -> Conversion:
    document = parse_document(read_bytes(path), str(path))
    data = document.data if isinstance(document.data, dict) else {}
    is_blueprint = "deployment_groups" in data
    remarks: list[KeyProblem] = []
    top = Settings(with_variables(data) if is_blueprint else data, remarks)
    found = read_blueprint(top) if is_blueprint else read_slurm_gcp(top)
    if not found.nodesets:
        fix = "name slurm-gcp's config.yaml or a Cluster Toolkit blueprint that has one"
        raise UsageError(f"{path}: has no TPU nodeset; {fix}, or start afresh with `slurm-tpu init`")
    config = _without_blanks(_config_of(found))
    # A variable needs no note of its own: each setting that uses it is converted or gets a note.
    top.section("vars").dismiss()
    placed = document.by_line([*document.errors, *remarks, *top.untaken()])
    result = validate(config)
    to_do = warnings(result) if isinstance(result, Config) else map(str, result)
    notes = [printable(f"{path}:{line}: {note}") for line, note in placed]
    notes += [printable(f"to do: {note}") for note in to_do]
    heading = f"Converted from {path}. Go through these notes, then run `slurm-tpu validate`."
    body = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    comments = "".join(f"# {line}\n" for line in (printable(heading), *notes))
    return Conversion(f"{comments}\n{body}", notes, isinstance(result, Config))


def _config_of(found: Deployment) -> Keys:
    pools: Keys = {}
    for name, nodeset in found.nodesets.items():
        pool = pool_of(nodeset)
        own_name = nodeset.text("name") or name
        partitions = [partition for partition in found.partitions if name in partition.nodesets]
        first = partitions[0] if partitions else None
        # Each pool is a partition, so prefer the partition's name, which job scripts already use.
        wanted = first.name if first and first.name and first.nodesets == [name] else own_name
        pool_name = _free_name(wanted, pools)
        pools[pool_name] = pool | (partition_keys(first.settings) if first else {})
        for other in partitions:
            if other.name != pool_name:
                other.settings.note(f"for {own_name}, jobs now name partition {pool_name}, not {other.name}")
    return {
        "cluster": found.cluster and as_name(found.cluster),
        "project": found.project,
        "worker": {"mounts": _mounts(found)},
        "pools": pools,
    }


def _free_name(wanted: str, taken: Keys) -> str:
    name = as_name(wanted)
    while name in taken or name == "default":
        name += "-tpu"
    return name


def _mounts(found: Deployment) -> list[Keys]:
    own = [storage for nodeset in found.nodesets.values() for storage in nodeset.sections("network_storage")]
    by_target: dict[str, Keys] = {}
    for storage in found.storage + own:
        if not (mount := mount_of(storage)):
            continue
        if by_target.setdefault(mount["target"], mount) != mount:
            storage.note("not carried over: another mount has the same target")
        elif storage in own and len(found.nodesets) > 1:
            storage.note("is now mounted in every pool")
    return list(by_target.values())


def _without_blanks(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _without_blanks(item))}
    return value
