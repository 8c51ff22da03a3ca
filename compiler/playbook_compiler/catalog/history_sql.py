"""Writes the parameterized SQL of a history, around the SELECT that the catalog approves."""

from collections.abc import Mapping

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_runtime.plan import History, InputField, Key, Slot, Sql

_ROWS = "pb_history"
_NOW, _TODAY = Slot("now", "now", "datetime"), Slot("today", "now", "date")


def history_sql(
    history: History, columns: Mapping[str, ColumnInfo], inputs: Mapping[str, InputField]
) -> Sql:
    """Return the statement that gives one case its rows, oldest first."""
    assert history.table is not None

    def cell(name: str) -> str:
        place = columns[name.lower()].place
        is_quoted = place is not None and place.text[:1] in '"`['
        return f"{_ROWS}.{place.text if place and is_quoted else name}"

    def value(key: Key) -> Slot:
        return Slot("parameter", inputs[key.input].parameter, inputs[key.input].type)

    tests: list[list[str | Slot]] = [[f"{cell(x.column)} = ", value(x)] for x in history.same]
    time = cell(history.time)
    if columns[history.time.lower()].type == "date":
        # A day stands for its first midnight, and is known from the next one.
        day_before_the_start = _TODAY._replace(back_us=history.within_us + 1)
        tests += [[f"{time} > ", day_before_the_start], [f"{time} < ", _TODAY]]
    else:
        tests += [[f"{time} >= ", _NOW._replace(back_us=history.within_us)], [f"{time} < ", _NOW]]
    if history.known_at is not None:
        known_at = cell(history.known_at)
        is_a_day = columns[history.known_at.lower()].type == "date"
        tests.append([f"{known_at} < ", _TODAY] if is_a_day else [f"{known_at} <= ", _NOW])
    order = time
    if (own := history.own_row) is not None:
        tests.append([f"COALESCE({cell(own.column)} <> ", value(own), ", TRUE)"])
        order += f", {cell(own.column)}"

    parts: list[str | Slot] = [f"SELECT * FROM (\n{history.table.fragments[0]}\n) AS {_ROWS}"]
    for index, test in enumerate(tests):
        parts += ["\n  AND " if index else "\nWHERE ", *test]
    parts.append(f"\nORDER BY {order}")
    fragments, slots = [""], []
    for part in parts:
        if isinstance(part, Slot):
            slots.append(part)
            fragments.append("")
        else:
            fragments[-1] += part
    return Sql(tuple(fragments), tuple(slots), history.table.dialect)
