"""What we ask the TPU API for."""

import math

from slurm_tpu.config.pool import LONGEST_FLEX_RUN, PoolConfig
from slurm_tpu.gcp.backend import CreateRequest
from slurm_tpu.gcp.discovery import Json
from slurm_tpu.gcp.links import within
from slurm_tpu.gcp.records import labels_for, metadata_for


def is_queued(wanted: CreateRequest) -> bool:
    return wanted.wait > 0 or wanted.pool.capacity == "flex-start"


def version(wanted: CreateRequest) -> str:
    """v2, unless the request needs a field that only v2alpha1 has."""
    pool = wanted.pool
    # v2 cannot name a node's reservation, and its `guaranteed` alone asks for on-demand capacity.
    reserves = pool.capacity == "reserved" and (pool.reservation or is_queued(wanted))
    return "v2alpha1" if pool.capacity == "flex-start" or pool.boot_disk.size_gb or reserves else "v2"


def node(wanted: CreateRequest, project: str) -> Json:
    body, pool = _node_spec(wanted, project), wanted.pool
    if pool.capacity == "spot":
        body["schedulingConfig"] = {"spot": True}
    elif pool.capacity == "reserved":
        body["schedulingConfig"] = {"reserved": True, **_reservation(wanted, project)}
    return body


def queued_resource(wanted: CreateRequest, project: str) -> Json:
    pool = wanted.pool
    spec = {
        "parent": f"projects/{project}/locations/{wanted.ref.location.zone}",
        "nodeId": wanted.ref.name,
        "node": _node_spec(wanted, project),
    }
    # The request expires by itself, so that it cannot be granted days after its controller has died.
    expiry = f"{math.ceil(wanted.wait or 60)}s"
    body: Json = {"tpu": {"nodeSpec": [spec]}, "queueingPolicy": {"validUntilDuration": expiry}}
    if pool.capacity == "spot":
        body["spot"] = {}
    elif pool.capacity == "reserved":
        body["guaranteed"] = {"reserved": True}
        body |= _reservation(wanted, project)
    elif pool.capacity == "flex-start":
        body["provisioningModel"] = "FLEX_START"
        body["runDuration"] = {"maxRunDuration": f"{pool.max_run_time or LONGEST_FLEX_RUN}s"}
    return body


def _node_spec(wanted: CreateRequest, project: str) -> Json:
    pool, network = wanted.pool, wanted.pool.network
    body: Json = {
        **_accelerator(pool),
        "runtimeVersion": pool.runtime,
        "labels": labels_for(wanted),
        "metadata": metadata_for(wanted),
        "networkConfig": {
            "enableExternalIps": network.external_ips,
            **({"network": network.network} if network.network else {}),
            **({"subnetwork": network.subnetwork} if network.subnetwork else {}),
        },
    }
    if network.tags:
        body["tags"] = network.tags
    if account := pool.service_account:
        body["serviceAccount"] = {"email": account.email, "scope": account.scopes}
    if pool.boot_disk.size_gb:
        body["bootDiskConfig"] = {"diskSizeGb": str(pool.boot_disk.size_gb)}
    if pool.data_disks:
        disks = f"projects/{project}/zones/{wanted.ref.location.zone}/disks"
        body["dataDisks"] = [
            {"sourceDisk": within(disks, disk.source), "mode": disk.mode.upper().replace("-", "_")}
            for disk in pool.data_disks
        ]
    return body


def _accelerator(pool: PoolConfig) -> Json:
    shape = pool.shape
    if shape.default_topology:
        return {"acceleratorType": shape.type}
    return {"acceleratorConfig": {"type": shape.api_enum, "topology": shape.topology}}


def _reservation(wanted: CreateRequest, project: str) -> Json:
    name = wanted.pool.reservation
    reservations = f"projects/{project}/locations/{wanted.ref.location.zone}/reservations"
    return {"reservationName": within(reservations, name)} if name else {}
