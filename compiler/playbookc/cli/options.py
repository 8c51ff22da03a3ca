"""Options that several subcommands share."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import click

from playbook_runtime import Bundle
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.plan import Plan
from playbook_runtime.values import convert

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


def format_option(*formats: str) -> Callable[[_Command], _Command]:
    """`--format`, with text and JSON and any others."""
    choice = click.Choice(["text", "json", *formats])
    return click.option("--format", "output", type=choice, default="text", help="How to report.")


def _time(context: click.Context, parameter: click.Parameter, value: str | None) -> datetime | None:
    try:
        moment: datetime | None = convert(value, "datetime")
    except ValueError as error:
        raise click.BadParameter(f"it {error}") from None
    return moment


now_option = click.option(
    "--now", metavar="TIME", callback=_time, help="The run's clock, like 2026-06-01T12:00:00Z."
)
input_option = click.option(
    "--input", "-i", "pairs", metavar="KEY=VALUE", multiple=True, help="One input of the case."
)
database_option = click.option(
    "--db",
    "database",
    metavar="FOLDER|URL",
    help="A folder of data files, a DuckDB or SQLite file, or a postgresql:// URL.",
)
transpile_option = click.option(
    "--transpile", is_flag=True, help="Translate the SQL to the database's dialect."
)


def parse_inputs(pairs: tuple[str, ...], plan: Plan) -> dict[str, str]:
    """Read `--input` options. A name that the playbook does not declare is a typo."""
    from playbookc.recorded import input_slips

    inputs: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise PlaybookError(f"--input {shorten(pair)} should be KEY=VALUE")
        if name in inputs:
            raise PlaybookError(f"--input gives {shorten(name)} twice")
        inputs[name] = value
    for slip in input_slips(inputs, plan):
        raise PlaybookError(str(slip))
    return inputs


def for_dialect(bundle: Bundle, dialect: str, transpile: bool) -> Bundle:
    """Return a bundle whose SQL may run on `dialect`, translating it only on request."""
    if transpile:
        from playbook_compiler.catalog.transpile import transpile as translate

        return translate(bundle, dialect)
    for query in bundle.plan.queries:
        if query.sql is not None and query.sql.dialect not in (None, dialect):
            raise PlaybookError(
                f"`{query.id}` is written for {query.sql.dialect}, but the database is {dialect}; "
                "add --transpile to translate it, and check the result with `playbookc sql`"
            )
    return bundle


def require_sql(plan: Plan) -> None:
    """Refuse a database for a playbook whose baseline has no SQL to run on it."""
    for query in plan.queries:
        if query.baseline and query.sql is None:
            raise PlaybookError(
                f"there is no SQL for `{query.id}`; add it to the catalog, or give its rows "
                "with --evidence"
            )
