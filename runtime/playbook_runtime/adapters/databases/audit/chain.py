"""The statements that read and extend the chain, on one connection."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS, RECORDS
from playbook_runtime.audit.facts import entry_of
from playbook_runtime.audit.record import AuditRecord

_COLUMNS = ", ".join(AuditRecord._fields)
_INSERT = f"INSERT INTO {RECORDS} ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"


class Connection(Protocol):
    """A driver's connection, with `?` for parameters."""

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> Any:
        """Run a statement, and return a cursor."""

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any:
        """Run a statement once for each row of values, within a transaction."""

    def close(self) -> None:
        """Close it, rolling back any open transaction."""


def select(connection: Connection, clauses: str, *values: Any) -> list[AuditRecord]:
    """Return the records that a WHERE or an ORDER BY picks."""
    rows = connection.execute(f"SELECT {_COLUMNS} FROM {RECORDS} {clauses}", values).fetchall()
    return list(map(AuditRecord._make, rows))


def among(connection: Connection, column: str, values: Sequence[Any]) -> list[AuditRecord]:
    """Return the records whose column has one of these values, in order."""
    marks = ", ".join("?" * len(values))
    found = select(connection, f"WHERE {column} IN ({marks})", *values) if values else []
    return sorted(found, key=lambda record: record.sequence)


def insert(connection: Connection, record: AuditRecord) -> AuditRecord:
    """Add a record."""
    connection.execute(_INSERT, record)
    return record


def last_indexed(connection: Connection) -> int:
    """Return the sequence up to which the index goes."""
    [(last,)] = connection.execute(f"SELECT max(sequence) FROM {INDEX}").fetchall()
    return int(last or 0)


def extend_index(connection: Connection, most: int) -> int:
    """Index some of the records that are not, whoever wrote them, and return how far it goes."""
    last = last_indexed(connection)
    records = select(connection, f"WHERE sequence > ? ORDER BY sequence LIMIT {most}", last)
    if not records:
        return last
    entries = [(record.sequence, entry_of(record)) for record in records]
    rows = [(sequence, entry.clock, entry.facts) for sequence, entry in entries]
    connection.executemany(f"INSERT INTO {INDEX} VALUES (?, ?, ?)", rows)
    keys = sorted((key, sequence) for sequence, entry in entries for key in entry.keys)
    connection.executemany(f"INSERT INTO {KEYS} VALUES (?, ?)", keys)
    return records[-1].sequence
