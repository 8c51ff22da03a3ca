"""Each engine that a backtest's statement is written for, driven by its own library."""

import json
import sqlite3
from datetime import date, datetime

import duckdb
import pytest

from clickhouse_server import require_chdb
from playbook_compiler.sqlgen import backtest_sql
from playbook_compiler.sqlgen.dialects import DIALECTS
from playbookc.engines.sqlite.engine import register_functions

MARKS = {"spark": [pytest.mark.xdist_group("spark"), pytest.mark.long]}
EVERY_DIALECT = [pytest.param(name, marks=MARKS.get(name, ())) for name in DIALECTS]
SQL_TYPES = {
    "string": "TEXT", "integer": "BIGINT", "float": "FLOAT8", "boolean": "BOOLEAN",
    "datetime": "TIMESTAMP", "date": "DATE",
}  # fmt: skip
CLICKHOUSE_TYPES = {
    "string": "String", "integer": "Int64", "float": "Float64", "boolean": "Bool",
    "datetime": "DateTime64(6, 'UTC')", "date": "Date32",
}  # fmt: skip
KINDS = {"string": "text", "datetime": "timestamp"}
CASES = {
    "pb_key": "integer",
    "pb_now": "datetime",
    "pb_input_0": "string",
    "pb_input_1": "boolean",
    "pb_input_2": "integer",
}


def chdb_session(folder):
    """Start ClickHouse in this process, which can have only one folder open at a time."""
    require_chdb()
    from chdb.session import Session

    session = Session(str(folder))
    session.query("CREATE DATABASE IF NOT EXISTS tests")
    session.query("USE tests")
    return session


class Database:
    """The least that it takes to load tables into an engine and query them."""

    def __init__(self, dialect, request):
        self.dialect = dialect
        if dialect == "duckdb":
            self.connection = duckdb.connect()
        elif dialect == "sqlite":
            self.connection = sqlite3.connect(":memory:")
            register_functions(self.connection)
        elif dialect == "postgres":
            url = request.getfixturevalue("postgres_server").create_database("")
            psycopg = pytest.importorskip("psycopg")
            self.connection = psycopg.connect(
                url, autocommit=True, cursor_factory=psycopg.RawCursor
            )
            self.connection.execute("SET TimeZone = 'UTC'; SET jit = off")
        elif dialect == "spark":
            self.connection = request.getfixturevalue("spark")
        elif dialect == "clickhouse":
            self.connection = chdb_session(request.getfixturevalue("tmp_path") / "clickhouse")
            self.connection.query(f"SET {DIALECTS[dialect].quirks.settings}")
        else:
            pytest.fail(f"teach tests/sql_engines.py to connect to {dialect}")
        if dialect != "spark":
            request.addfinalizer(self.connection.close)

    def load(self, name, columns, rows):
        declared = ", ".join(f"{column} {SQL_TYPES[kind]}" for column, kind in columns.items())
        if self.dialect == "spark":
            schema = declared.replace("TEXT", "STRING").replace("FLOAT8", "DOUBLE")
            self.connection.createDataFrame(rows, schema).coalesce(
                1
            ).localCheckpoint().createOrReplaceTempView(name)
            return
        if self.dialect == "clickhouse":
            self._load_clickhouse(name, columns, rows)
            return
        self.connection.execute(f"DROP TABLE IF EXISTS {name}")
        self.connection.execute(f"CREATE TABLE {name} ({declared})")
        marks = [f"${n + 1}" if self.dialect == "postgres" else "?" for n in range(len(columns))]
        insert, row_marks = f"INSERT INTO {name} VALUES ", f"({', '.join(marks)})"
        stored = [[self._stored(cell) for cell in row] for row in rows]
        if self.dialect == "duckdb" and rows:  # where a statement for each row is slow
            cells = [cell for row in stored for cell in row]
            self.connection.execute(insert + ", ".join([row_marks] * len(rows)), cells)
        else:
            self.connection.cursor().executemany(insert + row_marks, stored)

    def _load_clickhouse(self, name, columns, rows):
        # As is usual there, a column allows null only if it must.
        declared = ", ".join(
            f"{column} {CLICKHOUSE_TYPES[kind]}{' NULL' * any(row[at] is None for row in rows)}"
            for at, (column, kind) in enumerate(columns.items())
        )
        self.connection.query(f"DROP TABLE IF EXISTS {name} SYNC")
        self.connection.query(f"CREATE TABLE {name} ({declared}) ENGINE Log")
        lines = [json.dumps([*map(self._stored, row)], default=str) for row in rows]
        # Version 24 reads a float exactly only with this function.
        given = ", ".join(
            f"JSONExtract(line, {at}, 'Nullable({'Float64' if kind == 'float' else 'String'})')"
            for at, kind in enumerate(columns.values(), 1)
        )
        self.connection.query("SET max_query_size = 10000000")
        data = "\n".join(lines).encode().hex()
        source = f"format(LineAsString, unhex('{data}'))"
        if rows:
            self.connection.query(f"INSERT INTO {name} SELECT {given} FROM {source}")

    def _stored(self, cell):
        cell = cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell
        return str(cell) if self.dialect == "sqlite" and isinstance(cell, date) else cell

    def query(self, sql):
        if self.dialect == "spark":
            return [tuple(row) for row in self.connection.sql(sql).collect()]
        if self.dialect == "clickhouse":
            text = self.connection.query(sql, "JSONCompactEachRow").bytes()
            return [tuple(json.loads(line)) for line in text.splitlines()]
        return self.connection.execute(sql).fetchall()

    def backtest(self, plan, kinds=None, trust_ties=False):
        """Return, by key, the positions of the rules that match, or None if the case is unsure."""
        kinds = kinds or {
            q.id: {c.name: KINDS.get(c.type, c.type) for c in q.columns} for q in plan.queries
        }
        rows = self.query(backtest_sql(plan, self.dialect, "cases", kinds))
        assert len(rows) == len({row[0] for row in rows})
        return {
            int(key): None if unsure and not trust_ties else [int(n) for n in hits.split(",")[:-1]]
            for key, hits, unsure in rows
        }
