import pytest

from slurm_tpu.core.names import SliceId, controller_label


def test_a_slice_of_one_host_has_no_host_number():
    assert SliceId("v6e-8", 2).host_names(1) == ("v6e-8-2",)
    assert SliceId("v6e16", 2).host_names(2) == ("v6e16-2-0", "v6e16-2-1")


@pytest.mark.parametrize("text", ["a", "a-", "-1", "a-01", "a-1x", "a-\N{ARABIC-INDIC DIGIT ONE}"])
def test_only_a_name_that_we_would_write_is_a_slices(text):
    assert SliceId.parse(text) is None


def test_the_controllers_mark_is_the_one_on_released_slices():
    """With another, an upgraded controller would disown every live slice."""
    assert controller_label("Lab", "CTL") == controller_label("lab", "ctl") == "e0915eb63fdee303"
    assert controller_label("lab", "ctl-test") != "e0915eb63fdee303"
