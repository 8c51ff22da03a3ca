"""Backtests on a DuckDB file, or on a folder of data files."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import duckdb

from playbook_runtime.adapters.databases.duckdb import DRIVER
from playbook_runtime.adapters.databases.duckdb.database import Database, as_written
from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore
from playbook_runtime.adapters.databases.folder_tables import Reads, query_reads
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.adapters.files.layout import check_distinct
from playbook_runtime.adapters.files.tables import parquet_source
from playbook_runtime.errors import EvidenceError
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.lexing import NOT_ONE_SELECT, quote_name, quote_text
from playbookc.engines.duckdb import memory
from playbookc.engines.duckdb.inspector import described, kinds_of
from playbookc.engines.duckdb.plans import QueryPlan
from playbookc.engines.engine import (
    CASES,
    QUICK_PARQUET,
    CaseTable,
    NewFile,
    Rows,
    StatementEngine,
    whole_table,
)

_TIME = "replace(strftime({}, '%Y-%m-%dT%H:%M:%S.%f'), '.000000', '')"
# How a SELECT's cell is saved, so that it is read just as it would be from JSON.
_AS_IN_JSON = {
    **dict.fromkeys(("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT"), "{}"),
    **dict.fromkeys(("DOUBLE", "VARCHAR"), "{}"),
    "DATE": "{}::VARCHAR",
    "TIMESTAMP": _TIME,
    "TIMESTAMP WITH TIME ZONE": _TIME + " || '+00:00'",
}


class DuckDbEngine(StatementEngine):
    """Shares its database with the evidence store, and so is as shut off from files as that is."""

    dialect = DRIVER.dialect
    errors = (duckdb.Error,)

    def __init__(self, path: str, options: Options = NO_OPTIONS) -> None:
        super().__init__()
        options = options._replace(follows_changes=False)
        self.store = self._store = self.enter_context(DuckDbStore(path, options))
        self._held = self.enter_context(ExitStack())
        self._database: Database | None = None
        self._mebibytes = memory.EVIDENCE_MIB

    def export(self, table: Sequence[str], new_file: NewFile) -> Rows:
        name = ".".join(map(quote_name, table))
        query = whole_table(name).query
        if tables := self._store.tables_for(query_reads(query)):
            tables.require_sound(query)
        self._reach()
        return self._copy(f"FROM {name}", new_file)

    def export_select(self, request: EvidenceRequest, new_file: NewFile) -> str | None:
        """Only plain values are copied. A fault is left for the store to put in words."""
        if self._store.options.local_zone is not None:
            return None
        try:
            columns = described(self._store, request)
            if self.guards(request) or any(kind not in _AS_IN_JSON for _, kind, *_ in columns):
                return None
            check_distinct([name for name, *_ in columns])
            cells = (
                f"{_AS_IN_JSON[kind].format(f'#{at}')} AS {quote_name(name)}"
                for at, (name, kind, *_) in enumerate(columns, 1)
            )
            text, _ = self._store.prepare(request.query).bind({}, request.now)
            self._reach()
            rows = self._copy(f"SELECT {', '.join(cells)} FROM ({text}\n)", new_file)
        except (duckdb.Error, EvidenceError, ValueError):
            return None
        return str(rows.source)

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        rows = described(self._store, request)
        self._reach()
        return kinds_of(rows, {"list": "other"})

    def safe_texts(self, request: EvidenceRequest) -> Iterator[tuple[str, str]]:
        found = QueryPlan(self._run, request).safe_texts()
        return ((name, pattern) for name, pattern in found if pattern is not None)

    @contextmanager
    def holding(self, cases: CaseTable) -> Iterator[None]:
        self._reach()
        path = shutil.move(cases.save(".parquet"), os.path.join(self._folder, "cases.parquet"))
        self._run(f"CREATE OR REPLACE TEMP TABLE {CASES} AS FROM {parquet_source(path)}")
        try:
            yield
        finally:
            with suppress(duckdb.Error):
                self._run(f"DROP TABLE {CASES}")

    def answer(self, sql: str, new_file: NewFile) -> Rows:
        with memory.spilling_past(self._connection, self._mebibytes):
            return self._copy(sql, new_file)

    def rows_of(self, sql: str) -> Sequence[Sequence[Any]]:
        rows = self._run(sql)
        return as_written(self._connection.description, rows)

    def leave_room(self) -> None:
        self._mebibytes = memory.BESIDE_A_SEARCH_MIB

    def cancel(self) -> None:
        self._connection.interrupt()

    def _reach(self) -> None:
        """Move to the store's database, if that is a new one."""
        self._store.load_tables(Reads())
        if (database := self._store.current_database()) is self._database:
            return
        self._held.close()
        self._database, self._connection = database, database.connect()
        # Its own spill folder is the only one that the database may still read and write.
        [(self._folder,)] = self._run("SELECT current_setting('temp_directory')")
        self._held.callback(shutil.rmtree, self._folder, ignore_errors=True)
        self._held.callback(database.release)
        self._held.callback(self._connection.close)
        os.makedirs(self._folder, mode=0o700, exist_ok=True)

    def _run(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        statement, *others = self._connection.extract_statements(sql)
        if others:
            raise duckdb.Error(NOT_ONE_SELECT)
        rows = memory.execute(self._connection, statement, values).fetchall()
        assert self._database is not None
        self._database.require_intact()
        return rows

    def _copy(self, select: str, new_file: NewFile) -> Rows:
        path = os.path.join(self._folder, "rows.parquet")
        self._run(f"COPY ({select}\n) TO {quote_text(path)} ({QUICK_PARQUET})")
        return Rows((), shutil.move(path, new_file(".parquet")))


def without_tables() -> DuckDbEngine:
    """Open an empty database, in which the statement can decide cases by their inputs alone."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="playbook-"))
        duckdb.connect(path := os.path.join(folder, "empty.duckdb")).close()
        engine = DuckDbEngine(path)
        engine.push(stack.pop_all())
        return engine
