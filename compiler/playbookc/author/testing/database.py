"""Builds a scratch database from a test's tables, and opens it as any run would."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

from playbook_runtime import Driver, EvidenceError, Store
from playbook_runtime.adapters.databases import sqlite
from playbook_runtime.adapters.databases.drivers import FOR_FILES, open_store
from playbook_runtime.plan import Plan
from playbook_runtime.sql.lexing import quote_name, quote_text
from playbook_runtime.sql.results import one_line
from playbookc.author.testing.suite import Layout, Rows, TableColumn


def engine_for(plan: Plan) -> Driver:
    """Return the engine that runs a playbook's tests: the one that its SQL names, if it can."""
    named = {query.statement.dialect for query in plan.queries if query.origin == "database"}
    return sqlite.DRIVER if sqlite.DRIVER.dialect in named else FOR_FILES


@contextmanager
def scratch_database(engine: Driver, layout: Layout, rows: dict[str, Rows]) -> Iterator[Store]:
    """Yield a store that holds these rows, or raise EvidenceError. Other tables are empty."""
    with tempfile.TemporaryDirectory(prefix="playbook-") as folder:
        path = Path(folder, f"scratch.{engine.dialect}")
        with closing(_create(engine, str(path))) as connection:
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


def _create(engine: Driver, path: str) -> Any:
    """Return a connection to a new database file, in a transaction."""
    if engine is sqlite.DRIVER:
        import sqlite3

        return sqlite3.connect(path)
    from playbook_runtime.adapters.files.engine import connect

    # Small blocks, since each column takes at least one.
    attach = f"ATTACH {quote_text(path)} AS scratch (BLOCK_SIZE 16384)"
    return connect().execute(f"{attach}; USE scratch; BEGIN")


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
    is_json = engine is sqlite.DRIVER or column.sql.startswith("JSON")
    return json.dumps(value) if is_json and isinstance(value, dict | list) else value
