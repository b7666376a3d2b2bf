"""The APIs that can hold slices. A backend is a package under `gcp`, and a line here."""

from typing import NamedTuple


class Api(NamedTuple):
    backend: str
    """Its class, which is imported when a pool first needs it."""
    role: str
    """The predefined IAM role that has the permissions which it needs."""
    scopes: tuple[str, ...]
    """Where in a project its resources and operations are."""


APIS = {
    "tpu": Api("slurm_tpu.gcp.tpu.backend:TpuBackend", "roles/tpu.admin", ("locations/{zone}",)),
    "compute": Api(
        "slurm_tpu.gcp.compute.backend:ComputeBackend",
        "roles/compute.instanceAdmin.v1",
        ("zones/{zone}", "regions/{region}", "global"),
    ),
}
