import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slurm_tpu.config import document
from slurm_tpu.config.pool import PoolConfig
from slurm_tpu.config.schema import Config
from slurm_tpu.core.errors import UsageError
from tests.support.configs import config_text, config_with, errors_in, parsed

PLAIN = """\
cluster: lab
project: my-project
pools:
  big:
    accelerator: v6e-16
    zones: [europe-west4-a]
"""


def test_every_invalid_key_is_reported_at_once_in_the_order_of_the_file():
    text = """\
cluster: lab
projet: x
pools:
  big:
    accelerator: v6e-16
    zones:
      - europe-west4-a
      - europe-west4
    slices: 2
    slices: 3
    static_slices: 5
    capacity: spt
    subnetwork: x
    preemptible: true
    cooldown:
  big-0: 7
"""
    assert errors_in(text) == [
        "c.yaml:1: project: is missing; add it. The Google Cloud project's id.",
        "c.yaml:2: projet: is not a key here; did you mean project?",
        "c.yaml:8: pools.big.zones[1]: 'europe-west4' is not valid; write a zone, such as europe-west4-a",
        "c.yaml:10: pools.big.slices: is already set on line 9; keep one",
        "c.yaml:12: pools.big.capacity: 'spt' is not one of on-demand, spot, reserved or flex-start; "
        "did you mean spot?",
        "c.yaml:13: pools.big.subnetwork: is not a key here; it belongs at pools.POOL.network.subnetwork",
        "c.yaml:14: pools.big.preemptible: is not a key here; did you mean capacity: spot?",
        "c.yaml:15: pools.big.cooldown: has no value; write one, or remove the line",
        "c.yaml:16: pools.big-0: must be KEY: VALUE lines, indented below it, not '7'",
    ]


def test_conflicts_between_valid_keys_are_reported_together():
    assert errors_in(f"{PLAIN}    static_slices: 5\n    slices_per_job: 2\n") == [
        "c.yaml:7: pools.big.static_slices: the pool has only 1 slice; lower this or raise slices",
        "c.yaml:8: pools.big.slices_per_job: the pool has only 1 slice; lower this or raise slices",
    ]


def test_a_duplicate_key_alone_is_refused():
    assert errors_in(PLAIN + "cluster: other\n") == ["c.yaml:7: cluster: is already set on line 1; keep one"]


def test_an_invalid_key_raises_no_false_conflict():
    assert len(errors_in(config_text({"slices": "many", "static_slices": 3}))) == 1


@pytest.mark.parametrize(
    "content",
    [
        *(f"\ufeff{PLAIN}".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")),
        "x-a: &a v4-8\nx-b: &a v6e-16\n" + PLAIN.replace(": v6e-16", ": *a"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        f"---\n{PLAIN}...\n---\n",
        PLAIN.replace("v6e-16", "V6E-16").replace("[europe-west4-a]", "Europe-West4-A"),
        PLAIN + "    network:\n    labels:\nslurm:\n  # bin_dir: /opt\n",
        "x-a: &a {accelerator: v6e-16, slices: 9}\nx-b: &b {accelerator: v4-8}\n"
        + PLAIN.replace("accelerator: v6e-16", "slices: 1\n    <<: [*a, *b]"),
    ],
    ids=lambda content: "",
)
def test_files_as_people_save_them_mean_the_same(content):
    assert parsed(content) == config_with()


def test_yaml_does_not_reinterpret_values():
    extra = "    slices: 010\n    labels: {a: no, b: 007, c: 'null'}\n"
    extra += "    partition: {maxtime: 4:00, Hidden: YES}\n"
    pool = parsed(PLAIN + extra).pools["big"]
    assert pool.slices == 10
    assert pool.labels == {"a": "no", "b": "007", "c": "null"}
    assert pool.partition == {"MaxTime": "4:00", "Hidden": "YES"}


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("0", 0), ("1s", 1), ("90", 90), ("10m", 600), ("1h30m", 5400), ("1H 30M", 5400), ("2d", 172800)],
)
def test_durations(written, seconds):
    assert parsed(f"{PLAIN}    cooldown: {written}\n").pools["big"].cooldown == seconds


@pytest.mark.parametrize("written", ["4:00", "1.5h", "-5", "30m1h", "1h30", "10ms", "''", "true", "[1]"])
def test_what_is_not_clearly_a_duration_is_refused(written):
    [problem] = errors_in(f"{PLAIN}    cooldown: {written}\n")
    assert problem.startswith("c.yaml:7: pools.big.cooldown: ") and "is not a duration" in problem


def laughs(use):
    return "x-0: &a0 {a: b}\n" + "".join(f"x-{n + 1}: &a{n + 1} {use(f'*a{n}')}\n" for n in range(30))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ":1: a config needs cluster, project and pools"),
        ("- a\n", ":1: a config needs"),
        (PLAIN + "\tslices: 2\n", "indent with spaces"),
        (PLAIN + "    labels: {a: b\n", "this is not YAML"),
        (PLAIN.encode() + "# caf\xe9\n".encode("latin-1"), "save it as UTF-8"),
        (PLAIN.replace(": lab", ":\xa0lab"), "has a no-break space"),
        (f"```yaml\n{PLAIN}```\n", "remove the lines of backticks"),
        (PLAIN + "\x1b", ":7: it is not plain text (control characters"),
        (PLAIN + "---\ncluster: b\n", ":8: a second document"),
        (PLAIN + "log_dir: !vault abc\n", ":7: the tag !vault is not supported"),
        (PLAIN + "log_dir: {{ logs }}\n", ":7: a key must be a word"),
        ("a: &a [*a]\n", "an alias contains itself"),
        ("<<: text\n", "<< takes a mapping"),
        ("#" * (document.LARGEST_FILE + 1), "larger than 1 MiB"),
        ("a: *b\n", ":1: this is not YAML (found undefined alias"),
        ("[" * 100_000, "nest"),
        (laughs(lambda alias: f"[{', '.join([alias] * 9)}]"), "over the limit"),
        (f"x-a: &a {'a' * 500_000}\nx-b: [{'*a, ' * 99}]\n", "over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_is_refused_in_one_line(content, message):
    [problem] = errors_in(content)
    assert problem.startswith("c.yaml") and message in problem


def test_merges_of_merges_do_not_multiply():
    assert parsed(laughs(lambda alias: f"{{<<: [{alias}, {alias}]}}") + PLAIN) == config_with()


def test_a_flood_of_errors_is_counted():
    lines = errors_in(PLAIN + "".join(f"key{n}: 1\n" for n in range(250)))
    assert (len(lines), lines[-1]) == (201, "c.yaml: and 50 more")


def test_a_key_cannot_forge_a_line_of_the_report():
    [problem] = errors_in(PLAIN + '"a\\nb\\e[2J": 1\n')
    assert problem.isprintable()


WORDS = st.sampled_from(["", "0", "v6e", "4x4", "compute", "stop", "/x", "source", "email", "file", "[key]"])
VALUES = st.recursive(
    st.none() | WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2)
)


@settings(deadline=None, derandomize=True, database=None)
@given(
    st.dictionaries(st.sampled_from(list(PoolConfig.model_fields)), VALUES, max_size=4),
    st.dictionaries(st.sampled_from(list(Config.model_fields)), VALUES, max_size=2),
)
def test_any_values_give_a_working_config_or_located_errors(pool, top):
    try:
        config = config_with(pool, **top)
    except UsageError as error:
        assert str(error) and all(line.startswith("c.yaml:") for line in str(error).splitlines())
    else:
        assert config.fleet().pools.keys() == config.pools.keys()
