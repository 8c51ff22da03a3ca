"""Backtests on a PostgreSQL server."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple

from playbook_compiler.case_table import ANSWER, KEY
from playbook_compiler.lints.pattern_tree import escape
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.adapters.databases.postgres import DRIVER
from playbook_runtime.adapters.databases.postgres.store import PostgresStore, explained, rows_in
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.lexing import NOT_ONE_SELECT, mask, quote_name
from playbookc.engines.engine import (
    CASES,
    IPV4_PATTERN,
    UUID_PATTERN,
    CaseTable,
    NewFile,
    Rows,
    StatementEngine,
    whole_pattern,
    whole_table,
    with_casts,
)

# isort: split
# The store's module comes first, as it says what to install if the driver is missing.
import psycopg
from psycopg.adapt import Transformer

_OPEN = (psycopg.pq.TransactionStatus.INTRANS, psycopg.pq.TransactionStatus.INERROR)
_TYPES = {"VARCHAR": "text", "DOUBLE": "float8", "TIMESTAMP": "timestamptz"}
_KINDS = {
    "bool": "boolean",
    "float8": "float",
    "date": "date",
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    **dict.fromkeys(("numeric", "float4"), "decimal"),
    **dict.fromkeys(("text", "varchar", "bpchar", "citext", "name", "enum"), "text"),
    "uuid": "uuid",
    "bytea": "bytes",
    **dict.fromkeys(("_text", "_varchar", "_int2", "_int4", "_int8"), "list"),
    **dict.fromkeys(("timestamp", "timestamptz"), "timestamp"),
}
_NOTHING = r"[^\s\S]"
# Text that is not known to be good is left to a run, which may be slow but is never wrong.
_SURE_TO_CAST = {
    **{f"int{size}": whole_pattern(8 * size) for size in (2, 4, 8)},
    "numeric": r"-?[0-9]{1,99}(\.[0-9]{1,99})?",
    "uuid": UUID_PATTERN,
    "inet": IPV4_PATTERN,
    **dict.fromkeys(("varchar", "bpchar", "citext", "name"), "(?s).*"),
}
_TYPE_FACTS = """
    SELECT oid, CASE typtype WHEN 'e' THEN 'enum' ELSE typname END, pg_catalog.format_type(oid, -1),
        ARRAY(SELECT enumlabel::text FROM pg_catalog.pg_enum WHERE enumtypid = t.oid)
    FROM pg_catalog.pg_type AS t WHERE oid::bigint = ANY(%s)
"""


class _Type(NamedTuple):
    family: str
    name: str  # as SQL spells it
    labels: list[str]  # of an enum


class PostgresEngine(StatementEngine):
    """Needs the right to make a temporary table. The statement itself runs read-only.

    Each step is one transaction that is rolled back, so nothing is left on a pooler's connection.
    """

    dialect = DRIVER.dialect
    errors = (psycopg.Error,)
    jobs = 4

    def __init__(self, url: str, options: Options = NO_OPTIONS) -> None:
        super().__init__()
        self.store = self._store = self.enter_context(PostgresStore(url, options))

    @cached_property
    def _connection(self) -> psycopg.Connection[Any]:
        connection = self._store.target.connect(psycopg.Connection)
        return self.enter_context(closing(connection))

    @contextmanager
    def _transaction(self, access: str = "READ ONLY") -> Iterator[None]:
        try:
            # Compiling a statement of this size just in time takes longer than it saves.
            self._connection.execute(f"BEGIN {access}; SET LOCAL jit = off; {self._store.settings}")
            yield
        finally:
            # Not if the connection is lost, or still busy with a statement that Ctrl-C left.
            if self._connection.pgconn.transaction_status in _OPEN:
                self._connection.execute("ROLLBACK")

    def export(self, table: Sequence[str], new_file: NewFile) -> Rows:
        # The server reads the name, so that it folds the case as it would in a query.
        name = ".".join(part if part.isidentifier() else quote_name(part) for part in table)
        self._store.guards(whole_table(name))
        with self._transaction():
            header = self._connection.execute(f"SELECT * FROM {name} LIMIT 0").description or []
            # With the extra cell, a row of nulls is still a case and not a blank line.
            path = self._copy(f"SELECT 1, * FROM {name}", new_file)
        return Rows(["", *(column.name for column in header)], path)

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        columns, _ = self._types(request)
        if facts := request.query.facts:
            self._store.vet_names(facts, self._store.stored_columns)
        return {name.lower(): _KINDS.get(kind.family, "other") for name, kind in columns.items()}

    def for_statement(self, request: EvidenceRequest) -> Query:
        """A bound text takes the type that it is compared with, but a column of text does not."""
        types = self._types(request)[1]
        return with_casts(request.query, {at: kind.name for at, kind in types.items()})

    def safe_texts(self, request: EvidenceRequest) -> Iterator[tuple[str, str]]:
        for index, kind in self._types(request)[1].items():
            labels = "|".join(map(escape, kind.labels)) or _NOTHING
            yield request.query.slots[index].name, _SURE_TO_CAST.get(kind.family, labels)

    def _types(self, request: EvidenceRequest) -> tuple[dict[str, _Type], dict[int, _Type]]:
        """Return the type of each column, and of each text slot that takes another, by position."""
        text, _ = DRIVER._binder(request.query.statement)(request.parameters, request.now)
        wire = self._connection.pgconn
        with self._transaction():
            result = wire.prepare(b"", text.encode())
            if result.status == psycopg.pq.ExecStatus.COMMAND_OK:
                result = wire.describe_prepared(b"")
            if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
                raise psycopg.Error(result.get_error_message())
            columns = {
                (result.fname(i) or b"").decode(): result.ftype(i) for i in range(result.nfields)
            }
            marks = enumerate(re.findall(r"\(\$(\d+)(::)?", mask(text)))
            slots = {
                i: result.param_type(int(number) - 1) for i, (number, cast) in marks if not cast
            }
            rows = self._connection.execute(_TYPE_FACTS, [[*columns.values(), *slots.values()]])
            types = {oid: _Type(*facts) for oid, *facts in rows}
        others = {i: types[oid] for i, oid in slots.items() if types[oid].family != "text"}
        return {name: types[oid] for name, oid in columns.items()}, others

    @contextmanager
    def holding(self, cases: CaseTable) -> Iterator[None]:
        columns = (f"{name} {_TYPES.get(kind, kind)}" for name, kind in cases.columns().items())
        path = cases.save(".csv")
        with self._transaction("READ WRITE"), self._connection.cursor() as cursor:
            cursor.execute(f"DROP TABLE IF EXISTS pg_temp.{CASES}")
            cursor.execute(f"CREATE TEMP TABLE {CASES} ({', '.join(columns)})")
            load = f"COPY pg_temp.{CASES} FROM STDIN (FORMAT csv, HEADER)"
            with open(path, "rb") as file, cursor.copy(load) as copy:
                while data := file.read(2**20):
                    copy.write(data)
            cursor.execute(f"ALTER TABLE pg_temp.{CASES} ADD PRIMARY KEY ({KEY})")
            cursor.execute(f"ANALYZE pg_temp.{CASES}")
            cursor.execute("SET TRANSACTION READ ONLY")  # which nothing later in it can undo
            yield

    def answer(self, sql: str, new_file: NewFile) -> Rows:
        return Rows(list(ANSWER), self._copy(sql, new_file))

    def rows_of(self, sql: str) -> Sequence[Sequence[Any]]:
        if ";" in mask(sql):
            raise psycopg.Error(NOT_ONE_SELECT)
        is_holding = self._connection.pgconn.transaction_status in _OPEN
        with nullcontext() if is_holding else self._transaction():
            result = self._connection.execute(sql.encode()).pgresult
            assert result is not None
            return rows_in(result, Transformer())

    def explain(self, error: Exception) -> str:
        return explained(super().explain(error))

    def cancel(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=5)

    def _copy(self, select: str, new_file: NewFile) -> str:
        if ";" in mask(select):
            raise psycopg.Error(NOT_ONE_SELECT)
        path = new_file(".csv")
        with (
            self._connection.cursor() as cursor,
            cursor.copy(f"COPY ({select}\n) TO STDOUT (FORMAT csv, HEADER)") as copy,
            open(path, "wb") as file,
        ):
            file.writelines(copy)
        return path
