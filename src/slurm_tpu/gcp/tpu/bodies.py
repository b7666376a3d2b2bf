"""What we ask the TPU API for."""

import math

from slurm_tpu.config.pool import LONGEST_FLEX_RUN, PoolConfig
from slurm_tpu.gcp.backend import CreateRequest
from slurm_tpu.gcp.discovery import Json
from slurm_tpu.gcp.links import within

_BOUND: Json = {"provisioningModel": "RESERVATION_BOUND"}


def is_queued(request: CreateRequest) -> bool:
    return request.wait > 0 or request.pool.capacity == "flex-start"


def version(request: CreateRequest) -> str:
    """v2, unless the request needs a field that only v2alpha1 has."""
    pool = request.pool
    # v2 has no provisioning models, and can name a reservation only on a queued resource.
    reserves = pool.reservation_bound or (pool.reservation and not is_queued(request))
    return "v2alpha1" if pool.capacity == "flex-start" or pool.boot_disk.size_gb or reserves else "v2"


def node(request: CreateRequest, project: str) -> Json:
    body, pool = _node_spec(request, project), request.pool
    if pool.capacity == "spot":
        body["schedulingConfig"] = {"spot": True}
    elif pool.capacity == "reserved":
        how = _BOUND if pool.reservation_bound else {"reserved": True}
        body["schedulingConfig"] = how | (_reservation(request, project) if pool.reservation else {})
    return body


def queued_resource(request: CreateRequest, project: str) -> Json:
    pool = request.pool
    spec = {
        "parent": f"projects/{project}/locations/{request.zone}",
        "nodeId": request.ref.name,
        "node": _node_spec(request, project),
    }
    # The request expires by itself, so that it cannot be granted days after its controller has died.
    expiry = f"{math.ceil(request.wait or 60)}s"
    body: Json = {"tpu": {"nodeSpec": [spec]}, "queueingPolicy": {"validUntilDuration": expiry}}
    if pool.capacity == "spot":
        body["spot"] = {}
    elif pool.capacity == "reserved" and not pool.reservation and version(request) == "v2alpha1":
        body["guaranteed"] = {"reserved": True}
    elif pool.capacity == "reserved":
        body |= _reservation(request, project) | (_BOUND if pool.reservation_bound else {})
    elif pool.capacity == "flex-start":
        body["provisioningModel"] = "FLEX_START"
        body["runDuration"] = {"maxRunDuration": f"{pool.max_run_time or LONGEST_FLEX_RUN}s"}
    return body


def _node_spec(request: CreateRequest, project: str) -> Json:
    pool, network = request.pool, request.pool.network
    body: Json = {
        **_accelerator(pool),
        "runtimeVersion": pool.runtime,
        "labels": request.all_labels,
        "metadata": request.all_metadata,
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
        disks = f"projects/{project}/zones/{request.zone}/disks"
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


def _reservation(request: CreateRequest, project: str) -> Json:
    """`-` stands for any that fits."""
    reservations = f"projects/{project}/locations/{request.zone}/reservations"
    return {"reservationName": within(reservations, request.pool.reservation or "-")}
