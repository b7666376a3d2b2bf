"""Where slurm-gcp's config.yaml and a Cluster Toolkit blueprint keep their nodesets and partitions."""

import re

from slurm_tpu.config.document import LARGEST_FILE
from slurm_tpu.config.importing.settings import Deployment, Partition, Settings

_MODULE = re.compile(r"schedmd-slurm-gcp-v6-([a-z-]+)/?(\?.*)?$")
_TPU_MACHINE = re.compile(r"ct[0-9]|tpu[0-9]")
_VARIABLE = re.compile(r"(?<!\\)\$\(\s*vars\.([\w.-]+)\s*\)")
_LONGEST_EXPANSION = 4096


def read_slurm_gcp(top: Settings) -> Deployment:
    found = Deployment(top.text("slurm_cluster_name"), top.text("project", "project_id"))
    found.storage = top.sections("network_storage")
    for kind in ("nodeset_tpu", "nodeset"):
        for nodeset in top.sections(kind):
            if kind == "nodeset_tpu" or _has_tpus(nodeset):
                found.nodesets[nodeset.text("nodeset_name") or str(nodeset.path[-1])] = nodeset
            else:
                _leave_out(nodeset, "it has no TPUs")
    for partition in top.sections("partitions"):
        members = partition.texts("partition_nodeset_tpu") + partition.texts("partition_nodeset")
        name = partition.text("partition_name") or str(partition.path[-1])
        _add_partition(Partition(name, partition, members), partition, found)
    return found


def read_blueprint(top: Settings) -> Deployment:
    """A module inherits each of `vars` that has the name of one of its settings."""
    top.text("blueprint_name")
    variables = top.section("vars")
    found = Deployment(variables.text("slurm_cluster_name", "deployment_name"), variables.text("project_id"))
    modules = []
    for group in top.sections("deployment_groups"):
        group.text("group")
        modules += group.sections("modules")
    kinds = {module: _kind(module) for module in modules}
    for module in sorted(modules, key=lambda module: kinds[module] == "partition"):
        kind, name = kinds[module], module.text("id") or ""
        settings = module.section("settings", inherited=variables)
        if kind == "nodeset-tpu" or (kind == "nodeset" and _has_tpus(settings)):
            found.nodesets[name] = settings
            if used := ", ".join(module.texts("use")):
                message = f"not carried over; fill in the subnetwork, account or mounts that came from {used}"
                module.note(message, "use")
        elif kind == "partition":
            partition = Partition(settings.text("partition_name"), settings, module.texts("use"))
            _add_partition(partition, module, found)
        else:
            if kind == "controller":
                found.cluster = settings.text("slurm_cluster_name") or found.cluster
                found.storage = settings.sections("network_storage")
            _leave_out(module, f"module {name} has no TPUs")
    return found


def with_variables(blueprint: dict[str, object]) -> object:
    """The blueprint with each `$(vars.NAME)` replaced. One that is circular or huge stays as it is."""
    budget = 8 * LARGEST_FILE

    def look_up(name: str, within: tuple[str, ...]) -> object:
        value = blueprint.get("vars")
        for part in name.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return None if name in within or len(within) > 8 or budget < 0 else resolve(value, (*within, name))

    def resolve(value: object, within: tuple[str, ...]) -> object:
        nonlocal budget
        budget -= 100 + (len(value) if isinstance(value, str) else 0)
        if isinstance(value, dict):
            return {key: resolve(item, within) for key, item in value.items()}
        if isinstance(value, list):
            return [resolve(item, within) for item in value]
        if not isinstance(value, str):
            return value
        if whole := _VARIABLE.fullmatch(value):
            return value if (found := look_up(whole[1], within)) is None else found
        return _VARIABLE.sub(lambda match: _text_or(look_up(match[1], within), match[0]), value)

    return resolve(blueprint, ())


def _text_or(value: object, otherwise: str) -> str:
    return value if isinstance(value, str) and len(value) <= _LONGEST_EXPANSION else otherwise


def _kind(module: Settings) -> str:
    match = _MODULE.search(module.text("source") or "")
    return match[1] if match else ""


def _has_tpus(nodeset: Settings) -> bool:
    return bool(_TPU_MACHINE.match(nodeset.text("machine_type") or ""))


def _add_partition(partition: Partition, written: Settings, found: Deployment) -> None:
    if any(name in found.nodesets for name in partition.nodesets):
        found.partitions.append(partition)
    else:
        _leave_out(written, f"partition {partition.name} has no TPUs")


def _leave_out(settings: Settings, why: str) -> None:
    settings.dismiss()
    settings.note(f"not carried over: {why}")
