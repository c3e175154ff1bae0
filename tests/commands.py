"""Every command and subcommand."""

import click


def commands(command, path="zheval"):
    yield path, command
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name), f"{path} {name}")
