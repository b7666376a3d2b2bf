import csv
from pathlib import Path

import pytest

from slurm_tpu.core.accelerators import GENERATIONS, ShapeError, shape_of, shapes

ROWS = list(csv.DictReader((Path(__file__).parents[2] / "data/accelerators.csv").read_text().splitlines()))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["type"])
def test_a_type_and_its_topology_both_give_the_documented_slice(row):
    shape = shape_of(row["type"])
    assert {key: str(getattr(shape, key) or "") for key in row} == row
    assert shape.default_topology
    assert shape_of(shape.generation, row["topology"]) == shape_of(row["type"], row["topology"]) == shape


def test_spelling_and_letter_case_do_not_matter():
    assert shape_of("V5E-16") == shape_of("v5LitePod", "4 X 4") == shape_of("v5litepod-16")


def test_a_topology_that_the_type_does_not_imply_is_marked():
    shape = shape_of("v5p", "4x4x16")
    assert (shape.type, shape.hosts, shape.default_topology) == ("v5p-512", 64, False)


def test_only_v4_takes_its_sides_in_any_order():
    assert shape_of("v4", "8x4x4").topology == "8x4x4"
    with pytest.raises(ShapeError, match="the nearest is 4x4x8"):
        shape_of("v5p", "8x4x4")


def test_each_generation_ends_at_its_whole_pod():
    largest = [shapes(name)[-1].chips for name in GENERATIONS]
    assert largest == [256, 1024, 4096, 256, 8960, 256, 9216]
    assert shape_of("v5p-17920").topology == "16x20x28"


@pytest.mark.parametrize(
    ("accelerator", "topology", "message"),
    [
        ("v6e-12", None, "the nearest are v6e-8 and v6e-16"),
        ("v5e-512", None, "the nearest is v5e-256"),
        ("v4-4", None, "the nearest is v4-8"),
        ("v2-64", None, "the nearest are v2-32 and v2-128"),
        ("v6e", None, "add a topology"),
        ("a100-8", None, "not a TPU type"),
        ("v6e-0", None, "not a TPU type"),
        ("v6e", "3x4", "the nearest are 2x4 and 4x4"),
        ("v6e", "4x4x4", "the nearest is 8x8"),
        ("v6e", "four", "not a topology"),
        ("v4", "0x0x0", "the nearest is 2x2x1"),
        ("v6e-16", "2x4", "makes a v6e-8, not a v6e-16; write 4x4"),
    ],
)
def test_a_slice_that_does_not_exist_is_refused_with_what_does(accelerator, topology, message):
    with pytest.raises(ShapeError, match=message):
        shape_of(accelerator, topology)
