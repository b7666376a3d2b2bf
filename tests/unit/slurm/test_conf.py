import pytest

from slurm_tpu.core.errors import Error
from slurm_tpu.slurm.conf import read_site


@pytest.fixture
def read(tmp_path):
    def read(text, **others):
        for name, content in {"slurm": text, **others}.items():
            (tmp_path / f"{name}.conf").write_bytes(content.encode("latin-1"))
        return read_site(tmp_path / "slurm.conf")

    return read


def test_keys_have_any_case_and_the_last_value_counts(read):
    site = read(
        "clustername=Lab  SLURMUSER = nobody\r\nSlurmUser=slurm # caf\xe9 SlurmUser=x\r\nSlurmdPort=7000"
    )
    assert (site.cluster_name, site.slurm_user, site.slurmd_port) == ("lab", "slurm", 7000)


def test_what_is_not_set_has_slurms_default(read):
    site = read("")
    assert (site.slurm_user, site.slurmd_port, site.values("GresTypes")) == ("root", 6818, [])


@pytest.mark.parametrize(
    "text",
    [
        "SlurmctldHost=a(10.0.0.1)\nSlurmctldHost=b",
        "SlurmctldHost=a,b(::1)",
        "BackupController=b\nControlMachine=a",
    ],
)
def test_the_primary_controller_comes_first(read, text):
    assert read(text).controllers == ("a", "b")


def test_continued_lines_quotes_and_escaped_hashes_are_read(read):
    site = read('GresTypes=gpu,\\ # more\nmps\nMailProg="/opt/my mail"\nMailDomain=a\\#b')
    assert site.settings == {"grestypes": "gpu,mps", "mailprog": "/opt/my mail", "maildomain": "a#b"}


def test_a_partitions_setting_is_not_the_clusters(read):
    site = read("PartitionName=DEFAULT SuspendTime=5\nPartitionName=cpu Nodes=c1\nNodeName=c1 Port=1")
    assert site.settings == {}
    assert site.partitions == ({"partitionname": "cpu", "suspendtime": "5", "nodes": "c1"},)
    assert site.nodes == ({"nodename": "c1", "port": "1"},)


def test_includes_are_followed_except_for_ours(read):
    site = read(
        "ClusterName=lab\ninclude %c.conf\nInclude /nowhere/slurm-tpu.conf\nInclude late*.conf",
        lab="SlurmUser=slurm",
        late1="GresTypes=gpu",
    )
    assert (site.slurm_user, site.includes_us, site.set_after_include) == ("slurm", True, {"grestypes"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Include gone.conf", r"cannot read .*gone\.conf: No such file"),
        ("Include slurm.conf", "includes itself"),
        ("SlurmdPort=ssh", "not a port number"),
    ],
)
def test_an_unreadable_file_is_an_error(read, text, message):
    with pytest.raises(Error, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "SlurmctldHost=a(10.0.0.1)\nSlurmctldHost=b(b-ib)\nSlurmctldHost=c",
        "SlurmctldHost=a(10.0.0.1),b(b-ib),c",
        "ControlMachine=a\nControlAddr=10.0.0.1\nBackupController=b\nBackupAddr=b-ib",
    ],
)
def test_every_controller_keeps_its_address(read, text):
    assert read(text).controller_addresses == {"a": "10.0.0.1", "b": "b-ib"}
