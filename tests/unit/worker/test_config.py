import pytest
from pydantic import ValidationError

from slurm_tpu.config.worker import WorkerConfig

PACKAGE = {"url": "gs://debs/slurmd.deb", "sha256": 64 * "a"}


def test_an_empty_section_is_valid_but_says_what_a_real_worker_would_lack():
    assert [warning.split(":")[0] for warning in WorkerConfig().warnings()] == ["worker.key", "worker"]
    assert WorkerConfig(key={"file": "/mnt/key"}, packages=[PACKAGE]).warnings() == []


@pytest.mark.parametrize(
    ("section", "advice"),
    [
        ({"key": {"secret": "munge"}}, "readable_by_jobs: true"),
        ({"key": {"secret": "munge", "file": "/key"}}, "keep one"),
        ({"packages": [PACKAGE], "slurm_prefix": "/apps"}, "keep one"),
        ({"packages": [PACKAGE | {"url": "https://me:password@host/a.deb"}]}, "no password"),
        ({"packages": [PACKAGE | {"sha256": "abc"}]}, "sha256sum"),
        ({"mounts": [{"source": "gs://bucket", "target": "/data"}]}, "SERVER:/PATH"),
        ({"mounts": [{"type": "gcsfuse", "source": "--help", "target": "/data"}]}, "leading dash"),
        ({"mounts": 2 * [{"source": "filer:/a", "target": "/data"}]}, "two mounts"),
        ({"mounts": [{"source": "ctl:/etc/munge", "target": "/etc/munge/"}]}, "a /etc/munge of its own"),
        ({"mounts": [{"source": "filer:/var", "target": "/var"}]}, "mount this elsewhere"),
        ({"hosts": {"ctl\nother": "10.0.0.1"}}, "host name"),
        ({"hosts": {"ctl": "ctl.example"}}, "IPv4 or IPv6"),
    ],
)
def test_an_error_is_refused_with_advice(section, advice):
    with pytest.raises(ValidationError, match=advice):
        WorkerConfig.model_validate(section)
