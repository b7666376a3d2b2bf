"""What Compute Engine, GKE, xpk and Google's announcements call the accelerators."""

import re

from slurm_tpu.core.accelerators import GENERATIONS, ShapeError, shape_of, shapes

_OTHER_NAMES = {
    "v5lite": "v5litepod",
    "v5-lite": "v5litepod",
    "v6": "v6e",
    "trillium": "v6e",
    "v7": "tpu7x",
    "v7x": "tpu7x",
    "7x": "tpu7x",
    "ironwood": "tpu7x",
}
_NAME = re.compile(
    r"(?:tpu-?)?(?P<generation>v5-lite|\w+)(?:-(?:pod)?slice|-device)?"
    r"(?:-(?P<size>\d{1,5})|-(?P<topology>\d{1,4}(?:x\d{1,4}){1,2}))?"
)


def respelled(accelerator: str, topology: str | None) -> str | None:
    """What to write for an accelerator that is known elsewhere by this name."""
    text = re.sub(r"[\s_]+", "-", accelerator)
    for name, generation in GENERATIONS.items():
        for chips, host in generation.hosts.items():
            if host.machine_type == text:
                one_host = next(shape.type for shape in shapes(name) if shape.chips == chips)
                return name if topology else f"{one_host} (one such host), or {name} with a topology"
    if not (match := _NAME.fullmatch(text)):
        return None
    name = _OTHER_NAMES.get(match["generation"], match["generation"])
    try:
        if match["size"]:
            return shape_of(f"{name}-{match['size']}").type
        if match["topology"]:
            shape = shape_of(name, match["topology"])
            return shape.type if shape.default_topology else f"{name} with topology: {shape.topology}"
    except ShapeError:
        return None
    if name == accelerator or name not in (*GENERATIONS, "v5e"):
        return None
    return name if topology else f"{name} with a topology"
