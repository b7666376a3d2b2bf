"""The examples that end each `--help`. A test parses every line with the command that it names."""

import click

EXAMPLES: dict[str, dict[str, str]] = {
    "slurm-tpu": {
        "demo": "see it work, with no Google account",
        "plan --help": "each command has its own examples",
    },
    "slurm-tpu demo": {
        "": "one job, from sbatch to the slice's deletion",
        "--scenario preemption": "a job that loses its slice",
        "--shell": "submit your own jobs",
    },
    "slurm-tpu emulator": {
        "--port 8080": "for cloud.endpoint: http://127.0.0.1:8080",
        "--create-seconds 60 --stockout us-east5-a": "a slow cloud, with one zone out of stock",
    },
    "slurm-tpu init": {
        "/etc/slurm/slurm-tpu.yaml": "write a starter where the other commands look for it",
        "--from blueprint.yaml slurm-tpu.yaml": "convert a Cluster Toolkit blueprint",
    },
    "slurm-tpu validate": {"slurm-tpu.yaml": "check a file before you apply it"},
    "slurm-tpu setup": {
        "> setup.sh": "read the script, or take it to Cloud Shell",
        "--cluster-range 10.0.0.0/16 | sh": "run it, admitting only the cluster's own hosts",
    },
    "slurm-tpu bundle": {
        "--upload": "on the controller, and after each upgrade of Slurm",
        "--out slurm.tar.gz": "on a compute node, if the controller has no slurmd",
        "--from slurm.tar.gz --upload": "and then on the controller",
    },
    "slurm-tpu render": {
        "--out preview": "write every file for Slurm into a folder",
        "--print service > slurm-tpu-sync.service": "the systemd unit of sync",
    },
    "slurm-tpu plan": {"--diff": "see how each of Slurm's files would change"},
    "slurm-tpu apply": {
        "": "as root on the controller, after editing the config",
        "--drain --drain-timeout 8h": "wait for the jobs that are in the way",
    },
    "slurm-tpu doctor": {"": "print what needs attention", "--all": "print every check"},
    "slurm-tpu smoke-test": {
        "v6e16": "try one slice of the pool v6e16",
        "v6e16 --user ada -- --account=vision": "where the partition admits only some accounts",
    },
    "slurm-tpu sync": {
        "--dry-run": "see what a reconcile would do",
        "--watch": "what the service runs",
    },
    "slurm-tpu status": {
        "--watch": "follow the slices as they come and go",
        "--json | jq .paused_pools": "for a script",
    },
    "slurm-tpu list": {"": "the pools' zones", "--zone us-east5-b": "any other zone"},
    "slurm-tpu describe": {"v6e16-2": "slice 2 of the pool v6e16"},
    "slurm-tpu wait": {"operation-1800000000000-5f3a --timeout 10m": "an operation from the log"},
    "slurm-tpu usage": {
        "--by account --month 2027-01 --csv": "a month for a spreadsheet",
        "--by job --user ada --charge-overhead": "one user's jobs, with their boot and idle time",
    },
    "slurm-tpu reimage": {"v6e16-2": "one slice", "v6e16": "every slice of a pool"},
    "slurm-tpu unpause": {"v6e16": "once the cause of its pause is put right"},
    "slurm-tpu cleanup": {
        "--dry-run": "list the orphans",
        "--pool v6e16": "delete a pool's slices, but none that runs a job",
    },
    "slurm-tpu pools": {"": "what you can run on", "--json | jq .pools": "for a script"},
    "slurm-tpu why": {"1234": "a job", "1234_7": "one task of an array"},
    "slurm-tpu run": {
        "-- python3 train.py --batch 512": "in a batch script, or under salloc",
        "--job 1234 -- free -h": "from a login node, on each host of your running job",
    },
    "slurm-tpu tensorboard": {
        "up runs/first": "start a viewer",
        "down runs/first": "stop it",
    },
    "slurm-tpu tensorboard up": {
        "runs/first": "a folder on shared storage",
        "gs://my-bucket/runs --partition cpu --time 2:00:00": "a bucket, for two hours",
    },
    "slurm-tpu tensorboard get": {"runs/first": "print the address again"},
    "slurm-tpu tensorboard down": {"runs/first": "cancel the viewer's job"},
    "slurm-tpu-resume": {"v6e16-0-0": "by hand: power up that node's whole slice"},
    "slurm-tpu-suspend": {"'v6e16-[0-1]-[0-3]'": "by hand: power two slices down, once they are idle"},
    "slurm-tpu-resume-fail": {"v6e16-0-0": "by hand: give up on a slice that does not come up"},
    "destroy_nodes.py": {
        "lab --dry-run": "list what would go",
        "lab --project_id my-project --exclude v6e16": "all but one pool, with no config",
    },
    "destroy_resource_policies.py": {"lab --project_id my-project --dry-run": "list what would go"},
}
"""For each command, its arguments and what they are for."""


def with_examples(command: click.Command, name: str) -> click.Command:
    """Give the command that is typed as `name`, and its subcommands, their examples."""
    shown = [f"# {why}\n  {name} {arguments}".rstrip() for arguments, why in EXAMPLES.get(name, {}).items()]
    # click does not rewrap a paragraph that begins with \b.
    command.epilog = "\n  ".join(["\b\nExamples:", *shown]) if shown else None
    if isinstance(command, click.Group):
        for word, subcommand in command.commands.items():
            with_examples(subcommand, f"{name} {word}")
    return command
