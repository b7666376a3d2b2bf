"""What we ask Compute Engine for."""

import math
import re

from slurm_tpu.config.pool import CLOUD_PLATFORM, LONGEST_FLEX_RUN, PoolConfig
from slurm_tpu.core.accelerators import IMAGE_FAMILIES
from slurm_tpu.gcp.backend import CreateRequest
from slurm_tpu.gcp.compute.parts import POLICIES, TEMPLATES, description, part
from slurm_tpu.gcp.discovery import Json
from slurm_tpu.gcp.links import last_segment, region_of, within

_HYPERDISK_GENERATIONS = ("v6e", "tpu7x")
# Stock images are 10 GB, which the first `pip install` fills. The TPU API gives 100.
_BOOT_DISK_GB = 100
_SHORTEST_FLEX_WAIT, _LONGEST_FLEX_WAIT = 90, 7200


def instance(request: CreateRequest, project: str) -> Json:
    body = _properties(request, project)
    zone = f"projects/{project}/zones/{request.zone}"
    # A template names these; an instance links to them.
    body["machineType"] = f"{zone}/machineTypes/{body['machineType']}"
    boot, *data = body["disks"]
    if disk_type := boot["initializeParams"].get("diskType"):
        boot["initializeParams"]["diskType"] = f"{zone}/diskTypes/{disk_type}"
    for attached, disk in zip(data, request.pool.data_disks, strict=True):
        attached["source"] = within(f"{zone}/disks", disk.source)
    if request.pool.capacity == "flex-start":
        wait = min(max(math.ceil(request.wait), _SHORTEST_FLEX_WAIT), _LONGEST_FLEX_WAIT)
        body["params"] = {"requestValidForDuration": {"seconds": str(wait)}}
    return {"name": request.ref.name, "description": description(request), **body}


def policy(request: CreateRequest, project: str) -> Json:
    return {
        "name": part(request.ref, POLICIES).name,
        "description": description(request),
        "workloadPolicy": {"type": "HIGH_THROUGHPUT", "acceleratorTopology": request.pool.shape.topology},
    }


def template(request: CreateRequest, project: str) -> Json:
    return {
        "name": part(request.ref, TEMPLATES).name,
        "description": description(request),
        "properties": _properties(request, project),
    }


def group(request: CreateRequest, project: str) -> Json:
    """Empty at first: only `createInstances` lets us name the VMs."""
    return {
        "name": request.ref.name,
        "description": description(request),
        "baseInstanceName": request.ref.name[:58],
        "instanceTemplate": str(part(request.ref, TEMPLATES, project)),
        "targetSize": 0,
        "targetSizePolicy": {"mode": "BULK"},
        "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
        "resourcePolicies": {"workloadPolicy": str(part(request.ref, POLICIES, project))},
    }


def members(request: CreateRequest) -> Json:
    return {"instances": [{"name": f"{request.ref.name}-{n}"} for n in range(request.pool.shape.hosts)]}


def image(pool: PoolConfig) -> str:
    return within(IMAGE_FAMILIES, pool.runtime)


def _properties(request: CreateRequest, project: str) -> Json:
    pool, account = request.pool, request.pool.service_account
    return {
        "machineType": pool.shape.machine_type,
        "labels": request.all_labels,
        "metadata": {"items": [{"key": key, "value": value} for key, value in request.all_metadata.items()]},
        "disks": _disks(pool),
        "networkInterfaces": [_interface(request, project)],
        "tags": {"items": pool.network.tags},
        # The TPU API falls back to the project's default account, and Compute to none.
        "serviceAccounts": [
            {"email": account.email, "scopes": account.scopes}
            if account
            else {"email": "default", "scopes": [CLOUD_PLATFORM]}
        ],
        **({"advancedMachineFeatures": {"threadsPerCore": 1}} if pool.shape.one_thread_a_core else {}),
        **_capacity(pool, project),
    }


def _disks(pool: PoolConfig) -> list[Json]:
    boot = {"sourceImage": image(pool), "diskSizeGb": str(pool.boot_disk.size_gb or _BOOT_DISK_GB)}
    if pool.boot_disk.type or pool.shape.generation in _HYPERDISK_GENERATIONS:
        boot["diskType"] = pool.boot_disk.type or "hyperdisk-balanced"
    data = (
        {
            "source": last_segment(disk.source),
            "mode": disk.mode.upper().replace("-", "_"),
            "autoDelete": False,
        }
        for disk in pool.data_disks
    )
    return [{"boot": True, "autoDelete": True, "initializeParams": boot}, *data]


def _interface(request: CreateRequest, project: str) -> Json:
    network, region = request.pool.network, region_of(request.zone)
    interface: Json = {}
    if network.network or not network.subnetwork:
        interface["network"] = within(f"projects/{project}/global/networks", network.network or "default")
    if network.subnetwork:
        subnetworks = f"projects/{project}/regions/{region}/subnetworks"
        interface["subnetwork"] = within(subnetworks, network.subnetwork)
    if network.external_ips:
        interface["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT"}]
    return interface


def _capacity(pool: PoolConfig, project: str) -> Json:
    scheduling: Json = {"onHostMaintenance": "TERMINATE"}
    standard = scheduling | {"provisioningModel": "STANDARD"}
    if pool.capacity == "on-demand":
        return {"scheduling": standard}
    if pool.capacity == "spot":
        # A VM that is stopped stays listed, as proof that it was preempted.
        stops = scheduling | {"automaticRestart": False, "instanceTerminationAction": "STOP"}
        notice = {"preemptionNoticeDuration": {"seconds": str(pool.notice)}} if pool.notice else {}
        return {"scheduling": stops | notice | {"provisioningModel": "SPOT", "preemptible": True}}
    ends = scheduling | {"instanceTerminationAction": "DELETE"}
    if pool.capacity == "flex-start":
        run = {"seconds": str(pool.max_run_time or LONGEST_FLEX_RUN)}
        return {
            "scheduling": ends | {"provisioningModel": "FLEX_START", "maxRunDuration": run},
            "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"},
        }
    bound = ends | {"provisioningModel": "RESERVATION_BOUND"}
    return {
        "scheduling": bound if pool.reservation_bound else standard,
        "reservationAffinity": {
            "consumeReservationType": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [_reservation(pool.reservation or "", project)],
        },
    }


def _reservation(given: str, project: str) -> str:
    """An affinity takes no link: only a name, or `projects/P/reservations/NAME` for another project's."""
    owner, name = re.search(r"(?:^|/)projects/([^/]+)/", given), given.rpartition("reservations/")[2]
    return f"projects/{owner[1]}/reservations/{name}" if owner and owner[1] != project else name
