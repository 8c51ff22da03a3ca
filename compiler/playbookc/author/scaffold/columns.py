"""Finds the columns that rules can read, with their types and plain names."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any

from playbook_compiler.sqlgen.dialects import has_loose_types
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.plan import Query, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.values import Type
from playbookc.author.scaffold.column_sql import column_sql
from playbookc.author.scaffold.nested import is_nested, values_inside
from playbookc.author.scaffold.rows import Column, Rows, cast, free_name
from playbookc.engines.inspector import Table
from playbookc.engines.opening import inspector_of
from playbookc.project.sql_names import sql_name

_TYPES: dict[str, Type] = {
    "boolean": "boolean", "integer": "integer", "float": "float", "decimal": "float",
    "text": "string", "uuid": "string", "date": "date", "timestamp": "datetime",
}  # fmt: skip


def read_rows(
    store: SqlStore, table: Table, notes: list[str], reserved: Collection[str] = ()
) -> Rows:
    """Return a table with its columns, none of which gets a `reserved` name."""
    rows = Rows(store, table, notes)
    rows.columns = _named(list(_columns(rows)), reserved)
    return rows


def _columns(rows: Rows) -> Iterator[Column]:
    listed = ", ".join(sql_name(name, rows.dialect) for name, _ in rows.table.columns)
    everything = Query("q", "", Sql((f"SELECT {listed} FROM {rows.sql}",), ()))
    kinds = inspector_of(rows.store).describe(
        EvidenceRequest(everything, {}, datetime.now(UTC), 3600)
    )
    for name, declared in rows.table.columns:
        kind, sql = kinds[name.lower()], sql_name(name, rows.dialect)
        if column_sql(rows.dialect).needs_table:
            sql = f"{sql_name(rows.table.name, rows.dialect)}.{sql}"
        if column_sql(rows.dialect).reads_nested and is_nested(declared):
            yield from values_inside(rows, name, declared)
            continue
        own = _TYPES.get(kind)
        if kind == "list" or (has_loose_types(rows.dialect) and kind != "boolean"):
            values = rows.sample(sql)
            own = _type_of(values, kind) if values else own
        elif re.fullmatch(r"(?i)time(\(\d\))?( without time zone)?", declared):
            own, sql = "string", cast(sql, "text", rows.dialect)
        if own is None:
            rows.leave_out(name, "; cast it to use it" if rows.sample(sql, 1) else ": it is empty")
        else:
            yield Column((name,), "", own, sql)


def _type_of(values: list[Any], declared: str) -> Type | None:
    """Return the type of a column's values, for a list or an engine that enforces no types."""
    if declared == "list":
        items = {type(item) for value in values for item in value if item is not None}
        return "string[]" if items == {str} else "integer[]" if items == {int} else None
    found = {type(value) for value in values}
    if found == {str}:
        if all(re.fullmatch(r"\d{4}-\d\d-\d\d", value) for value in values):
            return "date"
        is_time = all(re.match(r"\d{4}-\d\d-\d\d([ T]\d\d:|$)", value) for value in values)
        return "datetime" if is_time else "string"
    if found == {int} and declared not in ("float", "decimal"):
        return "integer"
    return "float" if found <= {int, float} else None


def _named(columns: list[Column], reserved: Collection[str]) -> list[Column]:
    """Call each column by the shortest end of its path that no other has."""
    ends = Counter(x.path[at:] for x in columns for at in range(len(x.path)))
    aliases: dict[tuple[str, ...], str] = {}
    # A name that is plain already stays with its own column.
    for column in sorted(columns, key=lambda x: x.path != (free_name(x.name, reserved),)):
        shortest_first = (column.path[at:] for at in reversed(range(len(column.path))))
        end = next((x for x in shortest_first if ends[x] == 1), column.path)
        if end == ("id",):
            end = column.path[-2:]
        aliases[column.path] = free_name("_".join(end), {*reserved, *aliases.values()})
    return [
        x._replace(alias=aliases[x.path], fields=tuple(_named(list(x.fields), reserved)))
        for x in columns
    ]
