"""Converts a query's rows to its columns' names and types, once, on arrival."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Query
from playbook_runtime.values import Row, Type, convert

# A value of exactly this class needs no conversion.
_READY: dict[Type, type] = {
    "boolean": bool, "integer": int, "number": int, "string": str, "date": date
}  # fmt: skip


class RowConverter:
    """Converts the rows of one query."""

    def __init__(self, query: Query, omits_nulls: bool) -> None:
        self._query = query
        self._omits_nulls = omits_nulls
        self._columns = [(name, type, _READY.get(type)) for name, type in query.columns]
        self._spelling = {column.name.lower(): column.name for column in query.columns}
        self._names = frozenset(self._spelling.values())

    def __call__(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        """Return typed copies of the rows, or raise EvidenceError."""
        if self._query.one_row and len(rows) > 1:
            raise EvidenceError(f"returned {len(rows)} rows, but is declared to return one")
        converted: list[dict[str, Any]] = []
        for given in rows:
            if type(given) is dict and given.keys() == self._names:
                row = given.copy()
            else:
                row = self._respell(given)
            for name, kind, ready in self._columns:
                value = row[name]
                if type(value) is not ready and value is not None:
                    try:
                        row[name] = convert(value, kind)
                    except ValueError as error:
                        where = f"column `{name}` of row {len(converted) + 1}"
                        raise EvidenceError(f"{where} {error}") from None
            converted.append(row)
        return converted

    def _respell(self, given: Row) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise EvidenceError("each row should map column names to values")
        row = {}
        for key, value in given.items():
            name = self._spelling.get(str(key).lower(), str(key))
            if name in row:
                raise EvidenceError(f"returned the column `{name}` twice")
            row[name] = value if name in self._names else convert(value, "any")
        for name, _, _ in self._columns:
            if name not in row:
                if not self._omits_nulls:
                    raise EvidenceError(f"returned no column `{name}`")
                row[name] = None
        return row
