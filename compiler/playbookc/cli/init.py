"""`playbookc init`"""

import shlex
from pathlib import Path

import click

from playbook_runtime.errors import visible
from playbookc.cli.options import PATH, format_option
from playbookc.cli.output import show_json
from playbookc.scaffold import NEXT_COMMANDS, write_project


@click.command("init")
@click.argument("folder", metavar="DIR", type=PATH)
@format_option()
def command(folder: Path, output: str) -> None:
    """Start a project in DIR, with a playbook, tests and sample data."""
    written = [path.as_posix() for path in write_project(folder)]
    move = [] if folder.samefile(".") else [f"cd {shlex.quote(str(folder))}"]
    if output == "json":
        show_json({"written": written, "next": [*move, *NEXT_COMMANDS]})
        return
    for title, lines in (("Wrote:", written), ("\nNext:", [*move, *NEXT_COMMANDS])):
        click.echo("\n".join([title, *(f"  {visible(line)}" for line in lines)]))
