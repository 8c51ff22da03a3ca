"""Backtests on Spark: on this machine, on a cluster, or through Spark Connect."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import duckdb

from playbook_compiler.case_table import ANSWER
from playbook_runtime.adapters.databases.duckdb.store import stored_kinds
from playbook_runtime.adapters.databases.folder_tables import Ask, FolderTables, query_reads
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.adapters.databases.store import warn_if_unchecked
from playbook_runtime.adapters.databases.vetting import Columns, Guard, Stored, vet
from playbook_runtime.adapters.files.engine import connect
from playbook_runtime.adapters.files.listing import Listing
from playbook_runtime.adapters.files.options import checked_files, checked_types
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.lexing import quote_name, quote_text
from playbook_runtime.sql.results import RefusedError, one_line
from playbookc.engines.engine import CASES, CaseTable, NewFile, Rows, StatementEngine, whole_table
from playbookc.engines.spark import DRIVER
from playbookc.engines.spark.session import SETTINGS, start_session
from playbookc.engines.spark.store import SparkStore, in_microseconds, plain_row, spark_error

_KINDS = {
    "boolean": "boolean",
    "integer": "(tiny|small|big)?int",
    "float": "double",
    "decimal": r"decimal\([\d,]+\)|float",
    "text": r"string|varchar\(\d+\)",
    "date": "date",
    "timestamp": "timestamp(_ntz)?",
    "null": "void",
}
# For small queries on a local folder, planning and compiling cost more than the work.
_ONE_CASE = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.shuffle.partitions": "1",
}


class SparkEngine(StatementEngine):
    """Uses a session's tables and views. `local` says that Spark can reach this machine's files."""

    dialect = DRIVER.dialect
    errors = (Exception,)  # PySpark's, Py4J's and gRPC's share no other base
    jobs = 4
    can_test_for_leaks = False
    checked_singly = 20  # as it takes a tenth of a second to plan and start any query

    def __init__(self, session: Any, *, local: bool = False) -> None:
        super().__init__()
        for key, value in SETTINGS.items():
            session.conf.set(key, value)
        self._session, self._local = session, local
        self.store = self._store = SparkStore(session)

    @classmethod
    def open(cls, location: str, options: Options = NO_OPTIONS) -> Self:
        """Open a master, a Spark Connect URL, or a folder of data files on `local[*]`."""
        folder = os.path.isdir(location)
        session = start_session("local[*]" if folder else location)
        local = folder or bool(re.fullmatch(r"(spark://)?local(\[.*\])?", location))
        engine = cls(session, local=local)
        if location.startswith("sc://"):
            engine.callback(session.stop)
        if folder:
            try:
                engine._load(location, options)
            except BaseException:
                engine.close()
                raise
        return engine

    def export(self, table: Sequence[str], new_file: NewFile) -> Rows:
        self._store.check(whole_table(".".join(map(quote_name, table))).query)
        frame = self._session.table(".".join(map(_quoted, table)))
        types, rows = frame.dtypes, in_microseconds(frame).toLocalIterator()
        return Rows(frame.columns, (plain_row(types, row) for row in rows))

    def guards(self, request: EvidenceRequest) -> list[Guard]:
        warn_if_unchecked(request.query)
        return self._store.check(request.query)

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        return {
            name.lower(): next((k for k, p in _KINDS.items() if re.fullmatch(p, type)), "other")
            for name, type in self._store.frame(request).dtypes
        }

    @contextmanager
    def holding(self, cases: CaseTable) -> Iterator[None]:
        types = {n: kind.replace("VARCHAR", "STRING") for n, kind in cases.columns().items()}
        if self._local:
            frame = self._session.read.parquet(cases.save(".parquet"))
        else:
            rows = [[None if cell is None else str(cell) for cell in row] for row in cases.rows()]
            frame = self._session.createDataFrame(rows, ", ".join(f"{n} STRING" for n in types))
        typed = (f"CAST({name} AS {kind}) AS {name}" for name, kind in types.items())
        frame.selectExpr(*typed).createOrReplaceTempView(CASES)
        yield
        self._session.catalog.dropTempView(CASES)

    def answer(self, sql: str, new_file: NewFile) -> Rows:
        frame = self._session.sql(sql)
        if not self._local:
            return Rows(list(ANSWER), frame.toLocalIterator())
        folder = new_file("")
        frame.write.parquet(Path(folder).as_uri())
        return Rows((), folder)

    def rows_of(self, sql: str) -> Sequence[Sequence[Any]]:
        frame = self._session.sql(sql)
        types = frame.dtypes
        return [plain_row(types, row) for row in in_microseconds(frame).collect()]

    def cancel(self) -> None:
        self._session.interruptAll()

    def explain(self, error: Exception) -> str:
        return spark_error(error)

    def _load(self, folder: str, options: Options) -> None:
        scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="playbook-"))
        connection, lock = self.enter_context(connect()), threading.Lock()
        try:
            listing = Listing(folder, os.listdir(folder), checked_files(options.files))
        except OSError as error:
            raise EvidenceError(f"cannot open `{folder}`: {str(error.strerror).lower()}") from None
        listing.require_tables()
        tables = FolderTables(listing, checked_types(options.column_types))

        def ask(sql: str) -> list[Any]:
            return connection.execute(sql).fetchall()

        def check(query: Query) -> list[Guard]:
            reads = query_reads(query)
            with lock:
                for table in tables.load(connection, reads):
                    share(table)
                # Spark gets only the sound columns, so behind a `*` the others would go unnoticed.
                tables.require_sound(query, behind_stars=True)
                return vet(query.facts, Columns(_Folder(tables, ask))) if query.facts else []

        one_case = self._session.newSession()
        for key, value in (SETTINGS | _ONE_CASE).items():
            one_case.conf.set(key, value)
        self.store, self._store = SparkStore(one_case, check), SparkStore(self._session, check)

        def share(table: str) -> None:
            source = tables.loaded[table].source
            described = ask(f"DESCRIBE {source}")
            columns = ", ".join(_for_spark(name, kind) for name, kind, *_ in described)
            path = os.path.join(scratch, f"{len(os.listdir(scratch))}.parquet")
            ask(f"COPY (SELECT {columns} FROM {source}) TO {quote_text(path)}")
            nulls = {name for name, kind, *_ in described if kind == '"NULL"'}
            typed = [
                f"NULL AS {_quoted(name)}" if name in nulls else _quoted(name)
                for name, *_ in described
            ]
            whole = self._session.read.parquet(path).selectExpr(*typed)
            whole.createOrReplaceTempView(_quoted(table))
            # In one partition, a case's query needs no shuffle.
            cached = one_case.read.parquet(path).selectExpr(*typed).coalesce(1).cache()
            cached.createOrReplaceTempView(_quoted(table))
            self.callback(cached.unpersist)


class _Folder:
    """Shows a folder's tables, as DuckDB has loaded them, to the checks on stored values."""

    orders_text_as_numbers = takes_words_for_numbers = False

    def __init__(self, tables: FolderTables, ask: Ask) -> None:
        self._tables, self._ask = tables, ask

    def kinds(self, select: str) -> list[tuple[str, str]]:
        try:
            return stored_kinds(self._ask(f"DESCRIBE {_in_quotes(select)}"))
        except duckdb.ProgrammingError as error:
            raise RefusedError(one_line(error)) from None

    def cells(self, stored: Stored, few: bool) -> list[Any]:
        select = f"SELECT DISTINCT {stored.column.written} FROM {stored.table.written}"
        return [cell for (cell,) in self._ask(_in_quotes(select))]

    def place(self, stored: Stored, cell: Any) -> str:
        return self._tables.place(stored, cell, lambda sql: self._ask(_in_quotes(sql)))


def _in_quotes(sql: str) -> str:
    return re.sub(r"('[^']*')|`([^`]*)`", lambda found: found[1] or quote_name(found[2]), sql)


def _for_spark(name: str, kind: str) -> str:
    cast = {"UUID": "VARCHAR", '"NULL"': "VARCHAR"}.get(kind)
    if re.fullmatch(r"TIMESTAMP(_\w+)?", kind):
        cast = "TIMESTAMPTZ"
    column = quote_name(name)
    return f"CAST({column} AS {cast}) AS {column}" if cast else column


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
