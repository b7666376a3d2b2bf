import pytest
from pydantic import ValidationError

from slurm_tpu.config.worker import WorkerConfig

PACKAGE = {"url": "gs://debs/slurmd.deb", "sha256": 64 * "a"}


@pytest.mark.parametrize(
    ("section", "project", "folder", "bucket"),
    [
        ({}, "my-project", "gs://my-project-slurm-tpu", "my-project-slurm-tpu"),
        ({}, "example.org:lab", "gs://example-org-lab-slurm-tpu", "example-org-lab-slurm-tpu"),
        ({"bundle": "gs://shared/slurm/"}, "my-project", "gs://shared/slurm", "shared"),
        ({"bundle": "/home/slurm/"}, "my-project", "/home/slurm", None),
        ({"packages": [PACKAGE]}, "my-project", None, None),
    ],
)
def test_bundles_go_to_the_projects_bucket_unless_the_config_has_another_way(
    section, project, folder, bucket
):
    worker = WorkerConfig.model_validate(section)
    assert (worker.bundle_folder(project), worker.bundle_bucket(project)) == (folder, bucket)


@pytest.mark.parametrize(
    ("section", "advice"),
    [
        ({"key": {"secret": "munge"}}, "readable_by_jobs: true"),
        ({"key": {"secret": "munge", "file": "/key"}}, "keep one"),
        ({"bundle": "gs://shared", "slurm_prefix": "/apps"}, "both bundle and slurm_prefix"),
        ({"bundle": "https://example.org/slurm"}, "write gs://BUCKET"),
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


def test_a_repeated_target_is_named_among_very_many_mounts():
    mounts = [{"source": "filer:/a", "target": f"/data/{n}"} for n in (*range(20_000), 19_999)]
    with pytest.raises(ValidationError, match="two mounts have the target /data/19999;"):
        WorkerConfig.model_validate({"mounts": mounts})
