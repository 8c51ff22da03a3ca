"""What `introspect`, `init --from` and `check --db` ask a database about itself."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from playbook_runtime import forks
from playbook_runtime.adapters.databases.server import ServerStore
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Name
from playbook_runtime.protocols import EvidenceRequest

_Store = TypeVar("_Store", bound=SqlStore)
_Server = TypeVar("_Server", bound=ServerStore)

WRITING, READING_FILES = "write to tables", "read the server's files"


class Table(NamedTuple):
    """A table or a view. Each column has its name, and its type as the engine's own SQL."""

    schema: str | None  # None if a query needs no schema to name it
    name: str
    columns: list[tuple[str, str]]


class Inspector(Generic[_Store]):
    """Asks through an open store. Another package's driver gets this base, which knows nothing."""

    views_sql: ClassVar[str | None] = None  # a SELECT of each view's name and its definition

    def __init__(self, store: _Store) -> None:
        self.store = store
        self.faults: list[str] = []  # of the files and columns that `tables` last left out

    def tables(self) -> list[Table]:
        """Return the tables and views that can be read, or raise EvidenceError."""
        raise EvidenceError(f"the driver for {self.store.dialect} cannot list its tables")

    def views(self) -> Sequence[Sequence[Any]]:
        """Return each view's name, and its SELECT or its CREATE VIEW, which may be kept from us."""
        return self.store.run_sql(self.views_sql, [], 300, 2**31 - 1)[1] if self.views_sql else []

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        """Have the engine plan a query, reading no rows. Return each column's kind, by its name.

        A kind is boolean, integer, float, decimal, text, uuid, date, timestamp, list, bytes,
        or else `other`. Names are in small letters. EvidenceError has the engine's complaint.
        """
        raise EvidenceError(f"the driver for {self.store.dialect} cannot describe a query")

    def indexes(self, table: Name) -> list[list[str]] | None:
        """Return the columns of each index that has all of a table's rows, in small letters.

        None means that no index could help: it is a view, or the engine has no use for one.
        """
        return None

    def create_index(self, name: str, table: Name, columns: Sequence[Name]) -> str:
        """Return the statement that makes an index."""
        return f"CREATE INDEX {name} ON {table.written} ({', '.join(x.written for x in columns)})"

    def excess_rights(self) -> list[str]:
        """Return what the role may do beyond reading tables, each like `write to tables`."""
        return []


class ServerInspector(Inspector[_Server]):
    """What the inspectors of database servers share."""

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        """Run a query with a limit of 0, for which a connection lists the columns and kinds."""
        forks.catch_up()
        bind, sql = self.store.prepare(request.query).bind, request.query.statement
        given = dict(request.parameters)
        for slot in sql.slots:
            if slot.source == "parameter" and given.get(slot.name) is None:
                given[slot.name] = 1 if slot.type in ("integer", "number") else None  # for LIMIT
        _, columns = self.store.run_sql(*bind(given, request.now), request.timeout, 0)
        if facts := request.query.facts:
            self.store.vet_names(facts, self.store.stored_columns)
        return {name.lower(): "timestamp" if kind == "local" else kind for name, kind in columns}

    def _listed(self, text: str) -> list[Table]:
        """Run a query for the rows of `as_tables`."""
        forks.catch_up()
        return as_tables(self.store.run_sql(text, [], 300, 2**31 - 1)[1])


def as_tables(rows: Iterable[Sequence[Any]]) -> list[Table]:
    """Group rows of a column's schema, table, name and type, which come table by table."""
    return [
        Table(schema, name, [(row[2], row[3]) for row in columns])
        for (schema, name), columns in groupby(rows, lambda row: (row[0], row[1]))
    ]


def as_indexes(rows: Sequence[Sequence[Any]]) -> list[list[str]] | None:
    """Group rows of an index and a column. A table with no index has a row, and a view has none."""
    by_index = groupby(rows, lambda row: row[0])
    return [[(row[1] or "").lower() for row in own] for _, own in by_index] or None
