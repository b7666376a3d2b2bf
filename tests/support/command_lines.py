"""Parsing a command line as our programs would, without running it."""

import shlex
from itertools import takewhile
from unittest import mock

import click

from slurm_tpu.cli import hook_process, hooks, main
from slurm_tpu.cli.slurm_gcp import destroy_nodes, destroy_resource_policies
from slurm_tpu.core.hooks import Hook


def _command_of(hook):
    with mock.patch.object(hooks, "run") as run, mock.patch.object(hook_process, "repair_environment"):
        getattr(hooks, hook.name.lower())()
    return run.call_args.args[0]


PROGRAMS = {
    "slurm-tpu": main.slurm_tpu,
    **{hook.program: _command_of(hook) for hook in Hook},
    **{script.NAME: script.command for script in (destroy_nodes, destroy_resource_policies)},
}


def every_command(command, words):
    """The words of this command, and of each that is below it."""
    yield words
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from every_command(command.get_command(context, name), (*words, name))


def parse(line):
    """Raises if the line's first command is not good usage. The files that it names need not exist."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    program, *args = takewhile(lambda word: word not in ("|", ">", "&&", ";"), lexer)
    command = PROGRAMS[program.rpartition("/")[2]]
    with mock.patch.object(click.Path, "convert", lambda self, value, *_: self.coerce_path_result(value)):
        while isinstance(command, click.Group):
            context = command.make_context(program, list(args))
            # The group keeps the subcommand's name to itself, and leaves the words after it in `args`.
            _, command, args = command.resolve_command(context, args[-len(context.args) - 1 :])
        command.make_context(program, args)
