"""What is true of every row of a history, or of an input's list of objects."""

from collections.abc import Iterator
from datetime import timedelta

from playbook_runtime.expressions.tree import Expr, join, negate
from playbook_runtime.plan import History, InputField, Plan, Query
from playbook_runtime.values import convert

_NOW = Expr("now", "datetime")
_DAY = timedelta(days=1)
Fact = tuple[Expr | None, Expr]  # a column, or None for the row itself, and what holds of it


def row_facts(plan: Plan, query: Query) -> Iterator[Fact]:
    """Yield the facts about one query. Each is the body of a `test`."""
    cells = {name: Expr("column", kind, value=(query.id, name)) for name, kind in query.columns}
    inputs = {field.name: field for field in plan.inputs}
    if query.origin == "event":
        for field in inputs[query.id].fields:
            if field.required or field.default is not None:
                yield cells[field.name], _is_given(cells[field.name])
    if query.origin == "decisions":
        yield from ((cells[name], _is_given(cells[name])) for name in ("label", "tags"))
        routes = Expr("list", "string", value=frozenset({"auto", "review"}))
        yield cells["route"], _is("in", cells["route"], routes)
    if query.history:
        yield from _of_history(query.history, cells, inputs, query.origin == "decisions")


def _of_history(
    history: History, cells: dict[str, Expr], inputs: dict[str, InputField], reaches_now: bool
) -> Iterator[Fact]:
    for column, name in history.same:
        field = inputs[name]
        value = Expr("input", field.type, value=name)
        if field.default is not None:
            default = Expr("const", field.type, value=convert(field.default, field.type))
            value = Expr("coalesce", field.type, (value, default))
        elif not field.required:
            yield None, _is_given(value)
        if cells[column].type != "any":
            yield cells[column], _is("eq", cells[column], value)
    time, start = cells[history.time], _ago(timedelta(microseconds=history.within_us))
    yield time, join("and", [_is("ge", time, start), _is_past(time, "le" if reaches_now else "lt")])
    if history.known_at:
        yield cells[history.known_at], _is_past(cells[history.known_at], "le")


def _is_past(time: Expr, op: str) -> Expr:
    return _is("le", time, _ago(_DAY)) if time.type == "date" else _is(op, time, _NOW)


def _ago(length: timedelta) -> Expr:
    return Expr("sub", "datetime", (_NOW, Expr("const", "duration", value=length)))


def _is_given(value: Expr) -> Expr:
    return negate(_is("is_null", value))


def _is(op: str, *args: Expr) -> Expr:
    return Expr(op, "boolean", args)
