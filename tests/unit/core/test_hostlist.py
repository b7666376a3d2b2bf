import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slurm_tpu.core.errors import UsageError
from slurm_tpu.core.hostlist import expand, fold

CASES = json.loads((Path(__file__).parents[2] / "data/hostlists.json").read_text())
MALFORMED = [case["expr"] for case in CASES if case["hosts"] is None]


@pytest.mark.parametrize("case", [case for case in CASES if case["hosts"]], ids=lambda case: case["expr"])
def test_an_expression_expands_as_in_slurm(case):
    assert expand(case["expr"]) == case["hosts"]


@pytest.mark.parametrize("expr", [*MALFORMED, "a[1", "a]", "a[[1]]", "a;b", "a{0}[1]", "a\x1b"])
def test_a_malformed_expression_is_refused(expr):
    with pytest.raises(UsageError, match="bad hostlist"):
        expand(expr)


@pytest.mark.parametrize(
    "expr",
    [
        "a[0-999999999999999999]",
        "a" + "[0-9]" * 50,
        "a[1-200000],b[1-200000]",
        "a" * 9999,
        "a" + "[1]" * 9999,
    ],
    ids=lambda expr: expr[:24],
)
def test_an_oversized_expression_is_refused(expr):
    with pytest.raises(UsageError, match="at most"):
        expand(expr)


def test_only_neighbours_and_last_numbers_are_folded():
    assert fold(expand("t-[0-1]-[0-3],x,a[3,1,2],a[09-10]")) == "t-0-[0-3],t-1-[0-3],x,a[3,1-2,09-10]"
    assert fold([]) == ""


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.from_regex(r"(a|b-1-)(0?[089]|0?1[01]|99|100|12345678901)?", fullmatch=True)))
def test_folding_keeps_every_name_in_its_place(names):
    assert expand(fold(names)) == names


def test_slurm_reads_a_folded_list_as_we_do(tmp_path):
    names = expand("v6e-16-[9-11]-[0-15],n[08-11],n9,n010,n11,n[099-101],n0,n00,login,n3,n3,n2")
    conf = tmp_path / "slurm.conf"
    conf.write_text("ClusterName=test\nSlurmctldHost=localhost\n")
    shown = subprocess.check_output(
        ["scontrol", "show", "hostnames", fold(names)], env={**os.environ, "SLURM_CONF": str(conf)}, text=True
    )
    assert shown.split() == names
