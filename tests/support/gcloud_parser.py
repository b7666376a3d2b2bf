"""Run by gcloud's own Python: prints each command of the JSON list on standard input that gcloud refuses."""

import json
import sys

sys.path.insert(0, sys.argv[1])

import gcloud  # noqa: F401  It sets the search path up.
from googlecloudsdk import gcloud_main

refused = []
for args in json.load(sys.stdin):
    try:
        parsed = gcloud_main.CreateCLI([]).top_element._parser.parse_args(args)
        assert not parsed._GetCommand().is_group
    except (Exception, SystemExit):  # noqa: BLE001
        refused.append(args)
print(json.dumps(refused))
