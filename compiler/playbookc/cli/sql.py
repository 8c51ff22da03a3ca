"""`playbookc sql`"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from playbook_runtime.errors import visible
from playbook_runtime.expressions.describe import literal
from playbook_runtime.plan import Query
from playbook_runtime.run.inputs import validate_input
from playbook_runtime.stores.binding import DIALECTS, bind
from playbook_runtime.stores.opening import dialect_of
from playbook_runtime.values import to_json
from playbookc.cli import options
from playbookc.cli.output import show_json
from playbookc.services import for_dialect
from playbookc.settings import load_settings
from playbookc.workspace import load_playbook


class _NotGiven(str):
    """Stands in for a required input, so that the SQL can be shown without a case."""


@click.command("sql")
@click.argument("playbook", type=options.PATH)
@options.input_option
@options.database_option
@click.option("--dialect", type=click.Choice(DIALECTS), help="The engine, if there is no --db.")
@options.now_option
@options.transpile_option
@options.format_option()
def command(
    playbook: Path,
    pairs: tuple[str, ...],
    database: str | None,
    dialect: str | None,
    now: datetime | None,
    transpile: bool,
    output: str,
) -> None:
    """Show each query as the driver will get it, with its bindings. Nothing is run."""
    settings, bundle = load_settings(playbook), load_playbook(playbook)
    if dialect is None and (database := database or settings.database):
        dialect = dialect_of(database)
    named = [query.sql.dialect for query in bundle.plan.queries if query.sql]
    dialect = dialect or next((name for name in named if name in DIALECTS), "duckdb")
    assert dialect is not None
    plan = for_dialect(bundle, dialect, transpile).plan
    given = options.parse_inputs(pairs, plan)
    parameters = {
        field.parameter: _NotGiven(field.name)
        if field.required and field.default is None and field.name not in given
        else validate_input(field, given.get(field.name))
        for field in plan.inputs
    }
    now = now or datetime.now(UTC)
    shown = [_describe(query, dialect, parameters, now) for query in plan.queries]
    if output == "json":
        show_json({"dialect": dialect, "queries": shown})
        return
    for query in shown:
        click.echo(click.style(f"-- {query['id']}@{query['version']} on {dialect}", bold=True))
        for number, binding in enumerate(query["bindings"], 1):
            absent = binding.get("not_given")
            value = f"the input {absent}" if absent else literal(binding["value"])
            click.echo(visible(f"-- {'?' if dialect == 'sqlite' else '$'}{number} = {value}"))
        click.echo("-- no SQL in the catalog\n" if query["sql"] is None else f"{query['sql']};\n")


def _describe(
    query: Query, dialect: str, parameters: dict[str, Any], now: datetime
) -> dict[str, Any]:
    text, values = (None, []) if query.sql is None else bind(query.sql, dialect, parameters, now)
    bindings = [
        {"not_given": str(value)} if isinstance(value, _NotGiven) else {"value": to_json(value)}
        for value in values
    ]
    return {"id": query.id, "version": query.version, "sql": text, "bindings": bindings}
