"""What a site's monitoring gets: the metrics, and the events of the notification command."""

import json

from prometheus_client.parser import text_string_to_metric_families

from slurm_tpu.reconciler import notify

LISTENER = """
import fcntl, sys
fcntl.flock(open(sys.argv[1] + "/reconcile.lock"), fcntl.LOCK_SH)
open(sys.argv[1] + "/events", "a").write(sys.stdin.read())
"""


def heard(world):
    notify.finish()
    return [json.loads(line) for line in (world.state_dir / "events").read_text().splitlines()]


def samples(text):
    families = text_string_to_metric_families(text)
    return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}
