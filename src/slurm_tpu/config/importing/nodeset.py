"""A nodeset's settings as a pool's. slurm-gcp and Cluster Toolkit have different names for some."""

import re
from typing import Any

from slurm_tpu.config.fields import written_duration
from slurm_tpu.config.importing.settings import Settings
from slurm_tpu.config.values import PARTITION_OPTIONS
from slurm_tpu.core.accelerators import GENERATIONS, Shape, ShapeError, shape_of, shapes

Keys = dict[str, Any]

_MACHINES = {
    host.machine_type: (name, chips)
    for name, generation in GENERATIONS.items()
    for chips, host in generation.hosts.items()
}
_IMAGE_ADVICE = "not carried over: workers boot Google's own image; see the worker section for their set-up"


def pool_of(nodeset: Settings) -> Keys:
    """Keys without a value are None or empty."""
    pool = _accelerator(nodeset)
    try:
        shape = shape_of(pool["accelerator"] or "", pool["topology"])
    except ShapeError:
        shape = None
    pool["zones"] = list(dict.fromkeys(filter(None, [nodeset.text("zone"), *nodeset.texts("zones")])))
    pool |= _counts(nodeset, shape) | _capacity(nodeset) | _machine(nodeset)
    hosts = shape.hosts if shape else 1
    if nodeset.flag("preserve_tpu"):
        if hosts == 1 and pool["capacity"] != "spot":
            pool["when_idle"] = "stop"
        else:
            nodeset.note("not carried over: such a slice cannot be stopped", "preserve_tpu")
    disks, alone = nodeset.texts("data_disks"), hosts * pool["slices"] == 1
    pool["data_disks"] = [{"source": disk, "mode": "read-write" if alone else "read-only"} for disk in disks]
    if disks and not alone:
        nodeset.note("made read-only, since several hosts attach them", "data_disks")
    for key in ("docker_image", "instance_image"):
        if nodeset.take(key):
            nodeset.note(_IMAGE_ADVICE, key)
    return pool


def partition_keys(partition: Settings) -> Keys:
    conf = partition.section("partition_conf")
    idle = conf.number("SuspendTime") if "SuspendTime" in conf else partition.number("suspend_time")
    boot = conf.number("ResumeTimeout") or partition.number("resume_timeout")
    known = {option.lower() for option in PARTITION_OPTIONS}
    options = {key: conf.text(key) for key in conf.names() if str(key).lower() in known}
    return {
        "idle_time": None if idle is None else written_duration(max(idle, 1)),
        "boot_timeout": boot and written_duration(boot),
        "partition": ({"Default": "YES"} if partition.flag("is_default") else {}) | options,
    }


def mount_of(storage: Settings) -> Keys | None:
    kind, server, remote = storage.text("fs_type"), storage.text("server_ip"), storage.text("remote_mount")
    target = storage.text("local_mount")
    # $controller stands for slurm-gcp's own controller.
    if not (remote and target and (kind == "gcsfuse" or (kind == "nfs" and server and "$" not in server))):
        storage.dismiss()
        storage.note(f"not carried over; mount {target} in worker.mounts or worker.script")
        return None
    return {
        "type": kind,
        "source": f"{server}:{remote}" if kind == "nfs" else remote,
        "target": target,
        "options": (storage.text("mount_options") or "").replace(",", " ").split(),
    }


def _accelerator(nodeset: Settings) -> Keys:
    machine = nodeset.text("machine_type") if "node_type" not in nodeset else None
    if machine in _MACHINES and machine:
        return _on_compute(machine, nodeset)
    config, version = nodeset.section("accelerator_config"), nodeset.text("tf_version")
    generation = config.text("version")
    return {
        "accelerator": generation.lower() if generation else nodeset.text("node_type") or machine,
        "topology": config.text("topology") if generation else None,
        "runtime": f"tpu-vm-tf-{version}" if version and re.match(r"[0-9]", version) else version,
    }


def _on_compute(machine: str, nodeset: Settings) -> Keys:
    generation, chips = _MACHINES[machine]
    topology = nodeset.text("accelerator_topology")
    one_host = next(shape for shape in shapes(generation) if shape.chips == chips)
    if "compute" not in one_host.apis:
        nodeset.note(f"slurm-tpu creates {generation} through the TPU API instead", "machine_type")
    return {
        "accelerator": generation if topology else one_host.type,
        "topology": topology,
        "api": "compute" if "compute" in one_host.apis else None,
    }


def _counts(nodeset: Settings, shape: Shape | None) -> Keys:
    """A nodeset counts hosts, and its static ones come on top of the others."""
    key, hosts = "node_count_dynamic_max", shape.hosts if shape else 1
    static, dynamic = nodeset.number("node_count_static") or 0, nodeset.number(key)
    total = static + (dynamic or 0)
    slices, static_slices = max(1, total // hosts), static // hosts
    if not shape:
        nodeset.note("counts hosts; divide slices by the hosts of a slice", key)
    elif dynamic is None or total != slices * hosts or static % hosts:
        message = f"{total} hosts became {slices} x {shape.type}, {static_slices} of them static; check it"
        nodeset.note(message, key)
    return {"slices": slices, "static_slices": static_slices}


def _capacity(nodeset: Settings) -> Keys:
    flex, reservation = nodeset.section("dws_flex"), nodeset.text("reservation_name")
    keys: Keys = {"capacity": None}
    if flex.flag("enabled"):
        longest = flex.number("max_run_duration")
        keys = {"capacity": "flex-start", "max_run_time": longest and written_duration(longest)}
    elif any([nodeset.flag("preemptible"), nodeset.flag("enable_spot_vm"), nodeset.flag("spot")]):
        keys = {"capacity": "spot"}
    elif nodeset.flag("reserved") or reservation:
        keys = {"capacity": "reserved"}
    return keys | {"reservation": reservation}


def _machine(nodeset: Settings) -> Keys:
    account = nodeset.section("service_account")
    email = account.text("email") or nodeset.text("service_account_email")
    scopes = account.texts("scopes") or nodeset.texts("service_account_scopes")
    enabled = nodeset.flag("enable_public_ip", "enable_public_ips")
    public = enabled or nodeset.flag("disable_public_ips") is False
    return {
        "network": {
            "network": nodeset.text("network"),
            "subnetwork": nodeset.text("subnetwork", "subnetwork_self_link"),
            "external_ips": public,
            "tags": nodeset.texts("tags"),
        },
        "service_account": {"email": email or "default", "scopes": scopes} if email or scopes else None,
        "labels": nodeset.pairs("labels"),
        "metadata": nodeset.pairs("metadata"),
        "boot_disk": {"size_gb": nodeset.number("disk_size_gb"), "type": nodeset.text("disk_type")},
    }
