"""`playbookc init`"""

import shlex
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import click

from playbook_runtime.errors import visible
from playbookc.author.scaffold import NEXT_COMMANDS, write_project
from playbookc.cli.options import PATH, format_option
from playbookc.cli.output import show_json


def _duration(_: click.Context, __: click.Parameter, text: str | None) -> timedelta | None:
    if text is None:
        return None
    from playbook_compiler.checker.times import LONGEST_WINDOW
    from playbook_grammar import ParseError, nodes, parse_expression

    with suppress(ParseError):
        parsed = parse_expression(text)
        span = parsed.value if isinstance(parsed, nodes.Literal) else None
        if isinstance(span, timedelta) and span < LONGEST_WINDOW / 2:
            return span
    raise click.BadParameter("write a duration like 7d, 12h or 30m")


@click.command("init")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--from", "source", metavar="FILE|FOLDER|URL", help="Start from your own data.")
@click.option("--table", metavar="NAME", help="The table of cases, if more than one could be.")
@click.option("--id", "key", metavar="COLUMN", help="The column that names a case.")
@click.option("--label", metavar="COLUMN", help="The column with each case's right label.")
@click.option("--time", metavar="COLUMN", help="The column with each case's time.")
@click.option("--events", is_flag=True, help="Make each row a case, and each column an input.")
@click.option(
    "--entity",
    "entities",
    metavar="COLUMN,...",
    multiple=True,
    help="Add a history for each of these, such as a customer. Implies --events.",
)
@click.option(
    "--label-delay",
    metavar="DURATION",
    callback=_duration,
    help="How long after its event a label is known, like 7d.",
)
@click.option("--label-time", metavar="COLUMN", help="The column with when each label was known.")
@format_option()
def command(
    folder: Path,
    source: str | None,
    table: str | None,
    key: str | None,
    label: str | None,
    time: str | None,
    events: bool,
    entities: tuple[str, ...],
    label_delay: timedelta | None,
    label_time: str | None,
    output: str,
) -> None:
    """Start a project in DIR, from sample data or from your own."""
    inferred: list[str] = []
    if source is None:
        if table or key or label or time:
            raise click.UsageError("--table, --id, --label and --time need --from")
        if events or entities or label_delay is not None or label_time:
            raise click.UsageError("--events, --entity, --label-delay and --label-time need --from")
        paths, steps = write_project(folder), list(NEXT_COMMANDS)
    else:
        if not key:
            raise click.UsageError("--from needs --id, the column that names a case")
        from playbookc.author.scaffold.from_data import start_from
        from playbookc.author.scaffold.subject import Given

        names = tuple(name.strip() for each in entities for name in each.split(","))
        if not all(names):
            raise click.UsageError("--entity takes columns with commas between, like card,shop")
        given = Given(table, key, label, time, events, names, label_delay, label_time)
        paths, inferred, steps = start_from(folder, source, given)
    written = [path.as_posix() for path in paths]
    steps = steps if folder.samefile(".") else [f"cd {shlex.quote(str(folder))}", *steps]
    if output == "json":
        show_json({"written": written, "inferred": inferred, "next": steps})
        return
    parts = {"Found:": inferred, "Wrote:": written, "Next:": steps}
    shown = ["\n  ".join([title, *map(visible, lines)]) for title, lines in parts.items() if lines]
    click.echo("\n\n".join(shown))
