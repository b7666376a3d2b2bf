"""A nodeset's settings as a pool's. slurm-gcp and Cluster Toolkit have different names for some."""

from typing import Any

from slurm_tpu.config.fields import written_duration
from slurm_tpu.config.importing.settings import Nodeset, Partition, Settings
from slurm_tpu.config.values import PARTITION_OPTIONS
from slurm_tpu.core.accelerators import GENERATIONS, Shape, ShapeError, shape_of, shapes
from slurm_tpu.core.text import count

Keys = dict[str, Any]

_MACHINES = {
    host.machine_type: (name, chips)
    for name, generation in GENERATIONS.items()
    for chips, host in generation.hosts.items()
}
_IMAGE_ADVICE = "not carried over: workers boot Google's own image; see the worker section for their set-up"
_STOCK_IMAGES = "schedmd-slurm-public"
_WITHOUT_EQUIVALENT = (
    "future_reservation", "instance_properties", "instance_properties_json", "instance_template",
    "access_config", "additional_networks", "additional_disks", "disk_encryption_key",
    "enable_confidential_vm", "enable_shielded_vm", "resource_manager_tags",
)  # fmt: skip
"""Without one of these a slice would be paid for, connected or protected differently."""
_SUSPEND_TIME = 300
"""Of a partition that names none."""
_TENSORFLOW_GENERATIONS = ("v2", "v3", "v4")
"""slurm-gcp's TPU nodesets have no others, so its default runtime is for these."""


def pool_of(source: Nodeset) -> Keys:
    """Keys without a value are None or empty."""
    nodeset = source.settings
    pool = _on_compute(nodeset) if source.on_compute else _on_tpu_api(nodeset)
    shape = _shape(pool)
    version = nodeset.text("tf_version")
    if shape and shape.generation in _TENSORFLOW_GENERATIONS and not nodeset.has("tf_version"):
        version = source.defaults.get("tf_version")
    pool["runtime"] = f"tpu-vm-tf-{version}" if version and version[0].isdigit() else version
    pool["zones"] = list(dict.fromkeys(filter(None, [nodeset.text("zone"), *nodeset.texts("zones")])))
    pool |= _counts(source, shape) | _capacity(nodeset) | _machine(source)
    hosts = shape.hosts if shape else 1
    if nodeset.flag("preserve_tpu"):
        if hosts == 1 and pool["capacity"] != "spot":
            pool["when_idle"] = "stop"
        else:
            nodeset.note("not carried over: such a slice cannot be stopped", "preserve_tpu")
    disks, alone = nodeset.texts("data_disks"), hosts == 1 and pool["slices"] == 1
    pool["data_disks"] = [{"source": disk, "mode": "read-write" if alone else "read-only"} for disk in disks]
    if disks and not alone:
        nodeset.note("made read-only, since several hosts attach them", "data_disks")
    for key in ("docker_image", "instance_image"):
        if nodeset.take(key):
            # slurm-gcp's own images only bring Slurm, as our bundle does. Any other has the site's software.
            (nodeset.note if _STOCK_IMAGES in str(nodeset.raw(key)) else nodeset.to_do)(_IMAGE_ADVICE, key)
    for key in _WITHOUT_EQUIVALENT:
        if nodeset.take(key):
            nodeset.to_do("not carried over: a pool has no such setting", key)
    if nodeset.take("startup_script"):
        nodeset.to_do("not carried over: put what workers need of it in worker.script", "startup_script")
    return pool


def partition_keys(source: Partition) -> Keys:
    partition = source.settings
    conf = partition.section("partition_conf")
    spelled = {str(key).lower(): str(key) for key in conf.names()}
    boot = conf.number(spelled.get("resumetimeout", "")) or partition.number("resume_timeout")
    known = {option.lower() for option in PARTITION_OPTIONS}
    options = {key: conf.text(key) for folded, key in spelled.items() if folded in known}
    if partition.flag("is_default") and "default" not in spelled:
        options["Default"] = "YES"
    if source.exclusive:
        partition.note("deleted its nodes after each job; a slice now takes other jobs until its idle_time")
    idle = (conf, spelled["suspendtime"]) if "suspendtime" in spelled else (partition, "suspend_time")
    return {
        "idle_time": _idle_time(*idle),
        "boot_timeout": boot and written_duration(boot),
        "partition": options,
    }


def _idle_time(settings: Settings, key: str) -> str | None:
    if (settings.text(key) or "").upper() in ("-1", "INFINITE"):
        settings.to_do("never deletes an idle node; choose static_slices or an idle_time", key)
        return None
    seconds = settings.number(key) if settings.has(key) else _SUSPEND_TIME
    return None if seconds is None else written_duration(max(seconds, 1))


def mount_of(storage: Settings) -> Keys | None:
    kind, server, remote = storage.text("fs_type"), storage.text("server_ip"), storage.text("remote_mount")
    target = storage.text("local_mount")
    # $controller stands for slurm-gcp's own controller.
    if not (remote and target and (kind == "gcsfuse" or (kind == "nfs" and server and "$" not in server))):
        storage.dismiss()
        storage.to_do(f"not carried over; mount {target} in worker.mounts or worker.script")
        return None
    return {
        "type": kind,
        "source": f"{server}:{remote}" if kind == "nfs" else remote,
        "target": target,
        "options": (storage.text("mount_options") or "").replace(",", " ").split(),
    }


def _shape(pool: Keys) -> Shape | None:
    try:
        return shape_of(pool["accelerator"] or "", pool["topology"])
    except ShapeError:
        return None


def _on_tpu_api(nodeset: Settings) -> Keys:
    config = nodeset.section("accelerator_config")
    if not config.has("version"):
        return {"accelerator": nodeset.text("node_type"), "topology": None}
    return {"accelerator": (config.text("version") or "").lower(), "topology": config.text("topology")}


def _on_compute(nodeset: Settings) -> Keys:
    machine, key = nodeset.text("machine_type") or "", "accelerator_topology"
    if machine not in _MACHINES:
        return {"accelerator": machine, "topology": nodeset.text(key)}
    generation, chips = _MACHINES[machine]
    one_host = next(shape for shape in shapes(generation) if shape.chips == chips)
    if "compute" not in one_host.apis:
        nodeset.note(f"slurm-tpu creates {generation} through the TPU API instead", "machine_type")
    pool = {
        "accelerator": generation if nodeset.has(key) else one_host.type,
        "topology": nodeset.text(key),
        "api": "compute" if "compute" in one_host.apis else None,
    }
    if (shape := _shape(pool)) and shape.machine_type != machine:
        hosts = f"{count(shape.hosts, 'host')} of {shape.machine_type}"
        nodeset.to_do(f"a {shape.topology} slice here is {hosts}, not of {machine}; check slices too", key)
    return pool


def _counts(source: Nodeset, shape: Shape | None) -> Keys:
    """A nodeset counts hosts, and its static ones come on top of the others."""
    nodeset, key, hosts = source.settings, "node_count_dynamic_max", shape.hosts if shape else 1
    static = nodeset.number("node_count_static") or 0
    dynamic = nodeset.number(key) if nodeset.has(key) else int(source.defaults.get(key, 0))
    total = static + (dynamic or 0)
    if not shape:
        nodeset.to_do(f"of its {count(total, 'host')}, {static} are static; write those as slices", key)
        return {"slices": None}
    slices, static_slices = total // hosts, static // hosts
    if not slices and dynamic is not None:
        nodeset.to_do(f"{count(total, 'host')} make no {shape.type}, which has {hosts}; set slices", key)
    elif slices and (not nodeset.has(key) or total % hosts or static % hosts):
        message = f"{total} hosts became {slices} x {shape.type}, {static_slices} of them static; check it"
        nodeset.note(message, key)
    return {"slices": slices, "static_slices": static_slices}


def _capacity(nodeset: Settings) -> Keys:
    flex, reservation = nodeset.section("dws_flex"), nodeset.text("reservation_name")
    kinds = {
        # Naming dws_flex at all turns it on.
        "flex-start": nodeset.has("dws_flex") and flex.flag("enabled") is not False,
        "spot": any([nodeset.flag("preemptible"), nodeset.flag("enable_spot_vm"), nodeset.flag("spot")]),
        "reserved": nodeset.flag("reserved") or reservation,
    }
    chosen = [kind for kind, wanted in kinds.items() if wanted]
    if len(chosen) > 1:
        nodeset.to_do(f"is {' and '.join(chosen)}, and a pool has one capacity; choose it")
    if "/reservationBlocks/" in (reservation or ""):
        nodeset.to_do("a pool names a whole reservation, not a block of it", "reservation_name")
    elif reservation and nodeset.has("machine_type"):
        nodeset.to_do("only the reservation says its mode; set reservation_mode to match", "reservation_name")
    longest = flex.number("max_run_duration") if kinds["flex-start"] else None
    if not kinds["flex-start"]:
        flex.dismiss()
    return {
        "capacity": next(iter(chosen), None),
        "max_run_time": longest and written_duration(longest),
        "reservation": reservation,
    }


def _machine(source: Nodeset) -> Keys:
    nodeset = source.settings
    account = nodeset.section("service_account")
    email = account.text("email") or nodeset.text("service_account_email")
    scopes = account.texts("scopes") or nodeset.texts("service_account_scopes")
    public = [nodeset.flag("enable_public_ip"), nodeset.flag("enable_public_ips")]
    return {
        "network": {
            "network": nodeset.text("network") or source.defaults.get("network"),
            "subnetwork": nodeset.text("subnetwork", "subnetwork_self_link")
            or source.defaults.get("subnetwork"),
            "external_ips": any(public) or nodeset.flag("disable_public_ips") is False,
            "tags": nodeset.texts("tags"),
        },
        "service_account": {"email": email or "default", "scopes": scopes} if email or scopes else None,
        "labels": source.labels | nodeset.pairs("labels"),
        "metadata": nodeset.pairs("metadata"),
        "boot_disk": {"size_gb": nodeset.number("disk_size_gb"), "type": nodeset.text("disk_type")},
    }
