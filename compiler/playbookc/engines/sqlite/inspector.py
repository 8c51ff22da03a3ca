"""What a SQLite file says of its tables, and of a query's columns."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from playbook_runtime.adapters.databases.sqlite import uri_of
from playbook_runtime.adapters.databases.sqlite.store import SqliteStore
from playbook_runtime.plan import Facts, Name
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.lexing import with_backticks
from playbook_runtime.sql.results import one_line, refused
from playbookc.engines.inspector import Inspector, Table, as_indexes

# Tried in order on a declared type. Text may hold anything here, times included.
_KINDS = {
    "boolean": "bool",
    "timestamp": "datetime|timestamp",
    "date": "date",
    "integer": "int",
    "float": "real|floa|doub",
    "decimal": "dec|num",
    "text": "char|clob|text",
}
_INDEXES = """SELECT own.name, part.name FROM sqlite_master AS t
    LEFT JOIN pragma_index_list(t.name) AS own ON NOT own.partial
    LEFT JOIN pragma_index_info(own.name) AS part
    WHERE t.type = 'table' AND t.name = ? COLLATE NOCASE ORDER BY own.name, part.seqno"""


class SqliteInspector(Inspector[SqliteStore]):
    """Has a connection of its own, as the store's may not make a view or use a pragma."""

    views_sql = "SELECT name, sql FROM sqlite_master WHERE type = 'view'"

    def tables(self) -> list[Table]:
        """Return each table, and each view that still works."""
        names = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
        tables = []
        with _reading(self.store.path) as connection:
            for (name,) in connection.execute(names).fetchall():
                if not name.startswith("sqlite_"):
                    with suppress(sqlite3.OperationalError):
                        tables.append(Table(None, name, _columns(connection, name)))
        return tables

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        """Return the kind that each column was declared with. Making a view reads no rows."""
        with _reading(self.store.path) as connection:
            text = with_backticks(" NULL ".join(request.query.statement.fragments))
            connection.execute(f"CREATE TEMP VIEW playbook_described AS {text}")
            columns = _columns(connection, "playbook_described")
        self.store.refuse_traps(request.query.facts or Facts())
        return {
            name.lower(): next((k for k, p in _KINDS.items() if re.search(p, own.lower())), "other")
            for name, own in columns
        }

    def indexes(self, table: Name) -> list[list[str]] | None:
        with _reading(self.store.path) as connection:
            return as_indexes(connection.execute(_INDEXES, [table.plain]).fetchall())

    def create_index(self, name: str, table: Name, columns: Sequence[Name]) -> str:
        alone = re.sub(r"(?i)^main\.", "", table.written)  # SQLite takes no schema here
        return super().create_index(name, table._replace(written=alone), columns)


def _columns(connection: sqlite3.Connection, table: str) -> list[tuple[str, str]]:
    visible = "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1"
    return connection.execute(visible, [table]).fetchall()


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{uri_of(path)}?mode=ro", uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise refused(one_line(error)) from None
