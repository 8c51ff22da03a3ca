"""Converts a query's rows to its columns' names and types, once, on arrival."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from playbook_runtime.errors import SURELY_MEANT, EvidenceError, closest, shorten
from playbook_runtime.plan import Column, Query
from playbook_runtime.values import Row, convert

Rows = list[dict[str, Any]]

# Audit records hold this text, and a replay knows the failure by it.
NO_REQUIRED_ROW = "returned no rows, but is declared `required`; check the inputs"
# These are stored too, and `on_failure: skip` knows them, as it does not cover too many rows.
OVER_THE_LIMIT, NOT_ONE_ROW = "returned more than the limit of", "but is declared to return one"
NO_TURN = "timed out waiting for other cases with the same key"
SLOW_LOOK_UP = "timed out while reading earlier decisions"
OWN_VALUES = "fails for this case's values: "  # and then the cause

_Quick = Callable[[Sequence[Any]], Rows | None]
_MOST_SHAPES = 16


def is_too_many_rows(error: str) -> bool:
    """Say whether a query failed because of how many rows it has."""
    return error.startswith(OVER_THE_LIMIT) or error.endswith(NOT_ONE_ROW)


def is_up_to_the_sender(error: str) -> bool:
    """Say whether sending many cases, or an odd value, is enough to make a query fail so."""
    is_a_flood = is_too_many_rows(error) or error in (NO_TURN, SLOW_LOOK_UP)
    return is_a_flood or error.startswith(OWN_VALUES)


class RowConverter:
    """Converts the rows of one query. Each method returns typed copies, or raises EvidenceError."""

    def __init__(self, query: Query, omits_nulls: bool) -> None:
        self._query = query
        self._omits_nulls = omits_nulls
        self._spelling = {column.name.lower(): column for column in query.columns}
        self._allowed = [(name, {None, *values}) for name, values in query.allowed]
        self._by_name: dict[tuple[str, ...], _Quick] = {}  # by the keys of a row
        self._rows_seen = 0
        self._names: Sequence[str] = ()
        self._by_position: _Quick | None = None
        self._has_checks = query.one_row or query.required or bool(self._allowed)

    def from_mappings(self, rows: Sequence[Row]) -> Rows:
        """Convert rows that map names to values."""
        keys = tuple(rows[0]) if rows and type(rows[0]) is dict else ()
        quick = self._by_name.get(keys)
        if (converted := quick and quick(rows)) is None or self._has_checks:
            converted = self._checked(rows, converted, rows)
        # A few rows that are seen once, as in a test, do not repay compiling.
        if quick is None and keys and len(self._by_name) < _MOST_SHAPES:
            self._rows_seen += len(rows)
            if self._rows_seen > 20 and all(type(key) is str for key in keys):
                self._by_name[keys] = self._compile(keys, by_name=True)
        return converted

    def from_tuples(self, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Rows:
        """Convert rows as a driver gives them. `names` holds each of the query's columns once."""
        quick = self._by_position
        if quick is None or names != self._names:
            quick = self._compile(names, by_name=False)
            if not self._names:  # only ever set once, so threads agree on the pair
                self._by_position, self._names = quick, names
        if (converted := quick(rows)) is None or self._has_checks:
            plain = (dict(zip(names, row, strict=True)) for row in rows)
            converted = self._checked(rows, converted, plain)
        return converted

    def _compile(self, keys: Sequence[str], by_name: bool) -> _Quick:
        from playbook_runtime.run.compiled_rows import compile_rows

        given = tuple(self._spelling.get(key.lower()) or Column(key, "any") for key in keys)
        if by_name:
            return compile_rows(given, tuple(keys), self._query.columns)
        return compile_rows(given, None, ())

    def _checked(self, rows: Sequence[Any], converted: Rows | None, plain: Iterable[Row]) -> Rows:
        if self._query.one_row and len(rows) > 1:
            raise EvidenceError(f"returned {len(rows)} rows, {NOT_ONE_ROW}")
        if self._query.required and not rows:
            raise EvidenceError(NO_REQUIRED_ROW)
        if converted is None:  # the plain way says what is wrong, if anything is
            converted = [self._plain(number, row) for number, row in enumerate(plain, 1)]
        for name, allowed in self._allowed:
            for number, row in enumerate(converted, 1):
                if row[name] not in allowed:
                    raise EvidenceError(
                        f"column `{name}` of row {number} is {shorten(row[name])}, "
                        "which is not among its declared values"
                    )
        return converted

    def _plain(self, number: int, given: Row) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise EvidenceError("each row should map column names to values")
        row = {}
        for key, value in given.items():
            name, kind = self._spelling.get(str(key).lower()) or Column(str(key), "any")
            if name in row:
                raise EvidenceError(f"returned the column `{name}` twice")
            try:
                row[name] = convert(value, kind)
            except ValueError as error:
                raise EvidenceError(f"column `{name}` of row {number} {error}") from None
        declared = self._query.columns
        absent = [name for name, _ in declared if name not in row]
        if absent and not self._omits_nulls:
            raise EvidenceError(f"returned no column `{absent[0]}`")
        if absent:
            for name in row:
                if name.lower() not in self._spelling and (
                    meant := closest(name, absent, SURELY_MEANT)
                ):
                    raise EvidenceError(f"has no column `{meant}`, but has {shorten(name)}")
        return dict.fromkeys([name for name, _ in declared]) | row
