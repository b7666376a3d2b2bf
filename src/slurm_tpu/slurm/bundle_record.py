"""Which bundle the workers get. `bundle --upload` writes it beside slurm.conf, and each create reads it.

The checksum thus comes from the controller, so writing in the bucket cannot change what workers run.
"""

import json
from pathlib import Path, PurePath
from typing import NamedTuple

from slurm_tpu.core.errors import Error, Problem
from slurm_tpu.slurm.files import replace_file
from slurm_tpu.worker.bundle import Manifest
from slurm_tpu.worker.settings import Package

NAME = "slurm-tpu.bundle.json"
UPLOAD = "run `slurm-tpu bundle --upload`"


class BundleRecord(NamedTuple):
    file: Package
    manifest: Manifest


def read_record(slurm_conf: PurePath) -> BundleRecord | None:
    path = Path(slurm_conf).with_name(NAME)
    try:
        fields = json.loads(path.read_bytes())
        return BundleRecord(Package(fields["url"], fields["sha256"]), Manifest.from_fields(fields))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Error(Problem(f"cannot read {path}: {error.strerror}", "let everyone read it")) from None
    except (ValueError, KeyError, TypeError):
        raise Error(Problem(f"{path} is damaged", UPLOAD)) from None


def write_record(slurm_conf: PurePath, record: BundleRecord) -> None:
    fields = record.file._asdict() | record.manifest._asdict()
    replace_file(Path(slurm_conf).with_name(NAME), json.dumps(fields, indent=2) + "\n")
