"""The slices that Google sells. Kept apart from the product's own rules, so that each checks the other."""

import re
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

FLAT = {
    "v2": ("2x2", "4x4", "8x8", "8x16", "16x16"),
    "v3": ("2x2", "4x4", "4x8", "8x8", "8x16", "16x16", "16x32", "32x32"),
    "v5litepod": ("1x1", "2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16"),
    "v6e": ("1x1", "2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16"),
}
BELOW_A_CUBE = ("2x2x1", "2x2x2", "2x2x4", "2x4x4")
MOST_CUBES = {"v4": 64, "v5p": 140, "tpu7x": 144}
COUNTED_IN_CHIPS = ("v5litepod", "v6e")


class Hardware(NamedTuple):
    """What one VM's kernel shows. Google's gigabytes are binary."""

    cpus: int
    gigabytes: int
    threads_per_core: int = 2


# By generation and the chips on the VM.
HARDWARE = {
    ("v2", 4): Hardware(96, 334),
    ("v3", 4): Hardware(96, 334),
    ("v4", 4): Hardware(240, 400),
    ("v5litepod", 1): Hardware(24, 48),
    ("v5litepod", 4): Hardware(112, 192),
    ("v5litepod", 8): Hardware(224, 384),
    ("v5p", 4): Hardware(208, 448),
    ("v6e", 1): Hardware(44, 176),
    ("v6e", 4): Hardware(180, 720),
    ("v6e", 8): Hardware(180, 1440, threads_per_core=1),
    ("tpu7x", 4): Hardware(224, 960),
}


@dataclass(frozen=True)
class Shape:
    generation: str
    topology: str
    chips: int
    hosts: int

    @property
    def type(self) -> str:
        return f"{self.generation}-{self.chips * self.cores_per_chip}"

    @property
    def hardware(self) -> Hardware:
        return HARDWARE[self.generation, self.chips // self.hosts]

    @property
    def cores_per_chip(self) -> int:
        return 1 if self.generation in COUNTED_IN_CHIPS else 2


def by_topology(generation: str, topology: str) -> Shape | None:
    if not re.fullmatch(r"[1-9][0-9]{0,3}(x[1-9][0-9]{0,3}){1,2}", topology):
        return None
    sides = [int(side) for side in topology.split("x")]
    chips = prod(sides)
    if generation in FLAT:
        exists = topology in FLAT[generation]
    else:
        cubes = len(sides) == 3 and not any(side % 4 for side in sides)
        ordered = generation == "v4" or sides == sorted(sides)
        most = MOST_CUBES.get(generation, 0) * 64
        exists = chips <= most and (topology in BELOW_A_CUBE or (cubes and ordered))
    alone = generation in COUNTED_IN_CHIPS and chips <= 8
    return Shape(generation, topology, chips, 1 if alone else chips // 4) if exists else None


def by_type(accelerator_type: str) -> Shape | None:
    shapes = every(accelerator_type.partition("-")[0])
    return next((shape for shape in shapes if shape.type == accelerator_type), None)


@lru_cache
def every(generation: str) -> list[Shape]:
    """One shape for each accelerator type of a generation."""
    cubic = (_most_cubic(cubes) for cubes in range(1, MOST_CUBES.get(generation, 0) + 1))
    topologies = FLAT.get(generation) or (*BELOW_A_CUBE, *cubic)
    return [shape for topology in topologies if (shape := by_topology(generation, topology))]


def _most_cubic(cubes: int) -> str:
    boxes = [
        (a, b, cubes // (a * b))
        for a in range(1, 6)
        for b in range(a, 13)
        if cubes % (a * b) == 0 and cubes // (a * b) >= b
    ]
    return "x".join(str(4 * side) for side in min(boxes, key=sum))
