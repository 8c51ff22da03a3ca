"""Writes the parameterized SQL of a history, around the SELECT that the catalog approves.

Each slot comes straight after a column and an operator. `playbook_runtime.sql.histories` finds the
tests by that, and makes them exact on each engine.
"""

import re
from collections.abc import Mapping

from sqlglot import exp

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_runtime.plan import History, InputField, Key, Slot, Sql
from playbook_runtime.sql.histories import ROWS, TODAY, sql_of
from playbook_runtime.sql.lexing import quote_name

_NOW = Slot("now", "now", "datetime")
_QUOTED_CELL = re.compile(rf'(?<={ROWS}\.)(?:"((?:[^"]|"")*)"|`([^`]*)`|\[([^\]]*)\])')


def history_sql(
    history: History,
    columns: Mapping[str, ColumnInfo],
    inputs: Mapping[str, InputField],
    row_id: str | None,
) -> Sql:
    """Return the statement that gives one case its rows, oldest first and then by `row_id`."""
    assert history.table is not None

    def cell(name: str) -> str:
        place = columns[name.lower()].place
        if place and place.text[1:-1] == name and place.text.startswith(('"', "`", "[")):
            return f"{ROWS}.{place.text}"
        return f"{ROWS}.{name if name.isidentifier() else quote_name(name)}"

    def value(key: Key) -> Slot:
        return Slot("parameter", inputs[key.input].parameter, inputs[key.input].type)

    tests: list[list[str | Slot]] = [[f"{cell(x.column)} = ", value(x)] for x in history.same]
    time = cell(history.time)
    if columns[history.time.lower()].type == "date":
        # A day stands for its first midnight, and is known from the next one.
        day_before_the_start = TODAY._replace(back_us=history.within_us + 1)
        tests += [[f"{time} > ", day_before_the_start], [f"{time} < ", TODAY]]
    else:
        tests += [[f"{time} >= ", _NOW._replace(back_us=history.within_us)], [f"{time} < ", _NOW]]
    if history.known_at is not None:
        known_at = cell(history.known_at)
        is_a_day = columns[history.known_at.lower()].type == "date"
        tests.append([f"{known_at} < ", TODAY] if is_a_day else [f"{known_at} <= ", _NOW])
    if (own := history.own_row) is not None:
        tests.append([f"COALESCE({cell(own.column)} <> ", value(own), ", TRUE)"])

    parts: list[str | Slot] = [f"SELECT * FROM (\n{history.table.fragments[0]}\n) AS {ROWS}"]
    for index, test in enumerate(tests):
        parts += ["\n  AND " if index else "\nWHERE ", *test]
    parts.append(f"\nORDER BY {time}, {cell(row_id)}" if row_id else f"\nORDER BY {time}")
    return sql_of(parts, history.table.dialect)


def with_table(sql: Sql, old: Sql, new: Sql) -> Sql:
    """Return a history's statement around its SELECT in another dialect."""

    def requoted(found: re.Match[str]) -> str:
        name = found[1].replace('""', '"') if found[1] else found[2] or found[3]
        return exp.to_identifier(name, quoted=True).sql(new.dialect)

    start, _, first_test = sql.fragments[0].partition(f"\n{old.fragments[0]}\n")
    first, *rest = (_QUOTED_CELL.sub(requoted, x) for x in (first_test, *sql.fragments[1:]))
    return Sql((f"{start}\n{new.fragments[0]}\n{first}", *rest), sql.slots, new.dialect)
