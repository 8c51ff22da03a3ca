"""DuckDB's own account of its tables and of a query's columns."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from playbook_runtime.adapters.databases.store import Table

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
_STORED_KINDS = {
    "text": "VARCHAR",
    "integer": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+, ?0\)",
    "fraction": r"DECIMAL\(.*\)|DOUBLE|FLOAT",
}
COLUMNS = (
    "SELECT nullif(schema_name, 'main'), table_name, column_name, data_type FROM duckdb_columns() "
    "WHERE database_name = current_database() AND NOT internal "
    "ORDER BY 1 NULLS FIRST, 2, column_index"
)


def kinds_of(described: Iterable[Sequence[Any]], renamed: dict[str, str]) -> dict[str, str]:
    """Return each column's kind, given the rows of `DESCRIBE`. Some kinds are `renamed`."""
    kinds = {
        name.lower(): next((k for k, p in _KINDS.items() if re.fullmatch(p, type)), "other")
        for name, type, *_ in described
    }
    return {name: renamed.get(kind, kind) for name, kind in kinds.items()}


def stored_kinds(described: Iterable[Sequence[Any]]) -> list[tuple[str, str]]:
    """Return each column's name, and its kind for the checks on stored values."""
    return [
        (name, next((k for k, p in _STORED_KINDS.items() if re.fullmatch(p, type)), "other"))
        for name, type, *_ in described
    ]


def tables_of(columns: Iterable[Sequence[Any]]) -> list[Table]:
    """Return the tables, given the rows of `COLUMNS`. A column with no values is given as text."""
    tables: dict[tuple[str | None, str], Table] = {}
    for schema, table, name, kind in columns:
        found = tables.setdefault((schema, table), Table(schema, table, []))
        found.columns.append((name, "VARCHAR" if re.fullmatch(_KINDS["null"], kind) else kind))
    return list(tables.values())
