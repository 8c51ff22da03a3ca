"""Comparing the values of columns that have no type, and so arrive as the driver gave them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from itertools import combinations
from typing import Any, NamedTuple, cast

from playbook_runtime.errors import shorten
from playbook_runtime.expressions.tree import ACROSS, Expr, walk
from playbook_runtime.values import Row, convert

ColumnName = tuple[str, str]  # a query, and one of its columns


class Compared(NamedTuple):
    """Untyped columns whose values some test or count compares."""

    columns: tuple[ColumnName, ...]
    row_by_row: bool  # each value meets only those of its own row


# Values of two kinds can be compared only if both are in one of these.
_COMPARABLE = [
    {"text", "a whole number"},
    {"text", "a UUID"},
    {"text", "an address"},
    {"a whole number", "a number"},
]
_KINDS: list[tuple[Any, str]] = [
    (str, "text"),
    (bool, "true or false"),
    (int, "a whole number"),
    (float, "a number"),
    (date, "a date or time"),
    (time, "a time of day"),
    (timedelta, "a duration"),
    (bytes | bytearray | memoryview, "binary data"),
    (list | tuple, "a list"),
    (Mapping, "a structure"),
]
_KINDS_BY_MODULE = {"uuid": "a UUID", "ipaddress": "an address"}


def kind_of(value: Any) -> str:
    """Name the kind of a value that is not null, in words that fit a message."""
    for classes, kind in _KINDS:
        if isinstance(value, classes):
            return kind
    module = type(value).__module__
    if module == "decimal":  # a key of type NUMERIC(20) is as whole as a BIGINT
        return (
            "a whole number" if value.is_finite() and value.as_tuple().exponent >= 0 else "a number"
        )
    return _KINDS_BY_MODULE.get(module, f"a {type(value).__name__}")


def comparable(value: Any) -> Hashable:
    """Return a stand-in that is equal for equal values, however each was stored."""
    if value is None or type(value) is str:
        return value
    match kind := kind_of(value):
        case "text" | "a UUID" | "an address":
            return str(value)
        case "a whole number" | "a number":
            with suppress(ValueError):
                return str(convert(value, "integer"))
            with suppress(ValueError):
                return cast(Hashable, convert(value, "float"))
        case "a date or time":
            with suppress(ValueError):  # within hours of the year 1 or 9999, it has no form in UTC
                return kind, convert(value, "datetime")
        case "binary data":
            return bytes(value)
        case "a list":
            return kind, tuple(map(comparable, value))
        case "a structure":
            return frozenset((key, comparable(item)) for key, item in value.items())
    return kind, value if isinstance(value, Hashable) else repr(value)


def compared_columns(expressions: Iterable[Expr]) -> list[Compared]:
    """Return each set of untyped columns that are compared."""
    found: dict[Compared, None] = {}
    for node in walk(*expressions):
        if node.op in ("eq", "in", "count_distinct") and node.args[0].type == "any":
            columns = tuple(sorted({name for arg in node.args for name in _sources(arg)}))
            one_query = len({query for query, _ in columns}) == 1
            one_row = one_query and all(each.op != "previous" for each in walk(node))
            found[Compared(columns, node.op == "eq" and one_row)] = None
        elif node.op in ACROSS:
            steps = [arg for arg in node.args if arg.op == "events"]
            start = 2 if node.value == "count_distinct" else 3
            for keys in zip(*[step.args[start:] for step in steps], strict=True):
                if columns := tuple(sorted({name for key in keys for name in _sources(key)})):
                    found[Compared(columns, False)] = None
    return list(found)


def find_mixture(compared: Compared, rows: Mapping[str, Sequence[Row]]) -> str | None:
    """Say which values of these columns cannot be compared with each other, if any cannot."""
    mixture = _mixture(compared.columns, rows)
    if mixture is None or not compared.row_by_row:
        return mixture
    query = compared.columns[0][0]
    by_row = (_mixture(compared.columns, {query: [row]}) for row in rows[query])
    return next(filter(None, by_row), None)


def _mixture(columns: Sequence[ColumnName], rows: Mapping[str, Sequence[Row]]) -> str | None:
    cells = [
        (f"`{query}.{name}`", row[name])
        for query, name in columns
        for row in rows.get(query, ())
        if row[name] is not None
    ]
    examples = {kind_of(value): (column, value) for column, value in reversed(cells)}
    advice = "give both one type, in the `-- columns:` header or with a cast"
    for kinds in combinations(sorted(examples), 2):
        if set(kinds) not in _COMPARABLE:
            said = [f"{examples[k][0]} has {k}, {shorten(examples[k][1])}" for k in kinds]
            return f"{', but '.join(sorted(said))}; {advice}"
    for kind in ("a UUID", "an address"):
        if "text" not in examples or kind not in examples:
            continue
        for column, value in cells:
            if isinstance(value, str) and (usual := _usual_spelling(value, kind)) != value:
                return (
                    f"{column} has {shorten(value)}, which {examples[kind][0]} would spell as "
                    f"{shorten(usual)}; {advice}"
                )
    return None


def _sources(node: Expr) -> Iterable[ColumnName]:
    """Yield the untyped columns whose values `node` may take."""
    if node.type == "any":
        if node.op == "column":
            yield node.value
        for arg in node.args:
            yield from _sources(arg)


def _usual_spelling(text: str, kind: str) -> str:
    from ipaddress import ip_interface
    from uuid import UUID

    try:
        if kind == "a UUID":
            return str(UUID(text.strip()))
        address = ip_interface(text.strip())
    except ValueError:
        return text  # it is no such thing, so it is rightly unequal
    return str(address.ip if address.network.num_addresses == 1 else address)
