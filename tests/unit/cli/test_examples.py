from contextlib import suppress

import click
import pytest

from slurm_tpu.cli import main
from slurm_tpu.cli.examples import EXAMPLES
from tests.support.command_lines import PROGRAMS, every_command, parse

COMMANDS = [" ".join(words) for name, it in PROGRAMS.items() for words in every_command(it, (name,))]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_ends_with_examples_that_parse(command, capsys):
    program, *words = command.split()
    with pytest.raises(SystemExit, match="0"):
        main.run(PROGRAMS[program], program, [*words, "--help"])
    shown = capsys.readouterr().out.partition("Examples:\n")[2].splitlines()
    lines = [line.strip() for line in shown if not line.lstrip().startswith("#")]

    assert lines, "add one to cli/examples.py"
    for line in lines:
        assert line.startswith(command)
        with suppress(click.exceptions.Exit):  # That is how --help ends.
            parse(line)


def test_the_list_of_commands_cuts_no_summary_short(capsys):
    with pytest.raises(SystemExit, match="0"):
        main.run(main.slurm_tpu, "slurm-tpu", ["--help"])
    _usage, *lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if line.endswith("...")] == []


def test_no_example_outlives_its_command():
    assert set(EXAMPLES) <= set(COMMANDS)


@pytest.mark.parametrize(
    "line",
    [
        "slurm-tpu statsu",
        "slurm-tpu status --verbose | cat",
        "slurm-tpu tensorboard up",
        "slurm-tpu --config a.yaml wait x --timeout soon",
        "slurm-tpu-resume",
    ],
)
def test_a_wrong_example_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        parse(line)
