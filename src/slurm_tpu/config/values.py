"""Checks of the values that we pass on to Google and Slurm."""

import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from slurm_tpu.config.fields import LOWER_CASE, matching

MOST_LABELS = 59
"""Google allows 64, and five are ours."""
MOST_METADATA = 256 * 1024
"""Half of what Google allows. The rest is for the startup script."""

PARTITION_OPTIONS = (
    "AllocNodes", "AllowAccounts", "AllowGroups", "AllowQos", "Alternate", "CpuBind", "Default",
    "DefaultTime", "DefCpuPerGPU", "DefMemPerCPU", "DefMemPerGPU", "DefMemPerNode", "DenyAccounts", "DenyQos",
    "DisableRootJobs", "Exclusive", "ExclusiveTopo", "ExclusiveUser", "GraceTime", "Hidden", "LLN",
    "MaxCPUsPerNode", "MaxCPUsPerSocket", "MaxMemPerCPU", "MaxMemPerNode", "MaxTime", "OverSubscribe",
    "OverTimeLimit", "PowerDownOnIdle", "PreemptMode", "PriorityJobFactor", "PriorityTier", "QOS", "ReqResv",
    "RootOnly", "SelectTypeParameters", "State", "TRESBillingWeights",
)  # fmt: skip
_OUR_PARTITION_OPTIONS = {
    "partitionname": "the pool's name",
    "nodes": "slices",
    "minnodes": "accelerator",
    "maxnodes": "slices_per_job",
    "topology": "slices",
    "suspendtime": "idle_time",
    "suspendtimeout": "how long a delete may take",
    "resumetimeout": "wait_for_capacity and boot_timeout",
}
_OUR_METADATA = ("slurm-tpu", "startup-script")
_GOOGLES_METADATA = ("accelerator-type", "agent-worker-number", "tpu-env", "worker-network-endpoints")

ZONE_FORM = r"[a-z]+(-[a-z]+)+[0-9]+-[a-z0-9]+"
_NAME = r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?"
_LINK = r"(https://[\w.-]+/)?([\w.:-]+/)*"


def as_name(text: str) -> str:
    """The valid cloud name that is closest to the text."""
    name = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    return (name if name[:1].isalpha() else f"tpu-{name}")[:63].rstrip("-")


def _name(text: str) -> str:
    if not re.fullmatch(_NAME, text):
        raise ValueError(
            f"{text!r} cannot be part of a cloud name; use up to 63 lower-case letters, digits and inner "
            f"hyphens, beginning with a letter, as in {as_name(text)}"
        )
    return text


def _pool_name(name: str) -> str:
    if name == "default":
        raise ValueError("Slurm reserves this partition name; use another, with partition: {Default: YES}")
    return name


def _split_zones(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _distinct_zones(zones: tuple[str, ...]) -> tuple[str, ...]:
    if not zones:
        raise ValueError("is empty; list a zone, such as europe-west4-a")
    zone, times = Counter(zones).most_common(1)[0]
    if times > 1:
        raise ValueError(f"lists {zone} more than once; keep one")
    return zones


def _runtime(text: str) -> str:
    if re.fullmatch(r"[0-9.]+", text):
        raise ValueError(f"{text} is only a version number; write the whole name, such as tpu-vm-tf-{text}")
    return text


def _credentials(text: str) -> str:
    if text.lower() in ("default", "anonymous"):
        return text.lower()
    if not (Path(text).is_absolute() and text.isprintable()):
        # The value is not shown, since it may be a pasted key.
        raise ValueError("write default, anonymous, or the absolute path of a key file")
    return text


def _endpoint(text: str) -> str:
    pattern = r"https?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?(/[\w./-]*)?"
    match = re.fullmatch(pattern, text, re.ASCII)
    if not match or int(match[1] or 0) > 65535:
        raise ValueError("write https://HOST[:PORT] or http://HOST[:PORT], with no password or query")
    return text


def _label_key(key: str) -> str:
    if key.startswith("slurm-tpu"):
        raise ValueError("labels that begin with slurm-tpu say which slices are ours; choose another key")
    return key


def _few_labels(labels: dict[str, str]) -> dict[str, str]:
    if len(labels) > MOST_LABELS:
        raise ValueError(f"has {len(labels)} labels; keep {MOST_LABELS} at most")
    return labels


def _metadata_key(key: str) -> str:
    if key.lower().startswith(_OUR_METADATA):
        raise ValueError("slurm-tpu boots workers with this key; for your own set-up, use worker.script")
    if key in _GOOGLES_METADATA:
        raise ValueError("Google sets this key; remove it")
    return key


def _small_metadata(metadata: dict[str, str]) -> dict[str, str]:
    if sum(len(f"{key}{value}".encode()) for key, value in metadata.items()) > MOST_METADATA:
        raise ValueError(f"is over {MOST_METADATA // 1024} KiB; keep large files in a bucket or on a mount")
    return metadata


class UnknownOption(ValueError):
    """Slurm has no such partition option."""


def _partition_option(key: str) -> str:
    if source := _OUR_PARTITION_OPTIONS.get(key.lower()):
        raise ValueError(f"slurm-tpu sets this itself, from {source}; remove it")
    for option in PARTITION_OPTIONS:
        if option.lower() == key.lower():
            return option
    raise UnknownOption("is not a partition option, and would stop slurmctld")


def _each_option_once(options: object) -> object:
    if isinstance(options, dict):
        if len(options) > 2 * len(PARTITION_OPTIONS):
            raise ValueError(
                f"has {len(options):,} options, far more than Slurm knows; check its indentation"
            )
        for key, times in Counter(str(key).lower() for key in options).items():
            if times > 1:
                raise ValueError(f"sets {key} more than once, in different letter case; keep one")
    return options


def _comma_separated(value: object) -> object:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)
    return value


Name = Annotated[str, AfterValidator(_name)]
PoolName = Annotated[Name, AfterValidator(_pool_name)]
Project = Annotated[
    str,
    matching(rf"([a-z0-9.-]+:)?{_NAME}|[0-9]+", "write the project's id, as `gcloud projects list` shows it"),
]
Zone = Annotated[str, LOWER_CASE, matching(ZONE_FORM, "write a zone, such as europe-west4-a")]
Zones = Annotated[tuple[Zone, ...], BeforeValidator(_split_zones), AfterValidator(_distinct_zones)]
Resource = Annotated[str, matching(_LINK + _NAME, "write its name, or its link from projects/ on")]
Runtime = Annotated[
    str,
    AfterValidator(_runtime),
    matching(_LINK + r"[a-z][\w.-]*", "write a runtime version, or an image's link"),
]
Email = Annotated[str, matching(r"[\w.+-]+@[\w.-]+|default", "write NAME@PROJECT.iam.gserviceaccount.com")]
Scope = Annotated[str, matching(r"https://[\w./-]+", "write it out, as https://www.googleapis.com/auth/NAME")]
Credentials = Annotated[str, AfterValidator(_credentials)]
Endpoint = Annotated[str, AfterValidator(_endpoint)]
Reason = Annotated[str, matching(r"\S.*", "write how the reason begins, such as 'NHC:'")]
Command = Annotated[
    tuple[Annotated[str, matching(r"[^\0]*", "remove the NUL character")], ...],
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]

_LABEL_ADVICE = "use up to 63 lower-case letters, digits, '-' and '_'"
_LabelKey = Annotated[
    str,
    matching(r"[a-z][a-z0-9_-]{0,62}", f"{_LABEL_ADVICE}, beginning with a letter"),
    AfterValidator(_label_key),
]
_LabelValue = Annotated[str, matching(r"[a-z0-9_-]{0,63}", _LABEL_ADVICE)]
Labels = Annotated[dict[_LabelKey, _LabelValue], AfterValidator(_few_labels)]

_MetadataKey = Annotated[
    str,
    matching(r"[\w-]{1,128}", "use up to 128 letters, digits, '-' and '_'"),
    AfterValidator(_metadata_key),
]
Metadata = Annotated[dict[_MetadataKey, str], AfterValidator(_small_metadata)]

_PartitionValue = Annotated[
    str,
    BeforeValidator(_comma_separated),
    matching(r"[\w.,:=/+@\[\]-]+", "write it without spaces, quotes, '#' or other punctuation of slurm.conf"),
    WithJsonSchema({"type": ["string", "number", "boolean", "array"]}),
]
PartitionOptions = Annotated[
    dict[Annotated[str, AfterValidator(_partition_option)], _PartitionValue],
    BeforeValidator(_each_option_once),
]
