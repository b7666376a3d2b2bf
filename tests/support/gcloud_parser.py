"""Run by gcloud's own Python: prints each command of the JSON list on standard input that gcloud refuses."""

import json
import sys
from pathlib import Path

sys.path.insert(0, sys.argv[1])

import gcloud  # noqa: F401  It sets the search path up.
from googlecloudsdk import gcloud_main
from googlecloudsdk.calliope import cli

# The beta component is only a group that turns on commands which every gcloud has, so a stand-in will do.
beta = Path.home() / "tracks/beta"
beta.mkdir(parents=True)
(beta.parent / "__init__.py").touch()
(beta / "__init__.py").write_text(
    "from googlecloudsdk.calliope import base\n"
    "@base.ReleaseTracks(base.ReleaseTrack.BETA)\n"
    "class Beta(base.Group): 'Beta.'\n"
)
add_track = cli.CLILoader.AddReleaseTrack
# A track that names no component never offers to download one.
cli.CLILoader.AddReleaseTrack = lambda loader, track, path, **_: add_track(
    loader, track, str(beta) if track.prefix == "beta" else path
)

refused = []
for args in json.load(sys.stdin):
    try:
        parsed = gcloud_main.CreateCLI([]).top_element._parser.parse_args(args)
        assert not parsed._GetCommand().is_group
    except (Exception, SystemExit) as error:  # noqa: BLE001
        print(f"{args}: {error!r}", file=sys.stderr)
        refused.append(args)
print(json.dumps(refused))
