"""DuckDB's own account of its tables and of a query's columns."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from playbook_runtime.adapters.databases.duckdb.store import EVERYTHING, DuckDbStore
from playbook_runtime.adapters.databases.folder_tables import Reads, query_reads, tables_in
from playbook_runtime.adapters.files.tables import Loaded
from playbook_runtime.errors import EvidenceError
from playbook_runtime.protocols import EvidenceRequest
from playbookc.engines.inspector import Inspector, Table, as_tables

_KINDS = {
    "boolean": "BOOLEAN",
    "integer": "U?(TINYINT|SMALLINT|INTEGER)|BIGINT",
    "float": "DOUBLE",
    "decimal": r"DECIMAL\([\d, ]+\)|U?HUGEINT|UBIGINT|FLOAT",
    "text": r"VARCHAR|ENUM\(.*\)",
    "uuid": "UUID",
    "date": "DATE",
    "timestamp": "TIMESTAMP(_S|_MS|_NS| WITH TIME ZONE)?",
    "list": r".*\[\d*\]",
    "null": '"?NULL"?',
}
_COLUMNS = (
    "SELECT nullif(schema_name, 'main'), table_name, column_name, data_type FROM duckdb_columns() "
    "WHERE database_name = current_database() AND NOT internal "
    "ORDER BY 1 NULLS FIRST, 2, column_index"
)


class DuckDbInspector(Inspector[DuckDbStore]):
    """Loads a folder's files to describe them."""

    views_sql = (
        "SELECT view_name, sql FROM duckdb_views() WHERE NOT internal AND sql NOT LIKE "
        "'%read_parquet(%'"
    )

    def tables(self, only: str | None = None) -> list[Table]:
        """Return every table, or `only` one. A file's fault is in `faults`, or raised if `only`.

        A column with a fault is left out, and is in `faults` either way.
        """
        wanted = EVERYTHING if only is None else Reads(frozenset({only.lower()}))
        folder = self.store.tables_for(wanted)
        # A column with no values is given as text.
        found = as_tables(
            (*names, "VARCHAR" if re.fullmatch(_KINDS["null"], kind) else kind)
            for *names, kind in self.store.run_sql(_COLUMNS, [], 3600, 2**31)[1]
        )
        if folder is None:
            return [each for each in found if only is None or each.name.lower() == only.lower()]
        by_name = {each.name.lower(): each for each in found if each.schema is None}
        tables, self.faults = [], []
        for name in tables_in(folder.listing, wanted) if only is None else wanted.tables:
            loaded = folder.loaded.get(name)
            if loaded is None or loaded.doubt:
                fault = loaded.doubt if loaded else folder.faults.get(name)
                self.faults.append(fault or folder.listing.why_missing(name))
                if only is not None:
                    raise EvidenceError(self.faults[-1])
                continue
            self.faults += loaded.faults.values()
            sound = loaded.names.keys() - loaded.faults.keys()
            columns = [each for each in by_name[name].columns if each[0].lower() in sound]
            tables.append(by_name[name]._replace(columns=columns))
        return tables

    def file_of(self, table: Table) -> Loaded | None:
        """Return the data file that a table was loaded from, if any."""
        folder = self.store.tables_for(Reads(frozenset({table.name.lower()})))
        return folder.loaded.get(table.name.lower()) if folder else None

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        if self.store.is_folder:  # its rows are read in any case
            self.store.guards(request)
        return kinds_of(described(self.store, request), {"null": "other"})


def described(store: DuckDbStore, request: EvidenceRequest) -> Sequence[Sequence[Any]]:
    """Return the rows of `DESCRIBE` for a query."""
    text, values = store.prepare(request.query).bind(request.parameters, request.now)
    store.load_tables(query_reads(request.query))
    return store.run_sql(f"DESCRIBE {text}", values, request.timeout, 2**31)[1]


def kinds_of(rows: Iterable[Sequence[Any]], renamed: dict[str, str]) -> dict[str, str]:
    """Return each column's kind, given the rows of `DESCRIBE`. Some kinds are `renamed`."""
    kinds = {
        name.lower(): next((k for k, p in _KINDS.items() if re.fullmatch(p, type)), "other")
        for name, type, *_ in rows
    }
    return {name: renamed.get(kind, kind) for name, kind in kinds.items()}
