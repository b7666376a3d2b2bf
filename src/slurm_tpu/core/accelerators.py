"""Which slices exist, and what each is made of."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

Sides = tuple[int, ...]

_CUBE_SIDE = 4
_POD_CHIPS_PER_HOST = 4
IMAGE_FAMILIES = "projects/ubuntu-os-accelerator-images/global/images/family"
_IMAGE = f"{IMAGE_FAMILIES}/ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"


class Host(NamedTuple):
    vcpus: int
    ram_gb: int
    machine_type: str | None = None
    one_thread_a_core: bool = False
    """It then shows half the vCPUs that Google lists for it, and Compute must be told so."""


class Generation(NamedTuple):
    api_enum: str | None
    units_per_chip: int
    """The number in a type counts cores (2) or chips (1)."""
    hosts: Mapping[int, Host]
    """By the number of chips on the host."""
    runtimes: Mapping[str, str]
    """The default for each API that serves the generation, the preferred API first."""
    topologies: tuple[Sides, ...]
    """Those that are not built of 4x4x4 cubes."""
    cubes: int = 0


_FLAT = ((1, 1), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_PART_CUBES = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4))
_BASE = {"tpu": "tpu-ubuntu2204-base"}

GENERATIONS = {
    "v2": Generation("V2", 2, {4: Host(96, 334)}, _BASE, ((2, 2), (4, 4), (8, 8), (8, 16), (16, 16))),
    "v3": Generation("V3", 2, {4: Host(96, 334)}, _BASE, ((2, 2), *_FLAT[3:], (16, 32), (32, 32))),
    "v4": Generation("V4", 2, {4: Host(240, 400, "ct4p-hightpu-4t")}, _BASE, _PART_CUBES, cubes=64),
    "v5litepod": Generation(
        "V5LITE_POD",
        1,
        {
            1: Host(24, 48, "ct5lp-hightpu-1t"),
            4: Host(112, 192, "ct5lp-hightpu-4t"),
            8: Host(224, 384, "ct5lp-hightpu-8t"),
        },
        {"tpu": "v2-alpha-tpuv5-lite"},
        _FLAT,
    ),
    "v5p": Generation(
        "V5P",
        2,
        {4: Host(208, 448, "ct5p-hightpu-4t")},
        {"tpu": "v2-alpha-tpuv5", "compute": _IMAGE},
        _PART_CUBES,
        cubes=140,
    ),
    "v6e": Generation(
        "V6E",
        1,
        {
            1: Host(44, 176, "ct6e-standard-1t"),
            4: Host(180, 720, "ct6e-standard-4t"),
            8: Host(180, 1440, "ct6e-standard-8t", one_thread_a_core=True),
        },
        {"tpu": "v2-alpha-tpuv6e", "compute": _IMAGE},
        _FLAT,
    ),
    "tpu7x": Generation(
        None,
        2,
        {4: Host(224, 960, "tpu7x-standard-4t")},
        {"compute": f"{IMAGE_FAMILIES}/ubuntu-accel-2404-amd64-tpu-tpu7x"},
        _PART_CUBES,
        cubes=144,
    ),
}
_SPELLINGS = {"v5e": "v5litepod", "v5lite_pod": "v5litepod"}


@dataclass(frozen=True)
class Shape:
    generation: str
    type: str
    topology: str
    chips: int
    hosts: int
    chips_per_host: int
    vcpus: int
    ram_gb: int
    machine_type: str | None
    one_thread_a_core: bool
    api_enum: str | None
    size: int
    """The number in the type."""
    default_topology: bool
    """Whether the type alone implies this topology."""

    @property
    def apis(self) -> tuple[str, ...]:
        """The APIs that serve it, the preferred one first."""
        return tuple(GENERATIONS[self.generation].runtimes)

    def default_runtime(self, api: str) -> str:
        """A runtime version for `tpu`, or the relative link of an image family for `compute`."""
        return GENERATIONS[self.generation].runtimes[api]


class ShapeError(ValueError):
    """There is no such slice. The message names the nearest that exist."""


class TopologyError(ShapeError):
    """The accelerator exists, but not with that topology."""


@cache
def shape_of(accelerator: str, topology: str | None = None) -> Shape:
    """The slice meant by a type (`v6e-16`), or by a generation and a topology (`v6e`, `4x4`)."""
    match = re.fullmatch(r"(\w+)(?:-([1-9][0-9]{0,8}))?", accelerator.strip().lower())
    generation = _SPELLINGS.get(match[1], match[1]) if match else ""
    if not match or generation not in GENERATIONS:
        fix = f"write one such as v6e-16, beginning with {', '.join(GENERATIONS)} or v5e"
        raise ShapeError(f"{accelerator} is not a TPU type; {fix}")
    spelling, size = match[1], int(match[2] or 0)
    defaults = _default_topologies(generation)
    if size and size not in defaults:
        nearest = _nearest({each: f"{spelling}-{each}" for each in defaults}, size)
        raise ShapeError(f"{spelling}-{size} does not exist; {nearest}")
    if topology is None:
        if not size:
            raise ShapeError(f"{spelling} is a generation; add a topology, or write, say, {spelling}-32")
        return _shape(generation, defaults[size])
    shape = _shape(generation, _sides(generation, topology))
    if size and shape.size != size:
        fix = f"write {_written(defaults[size])}, or leave the topology out"
        raise TopologyError(
            f"{shape.topology} makes a {spelling}-{shape.size}, not a {spelling}-{size}; {fix}"
        )
    return shape


def shapes(generation: str) -> list[Shape]:
    """Every type of a generation, smallest first."""
    return [_shape(generation, sides) for _, sides in sorted(_default_topologies(generation).items())]


def _shape(name: str, sides: Sides) -> Shape:
    generation = GENERATIONS[name]
    chips = math.prod(sides)
    size = chips * generation.units_per_chip
    chips_per_host = chips if chips in generation.hosts else _POD_CHIPS_PER_HOST
    return Shape(
        generation=name,
        type=f"{name}-{size}",
        topology=_written(sides),
        chips=chips,
        hosts=chips // chips_per_host,
        chips_per_host=chips_per_host,
        api_enum=generation.api_enum,
        size=size,
        default_topology=sides == _default_topologies(name)[size],
        **generation.hosts[chips_per_host]._asdict(),
    )


@cache
def _topologies(name: str) -> tuple[Sides, ...]:
    """Every topology, with the sides of those built of cubes in rising order."""
    most = GENERATIONS[name].cubes
    return GENERATIONS[name].topologies + tuple(
        (_CUBE_SIDE * x, _CUBE_SIDE * y, _CUBE_SIDE * z)
        for x in range(1, most + 1)
        for y in range(x, most // x + 1)
        for z in range(y, most // (x * y) + 1)
    )


@cache
def _default_topologies(name: str) -> dict[int, Sides]:
    """By size. Where topologies share a size, the type means the most compact."""
    units = GENERATIONS[name].units_per_chip
    return {math.prod(sides) * units: sides for sides in sorted(_topologies(name), key=sum, reverse=True)}


def _sides(name: str, topology: str) -> Sides:
    text = topology.lower().replace(" ", "")
    if not re.fullmatch(r"[0-9]{1,4}(x[0-9]{1,4}){1,2}", text):
        raise TopologyError(f"{topology} is not a topology; write one such as 4x4 or 2x2x4")
    sides, known = tuple(map(int, text.split("x"))), _topologies(name)
    in_any_order = name == "v4" and min(sides) >= _CUBE_SIDE
    if sides in known or (in_any_order and tuple(sorted(sides)) in known):
        return sides
    reordered = [each for each in known if sorted(each) == sorted(sides)]
    choices = {math.prod(each): _written(each) for each in reordered or _default_topologies(name).values()}
    raise TopologyError(f"{name} has no topology {text}; {_nearest(choices, math.prod(sides))}")


def _nearest(choices: Mapping[int, str], wanted: int) -> str:
    below = max((size for size in choices if size <= wanted), default=min(choices))
    above = min((size for size in choices if size >= wanted), default=max(choices))
    if below == above:
        return f"the nearest is {choices[below]}"
    return f"the nearest are {choices[below]} and {choices[above]}"


def _written(sides: Iterable[int]) -> str:
    return "x".join(map(str, sides))
