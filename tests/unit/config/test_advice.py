import difflib

import pytest

from slurm_tpu.config.messages import MOST_REPORTED
from tests.support.configs import POOL, config_text, errors_in


@pytest.mark.parametrize(
    ("pool", "meant"),
    [
        ({"accelerator": "tpu-v4-8"}, "v4-8"),
        ({"accelerator": "TPU v5e-16"}, "v5litepod-16"),
        ({"accelerator": "v6e_16"}, "v6e-16"),
        ({"accelerator": "v7x-8"}, "tpu7x-8"),
        ({"accelerator": "tpu7x-2x2x1"}, "tpu7x-8"),
        ({"accelerator": "v5p-4x4x32"}, "v5p with topology: 4x4x32"),
        ({"accelerator": "ct6e-standard-4t"}, "v6e-4 (one such host), or v6e with a topology"),
        ({"accelerator": "ct6e-standard-4t", "topology": "4x4"}, "v6e"),
        ({"accelerator": "tpu7x-standard-4t"}, "tpu7x-8 (one such host), or tpu7x with a topology"),
        ({"accelerator": "tpu-v5-lite-podslice"}, "v5litepod with a topology"),
    ],
)
def test_another_tools_name_for_an_accelerator_gets_ours(pool, meant):
    (error,) = errors_in(config_text(pool))
    assert error.endswith(f"did you mean {meant}?")


@pytest.mark.parametrize("accelerator", ["v6e-12", "v6e", "a100", "tpu-v4-7"])
def test_what_does_not_exist_by_any_name_gets_no_guess(accelerator):
    assert "did you mean" not in errors_in(config_text({"accelerator": accelerator}))[0]


def test_thousands_of_partition_options_are_one_error():
    (error,) = errors_in(config_text({"partition": {f"Option{n}": "x" for n in range(4000)}}))
    assert "has 4,000 options" in error


@pytest.mark.parametrize("section", ["partition", "network"])
def test_errors_beyond_those_reported_cost_no_search_for_advice(monkeypatch, section):
    searches = []
    monkeypatch.setattr(difflib, "get_close_matches", lambda word, *_, **__: searches.append(word))
    pools = {f"p{n}": POOL | {section: {f"wrong{k}": "x" for k in range(30)}} for n in range(30)}
    assert errors_in(config_text(pools=pools))[-1].endswith("and 700 more")
    assert len(searches) == MOST_REPORTED
