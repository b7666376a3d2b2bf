"""Adds up a one from every chip of the job, which works only if all its hosts reach each other."""

import os

import jax
import numpy
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize()

mesh = Mesh(numpy.array(jax.devices()), "chips")
ones = jax.make_array_from_process_local_data(
    NamedSharding(mesh, PartitionSpec("chips")), numpy.ones(jax.local_device_count(), int)
)
total = jax.jit(jax.numpy.sum, out_shardings=NamedSharding(mesh, PartitionSpec()))(ones)

host, slice_id = os.environ["SLURMD_NODENAME"], os.environ["MEGASCALE_SLICE_ID"]
print(f"{host} is process {jax.process_index()} in slice {slice_id} and counts {total} devices", flush=True)
