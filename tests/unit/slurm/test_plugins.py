import _ctypes
import shutil
import sys

import pytest

from slurm_tpu.core.site import LUA_PLUGIN, Site
from slurm_tpu.slurm.plugins import with_plugins

LIBRARY = getattr(_ctypes, "__file__", sys.executable)


def plugins_in(*folders):
    return with_plugins(Site(settings={"plugindir": ":".join(map(str, folders))}), None).plugins


def test_a_plugin_in_any_of_the_sites_directories_counts(tmp_path):
    assert plugins_in(tmp_path) == set()
    shutil.copy(LIBRARY, tmp_path / "job_submit_lua.so")
    assert plugins_in(tmp_path / "gone", tmp_path) == {LUA_PLUGIN}


@pytest.mark.parametrize(
    "damage",
    [lambda it: it[:20], lambda it: it.replace(b"libc.so.6", b"libq.so.6")],
    ids=["cut", "no library"],
)
def test_a_plugin_that_cannot_be_loaded_does_not_count(tmp_path, damage):
    plugin = tmp_path / "job_submit_lua.so"
    shutil.copy(LIBRARY, plugin)
    plugin.write_bytes(damage(plugin.read_bytes()))
    assert plugins_in(tmp_path) == set()


def test_without_slurm_the_plugins_are_unknown(tmp_path):
    assert with_plugins(Site(), tmp_path).plugins is None
