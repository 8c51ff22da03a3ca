"""`playbookc sql`"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from playbook_runtime.adapters.databases.drivers import FOR_FILES, all_drivers
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.errors import PlaybookError, visible
from playbook_runtime.expressions.describe import literal
from playbook_runtime.plan import Plan, Query
from playbook_runtime.run.inputs import validate_input
from playbook_runtime.sql.binding import statement_for
from playbook_runtime.sql.lexing import mask
from playbook_runtime.values import to_json
from playbookc.cli import options
from playbookc.cli.output import show_json, warn
from playbookc.engines.opening import driver_for, locate_for_backtest
from playbookc.project.services import Flags, Services, for_dialect
from playbookc.project.workspace import load_playbook


class _NotGiven(str):
    """Stands in for a required input, so that the SQL can be shown without a case."""


@click.command("sql")
@options.named_playbook_argument
@options.input_option
@options.shared()
@click.option("--dialect", type=options.dialect_choice(), help="The engine, if there is no --db.")
@click.option("--backtest", is_flag=True, help="Show one statement that decides a table of cases.")
@click.option("--cases", metavar="TABLE", help="That table's name, if it is not `cases`.")
@options.now_option
@options.format_option()
def command(
    playbook: Path,
    pairs: tuple[str, ...],
    flags: Flags,
    dialect: str | None,
    backtest: bool,
    cases: str | None,
    now: datetime | None,
    output: str,
) -> None:
    """Show each query as the database will get it, with its values. Nothing is run."""
    options.refuse_both(("--backtest", backtest), ("--input", pairs))
    options.refuse_both(("--backtest", backtest), ("--now", now))
    services, bundle = Services(playbook, flags), load_playbook(playbook, warn)
    database, own = services.database, {}
    if services.settings.sources and dialect is None:
        served = {
            q.id: services.location_of(q) for q in bundle.plan.queries if q.origin == "database"
        }
        if backtest and len(set(served.values())) > 1:
            raise PlaybookError("no one statement can reach several sources; use `backtest`")
        own = {id: locate_for_backtest(each).driver.dialect for id, each in served.items()}
        database, bundle = min(served.values(), default=None), services.for_database(bundle)
    if dialect is None and database:
        dialect = locate_for_backtest(database).driver.dialect
    runnable = [driver.dialect for driver in all_drivers()]
    named = [query.statement.dialect for query in bundle.plan.queries if query.origin == "database"]
    dialect = (
        dialect or next((name for name in named if name in runnable), None) or FOR_FILES.dialect
    )
    if not backtest and (cases or dialect not in runnable):
        raise click.UsageError(
            f"{'--cases' if cases else f'the dialect {dialect}'} needs --backtest"
        )
    plan = (bundle if own else for_dialect(bundle, dialect, flags.transpile)).plan
    if backtest:
        if Options(time_zone=services.zone_of(database)).local_zone:
            raise PlaybookError("one statement would ignore `time_zone`; use `backtest`")
        _show_backtest(plan, dialect, cases or "cases", output)
        return
    given = options.parse_inputs(pairs, plan)
    parameters = {
        field.parameter: _NotGiven(field.name)
        if field.required and field.default is None and field.name not in given
        else validate_input(field, given.get(field.name))
        for field in plan.inputs
    }
    now = now or datetime.now(UTC)
    shown = [_describe(plan, q, own.get(q.id, dialect), parameters, now) for q in plan.queries]
    if output == "json":
        show_json({"dialect": dialect, "queries": shown})
        return
    for query in shown:
        title = "@".join(filter(None, (query["id"], query["version"])))
        if query["origin"] in ("database", "custom"):
            title += f" on {own.get(query['id'], dialect)}"
        click.echo(click.style(f"-- {title}", bold=True))
        for note in query["notes"]:
            click.echo(visible(f"-- {note}"))
        for number, binding in enumerate(query["bindings"], 1):
            absent = binding.get("not_given")
            value = f"the input {absent}" if absent else literal(binding["value"])
            click.echo(visible(f"-- {'$' if '($1' in query['sql'] else '?'}{number} = {value}"))
        click.echo("" if query["sql"] is None else f"{query['sql']};\n")


def _show_backtest(plan: Plan, dialect: str, table: str, output: str) -> None:
    from playbook_compiler.sqlgen import queries_needed, warehouse_sql
    from playbook_compiler.sqlgen.dialects import dialect_named

    statement = warehouse_sql(plan, dialect, table)
    if any(query.origin == "database" for query in queries_needed(plan)):
        note = "This does not test whether a query sees the future; `playbookc backtest` does."
        statement = f"-- {note}\n{statement}"
    if dialect_named(dialect).has_time_zones:
        statement = f"-- Run this with the time zone of the connection set to UTC.\n{statement}"
    if own := sorted(set(re.findall(r"PLAYBOOK_[A-Z_]+(?=\()", mask(statement)))):
        warn(f"this calls {' and '.join(own)}, which only `playbookc backtest` gives the database")
    if output == "json":
        show_json({"dialect": dialect, "sql": statement})
    else:
        click.echo(f"{statement.rstrip().removesuffix(';')};")


def _describe(
    plan: Plan, query: Query, dialect: str, parameters: dict[str, Any], now: datetime
) -> dict[str, Any]:
    text, values = None, list[Any]()
    if query.sql is not None:
        text, values = driver_for(dialect)._binder(statement_for(query, dialect))(parameters, now)
    bindings = [
        {"not_given": str(value)} if isinstance(value, _NotGiven) else {"value": to_json(value)}
        for value in values
    ]
    shown = {"id": query.id, "version": query.version, "sql": text, "bindings": bindings}
    return shown | {"origin": query.origin, "notes": list(_notes(plan, query))}


def _notes(plan: Plan, query: Query) -> Iterator[str]:
    """Say where the rows come from, unless that is SQL which the author wrote."""
    if query.origin == "custom":
        yield "no SQL in the catalog"
    elif query.origin == "event":
        path = next(field.path for field in plan.inputs if field.name == query.id)
        yield f"no SQL: its rows are the items of the event's `{'.'.join(path) or query.id}`"
    elif history := query.history:
        keys = " and ".join(f"`{key.column}`" for key in history.same)
        which = f"with the same {keys}, within {literal(timedelta(microseconds=history.within_us))}"
        if query.origin == "decisions":
            yield f"no SQL: its rows are this playbook's decisions in the audit store, {which}"
            return
        yield f"written by the compiler: the rows of `{history.of}` {which}"
        if history.own_row is None:
            yield "no input is a row's `id`, so a case stored before its clock counts itself"
