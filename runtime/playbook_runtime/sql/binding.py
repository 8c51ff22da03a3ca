"""Binds a query for an engine whose placeholders are numbered, and need casts."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache, partial
from typing import Any, NamedTuple

from playbook_runtime.errors import EvidenceError
from playbook_runtime.parameters import Binder, slot_values
from playbook_runtime.plan import Query, Slot, Sql
from playbook_runtime.sql.lexing import mask

_CLOCK_TYPES = {"now": "datetime", "today": "date", "time": "time"}
CASTS = {
    "boolean": "boolean",
    "float": "float8",
    "date": "date",
    "time": "time",
    "duration": "interval",
}
_SLOT = "\0"
_COMPARISON_BEFORE = re.compile(r"(?:[=<>]|\bdistinct\s+from|\bbetween(?:\s+\S+\s+and)?)[\s(]*$")
_COMPARISON_AFTER = re.compile(r"\s*(?:[=<>]|!=|(?:not\s+)?(?:in|between)\b|is\b.{1,9}distinct)")
_NULL_TEST = re.compile(r"[\s)]*(?:is\s+(?:not\s+)?null|isnull|notnull)\b")
_LIST_OPENING = re.compile(r"\b(?:in|coalesce|nullif)\s*$")


class Casts(NamedTuple):
    """How an engine that takes `$1::type` is told the type of each parameter."""

    types: Mapping[str, str]  # by the language's type; a parameter of any other goes uncast
    integers: tuple[str, str, str]  # for 32 bits, 64 bits and more
    decimal: str | None  # for a number that may or may not be whole, if one type holds both


def statement_for(query: Query, dialect: str | None) -> Sql:
    """Return the SQL to send to an engine. Only that of a history differs between engines."""
    if query.history is None:
        return query.statement
    from playbook_runtime.sql.histories import exact_sql

    return exact_sql(query.statement, dialect)


def numbered(sql: Sql, casts: Casts, adapt: Callable[[Any], Any]) -> Binder:
    """Return a binder for an engine whose placeholders are `$1`, `$2` and so on."""
    render = cache(partial(_render, sql, casts))
    narrow, slots = render(frozenset())
    get_values = slot_values(slots, adapt)
    integers = [(i, s.name) for i, s in enumerate(slots) if s.type in ("integer", "number")]

    def bind_values(parameters: Mapping[str, Any], now: datetime) -> tuple[str, list[Any]]:
        values = get_values(parameters, now)
        if not integers:
            return narrow, values
        widths = frozenset(
            (name, (value.bit_length() > 31) + (value.bit_length() > 63))
            for index, name in integers
            if isinstance(value := values[index], int)
        )
        return render(widths)[0], values

    return bind_values


def _render(sql: Sql, casts: Casts, widths: frozenset[tuple[str, int]]) -> tuple[str, list[Slot]]:
    code = mask(_SLOT.join(sql.fragments))
    if own := re.search(r"(?<![\w$])\$[0-9]+", code):
        raise EvidenceError(f"`{own[0]}` is not an input; write parameters as `:name`")
    numbers: dict[object, int] = {}
    slots, text, position = [], sql.fragments[0], len(sql.fragments[0])
    for slot, fragment in zip(sql.slots, sql.fragments[1:], strict=True):
        before, after = code[:position].lower().rstrip(), code[position + 1 :].lower()
        kind = _CLOCK_TYPES.get(slot.source, slot.type)
        cast = casts.types.get(kind)
        width = dict(widths).get(slot.name)
        if kind == "integer" or (kind == "number" and width is not None):
            # `date - n` and `round(x, n)` take only 32 bits, which a product soon outgrows.
            multiplied = before.rstrip("-( ").endswith("*") or after.lstrip().startswith("*")
            cast = casts.integers[max(width or 0, multiplied)]
            if kind == "number" and casts.decimal:
                cast = casts.decimal
        # Repeats share a number, so that GROUP BY recognises an expression from SELECT.
        key: object = slot
        if cast == "text" and _is_compared(before, after):
            cast, key = None, position  # PostgreSQL gives it the type of the other side
        if key not in numbers:
            slots.append(slot)
            numbers[key] = len(slots)
        text += (f"(${numbers[key]}::{cast})" if cast else f"(${numbers[key]})") + fragment
        position += 1 + len(fragment)
    return text, slots


def _is_compared(before: str, after: str) -> bool:
    if _NULL_TEST.match(after):
        return False
    if _COMPARISON_BEFORE.search(before[-200:]) or _COMPARISON_AFTER.match(after):
        return True
    if not before.endswith(("(", ",")):
        return False
    depth = 0
    for index in reversed(range(len(before))):
        depth += (before[index] == ")") - (before[index] == "(")
        if depth < 0:
            return bool(_LIST_OPENING.search(before[:index][-200:]))
    return False
