"""Where a Cluster Toolkit blueprint keeps its nodesets and partitions, and the defaults of their modules."""

import re

from slurm_tpu.config.document import LARGEST_FILE
from slurm_tpu.config.importing.settings import Deployment, Nodeset, Partition, Settings, has_tpus, leave_out

_MODULE = re.compile(r"(?:schedmd-slurm-gcp-v6-|modules/network/)([a-z-]+)/?(\?.*)?$")
_VARIABLE = re.compile(r"(?<!\\)\$\(\s*vars\.([\w.-]+)\s*\)")
_NODESET_OUTPUT = re.compile(r"([\w-]+)\.nodeset")
_LONGEST_EXPANSION = 4096

_OF_BOTH_NODESETS = (
    "project_id", "zone", "node_count_static", "node_count_dynamic_max", "preemptible", "enable_public_ips",
    "disable_public_ips", "subnetwork_self_link", "service_account", "service_account_email",
    "service_account_scopes", "network_storage",
)  # fmt: skip
_INPUTS = {
    "nodeset-tpu": (
        *_OF_BOTH_NODESETS, "node_type", "accelerator_config", "tf_version", "preserve_tpu", "reserved",
        "data_disks", "docker_image",
    ),
    "nodeset": (
        *_OF_BOTH_NODESETS, "machine_type", "accelerator_topology", "zones", "enable_spot_vm", "dws_flex",
        "reservation_name", "future_reservation", "tags", "metadata", "disk_size_gb", "disk_type",
        "instance_image", "instance_properties", "access_config", "additional_networks", "additional_disks",
        "disk_encryption_key", "enable_confidential_vm", "enable_shielded_vm", "resource_manager_tags",
    ),
    "partition": (
        "partition_name", "partition_conf", "is_default", "exclusive", "suspend_time", "resume_timeout",
    ),
    "controller": ("slurm_cluster_name", "network_storage"),
    "vpc": ("deployment_name", "network_name", "subnetwork_name", "subnetworks"),
    "pre-existing-vpc": ("project_id", "network_name", "subnetwork_name"),
}  # fmt: skip
"""A module inherits each of `vars` that is one of its inputs, and no other. We read these."""
_DEFAULTS = {"nodeset-tpu": {"tf_version": "2.14.0"}, "nodeset": {"node_count_dynamic_max": "10"}}
_NETWORKS = ("vpc", "pre-existing-vpc")


def read_blueprint(top: Settings) -> Deployment:
    top.text("blueprint_name")
    variables = top.section("vars")
    found = Deployment(variables.text("slurm_cluster_name", "deployment_name"), variables.text("project_id"))
    modules = []
    for group in top.sections("deployment_groups"):
        group.text("group")
        modules += group.sections("modules")
    by_id = {module.text("id"): module for module in modules}
    networks = set()
    # Nodesets come first, since the other modules matter only for what they give to them.
    for module in sorted(modules, key=lambda module: not _kind(module).startswith("nodeset")):
        kind, name, settings = _kind(module), module.text("id") or "", _settings(module, variables)
        if kind == "nodeset-tpu" or (kind == "nodeset" and has_tpus(settings)):
            nodeset = Nodeset(settings, kind == "nodeset", dict(_DEFAULTS[kind]))
            found.add_nodeset(name, nodeset)
            if nodeset.on_compute:
                nodeset.labels = variables.pairs("labels")
            for used in module.texts("use"):
                if _use_network(nodeset, by_id.get(used), variables, found.project):
                    networks.add(used)
                else:
                    fix = "fill in the subnetwork, account, mounts or script"
                    module.to_do(f"not carried over: {fix} that came from {used}", "use")
        elif kind == "partition":
            found.add_partition(_partition(module, settings), module)
        elif kind == "controller":
            found.cluster = settings.text("slurm_cluster_name") or found.cluster
            found.storage = settings.sections("network_storage")
            leave_out(module, "it is the controller; add the file systems that it shared to worker.mounts")
        elif name in networks:
            module.dismiss()
            module.note("the pools use this network, which goes if the deployment that made it is destroyed")
        else:
            leave_out(module, f"module {name} has no TPUs")
    return found


def _settings(module: Settings, variables: Settings) -> Settings:
    settings = module.section("settings")
    settings.inherit(variables, _INPUTS.get(_kind(module), ()))
    return settings


def _partition(module: Settings, settings: Settings) -> Partition:
    """Its nodesets are those that it uses, and those that a setting names as `$(ID.nodeset)`."""
    members = module.texts("use")
    for key in ("nodeset", "nodeset_tpu"):
        if settings.take(key):
            members += _NODESET_OUTPUT.findall(str(settings.raw(key)))
    return Partition(
        settings.text("partition_name"), settings, members, settings.flag("exclusive") is not False
    )


def _use_network(nodeset: Nodeset, module: Settings | None, variables: Settings, project: str | None) -> bool:
    """Whether it is one of the Toolkit's network modules, whose names follow from the blueprint."""
    if module is None or _kind(module) not in _NETWORKS:
        return False
    if nodeset.settings.has("subnetwork_self_link") or "subnetwork" in nodeset.defaults:
        return True
    settings = _settings(module, variables)
    if settings.text("project_id") not in (None, project):
        return False
    network, subnetwork = settings.text("network_name"), settings.text("subnetwork_name")
    if _kind(module) == "vpc":
        prefix = (settings.text("deployment_name") or "").replace("_", "-")
        listed = next((it.text("subnet_name") for it in settings.sections("subnetworks")), None)
        network, subnetwork = network or f"{prefix}-net", listed or subnetwork or f"{prefix}-primary-subnet"
    nodeset.defaults |= {"network": network or "default", "subnetwork": subnetwork or network or "default"}
    return True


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
