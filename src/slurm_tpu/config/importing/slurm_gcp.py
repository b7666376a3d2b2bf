"""Where slurm-gcp keeps its nodesets and partitions: in config.yaml, or in folders beside it."""

from collections.abc import Mapping

from slurm_tpu.config.importing.settings import Deployment, Nodeset, Partition, Settings, has_tpus, leave_out

FOLDERS = {
    "nodeset_tpu": "nodeset_tpu_configs",
    "nodeset": "nodeset_configs",
    "partitions": "partition_configs",
}
"""By the key of config.yaml that held the same in earlier releases."""


def read_slurm_gcp(top: Settings, beside: Mapping[str, list[Settings]]) -> Deployment:
    """`beside` has the files of FOLDERS, by key."""
    found = Deployment(top.text("slurm_cluster_name"), top.text("project", "project_id"))
    found.storage = top.sections("network_storage")
    parts = {key: top.sections(key) + beside.get(key, []) for key in FOLDERS}
    for nodeset in parts["nodeset_tpu"]:
        found.add_nodeset(_name(nodeset, "nodeset_name"), Nodeset(nodeset, on_compute=False))
    for nodeset in parts["nodeset"]:
        if has_tpus(nodeset):
            found.add_nodeset(_name(nodeset, "nodeset_name"), Nodeset(nodeset, on_compute=True))
        elif nodeset.has("instance_template") and not nodeset.has("machine_type"):
            leave_out(nodeset, "only its instance template says whether it has TPUs; convert the blueprint")
        else:
            leave_out(nodeset, "it has no TPUs")
    for partition in parts["partitions"]:
        tpus = partition.texts("partition_nodeset_tpu")
        if missing := ", ".join(name for name in tpus if name not in found.nodesets):
            partition.to_do(f"names {missing}, whose settings are missing", "partition_nodeset_tpu")
        members, exclusive = (
            tpus + partition.texts("partition_nodeset"),
            partition.flag("enable_job_exclusive"),
        )
        found.add_partition(
            Partition(_name(partition, "partition_name"), partition, members, bool(exclusive)), partition
        )
    if beside.get("nodeset_tpu") and not parts["partitions"]:
        top.to_do(f"{FOLDERS['partitions']} is missing, and with it who may run jobs and for how long")
    return found


def _name(settings: Settings, key: str) -> str:
    return settings.text(key) or str(settings.path[-1] if settings.path else key)
