"""Builds a scratch database from a test's tables, and opens it as any run would."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

from playbook_runtime import Driver, EvidenceError, EvidenceStore
from playbook_runtime.adapters.databases.drivers import DRIVERS, FOR_FILES, open_store
from playbook_runtime.adapters.sql.lexing import quote_name
from playbook_runtime.adapters.sql.results import one_line
from playbook_runtime.plan import Plan
from playbookc.author.testing.suite import Layout, Rows, TableColumn


def engine_for(plan: Plan) -> Driver:
    """Return the engine that runs a playbook's tests: the one that its SQL names, if it can."""
    named = {query.sql.dialect for query in plan.queries if query.sql} - {FOR_FILES.dialect}
    return next((d for d in DRIVERS if d._makes_scratch and d.dialect in named), FOR_FILES)


@contextmanager
def scratch_database(
    engine: Driver, layout: Layout, rows: dict[str, Rows]
) -> Iterator[EvidenceStore]:
    """Yield a store that holds these rows, or raise EvidenceError. Other tables are empty."""
    with tempfile.TemporaryDirectory(prefix="playbook-") as folder:
        path = Path(folder, f"scratch.{engine.dialect}")
        with closing(engine._create_scratch(str(path))) as connection:
            for table, columns in layout.items():
                if columns:
                    _fill(connection, engine, table, columns, rows.get(table, []))
                elif "." in table and engine is FOR_FILES and not table.startswith("main."):
                    schema, name = map(quote_name, table.split(".", 1))
                    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
                    connection.execute(f"CREATE VIEW {schema}.{name} AS FROM main.{name}")
            connection.commit()
        with open_store(str(path)) as store:
            yield store


def _fill(
    connection: Any, engine: Driver, table: str, columns: dict[str, TableColumn], rows: Rows
) -> None:
    shape = ", ".join(f"{quote_name(name)} {column.sql}" for name, column in columns.items())
    insert = f"INSERT INTO {quote_name(table)} VALUES ({', '.join('?' * len(columns))})"
    values = [[_cell(row.get(name), columns[name], engine) for name in columns] for row in rows]
    try:
        connection.execute(f"CREATE TABLE {quote_name(table)} ({shape})")
        if values:
            connection.executemany(insert, values)
    except Exception as error:  # the two drivers share no base class
        raise EvidenceError(f"the table `{table}` cannot be filled: {one_line(error)}") from None


def _cell(value: Any, column: TableColumn, engine: Driver) -> Any:
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None)
    if isinstance(value, date):
        return str(value)
    return engine._scratch_cell(value, column.sql) if isinstance(value, dict | list) else value
