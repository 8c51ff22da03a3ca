"""Backtests on a SQLite file."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from playbook_compiler.case_table import ANSWER, KEY
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.adapters.databases.sqlite import DRIVER, uri_of
from playbook_runtime.adapters.databases.sqlite.store import SqliteStore
from playbook_runtime.expressions.builtins import all_builtins, function
from playbook_runtime.expressions.builtins.record import REGISTERED
from playbook_runtime.patterns import matcher
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.lexing import quote_name
from playbookc.engines.engine import CASES, CaseTable, NewFile, Rows, StatementEngine


class SqliteEngine(StatementEngine):
    """Opens the file read-only, which still allows a temporary table."""

    dialect = DRIVER.dialect
    errors = (sqlite3.Error,)

    def __init__(self, path: str, options: Options = NO_OPTIONS) -> None:
        super().__init__()
        options = options._replace(follows_changes=False)
        self.store = self._store = self.enter_context(SqliteStore(path, options))
        uri = uri_of(Path(path).absolute()) + "?mode=ro"
        connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        self._connection = self.enter_context(closing(connection))
        register_functions(connection)

    def export(self, table: Sequence[str], new_file: NewFile) -> Rows:
        rows = self._connection.execute(f"SELECT * FROM {'.'.join(map(quote_name, table))}")
        return Rows([column[0] for column in rows.description], rows)

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        # Columns have no types here, so it only shows whether SQLite takes the query.
        self._store.answer(self._store.prepare(request.query).bind, request._replace(max_rows=0))
        return {}

    def for_statement(self, request: EvidenceRequest) -> Query | None:
        return None if self._store.has_respelt else request.query

    @contextmanager
    def holding(self, cases: CaseTable) -> Iterator[None]:
        columns = cases.columns()
        # With no declared type, a column compares as a bound parameter does.
        names = ", ".join(columns).replace(KEY, f"{KEY} INTEGER PRIMARY KEY")
        with self._connection as connection:
            connection.execute(f"DROP TABLE IF EXISTS temp.{CASES}")
            connection.execute(f"CREATE TEMP TABLE {CASES} ({names})")
            connection.executemany(
                f"INSERT INTO temp.{CASES} VALUES ({', '.join('?' * len(columns))})",
                cases.rows(),
            )
        yield

    def answer(self, sql: str, new_file: NewFile) -> Rows:
        return Rows(list(ANSWER), self._connection.execute(sql))

    def rows_of(self, sql: str) -> Sequence[Sequence[Any]]:
        return self._connection.execute(sql).fetchall()

    def cancel(self) -> None:
        self._connection.interrupt()


def register_functions(connection: sqlite3.Connection) -> None:
    """Give a connection the functions that a statement calls and SQLite lacks."""
    connection.create_function("playbook_matches", 2, _matches, deterministic=True)
    for each in all_builtins():
        if isinstance(each.sql, Mapping) and each.sql.get(DRIVER.dialect) == REGISTERED:
            connection.create_function(
                f"playbook_{each.op}", -1, function(each.op), deterministic=True
            )


def _matches(text: Any, pattern: str | None) -> bool | None:
    return None if text is None or pattern is None else matcher(pattern)(str(text))
