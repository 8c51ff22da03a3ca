"""`playbookc init`"""

import shlex
from pathlib import Path

import click

from playbook_runtime.errors import visible
from playbookc.author.scaffold import NEXT_COMMANDS, write_project
from playbookc.cli.options import PATH, format_option
from playbookc.cli.output import show_json


@click.command("init")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--from", "source", metavar="FILE|FOLDER|URL", help="Start from your own data.")
@click.option("--table", metavar="NAME", help="The table of cases, if more than one could be.")
@click.option("--id", "key", metavar="COLUMN", help="The column that names a case.")
@click.option("--label", metavar="COLUMN", help="The column with each case's right label.")
@click.option("--time", metavar="COLUMN", help="The column with each case's time.")
@format_option()
def command(
    folder: Path,
    source: str | None,
    table: str | None,
    key: str | None,
    label: str | None,
    time: str | None,
    output: str,
) -> None:
    """Start a project in DIR, from sample data or from your own."""
    inferred: list[str] = []
    if source is None:
        if table or key or label or time:
            raise click.UsageError("--table, --id, --label and --time need --from")
        paths, steps = write_project(folder), list(NEXT_COMMANDS)
    else:
        if not key:
            raise click.UsageError("--from needs --id, the column that names a case")
        from playbookc.author.scaffold.from_data import start_from
        from playbookc.author.scaffold.survey import Given

        paths, inferred, steps = start_from(folder, source, Given(table, key, label, time))
    written = [path.as_posix() for path in paths]
    steps = steps if folder.samefile(".") else [f"cd {shlex.quote(str(folder))}", *steps]
    if output == "json":
        show_json({"written": written, "inferred": inferred, "next": steps})
        return
    parts = {"Found:": inferred, "Wrote:": written, "Next:": steps}
    shown = ["\n  ".join([title, *map(visible, lines)]) for title, lines in parts.items() if lines]
    click.echo("\n\n".join(shown))
