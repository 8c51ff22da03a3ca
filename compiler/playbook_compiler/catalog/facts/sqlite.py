"""What SQLite would get wrong with no error: it has no type for times, and takes a word for 0."""

from collections.abc import Iterator

from sqlglot import exp

from playbook_compiler.catalog.facts.reading import Reading, is_call
from playbook_compiler.catalog.facts.uses import (
    ARITHMETIC,
    TIME_FUNCTIONS,
    comparisons,
    is_constant,
    is_number,
    uses_of,
)
from playbook_runtime.errors import shorten
from playbook_runtime.plan import Origin, Trap, Use

_DIALECT = "sqlite"


def uses(reading: Reading) -> Iterator[Use]:
    """Yield the columns that are added up or read as times, and the times that are worked out."""
    if reading.sql.dialect not in (None, _DIALECT):
        return
    for call in reading.calls("sum|total|avg"):
        for argument in call.expressions[:1]:
            yield from uses_of(reading, "average" if is_call(call, "avg") else "sum", argument)
    for call in reading.calls(TIME_FUNCTIONS):
        if is_constant(reading, call):
            yield Use("time", Origin(), value=reading.cut(call))
            continue
        position = 1 if is_call(call, "strftime") else 0
        for subject in call.expressions[position : position + 1]:
            if is_constant(reading, call, but_for=subject):
                value = reading.cut(call, subject)
                yield from (use._replace(value=value) for use in uses_of(reading, "time", subject))


def traps(reading: Reading) -> Iterator[Trap]:
    """Yield what is wrong whatever the tables hold."""
    if reading.sql.dialect not in (None, _DIALECT):
        return
    for cast in reading.tree.find_all(exp.Cast):
        if cast.to.is_type("date", "datetime", "timestamp"):
            why = f"a cast of {_quoted(reading, cast.this)} gives SQLite a year; use `datetime()`"
            yield Trap(_DIALECT, why)
    for node in reading.tree.find_all(*ARITHMETIC):
        slots = map(reading.slot, node.iter_expressions())
        if any(slot and slot.type in ("date", "datetime") for slot in slots):
            advice = "write it like `datetime(:now, '-1 day')`"
            yield Trap(_DIALECT, f"arithmetic on a time would use just its year; {advice}")
    # With no column on either side, SQLite converts neither.
    for _, side, other in comparisons(reading):
        is_worked_out = isinstance(other.unnest(), ARITHMETIC) or is_number(reading, other)
        is_cast = isinstance(other, exp.Cast)  # which has a type, as a column does
        if is_call(side, "strftime") and is_worked_out and not is_cast:
            why = f"{_quoted(reading, side)} is text; cast it to compare with a number"
            yield Trap(_DIALECT, why)
        slot = reading.slot(other)
        if slot and slot.type == "string" and is_call(side, "count|sum|total|avg|length"):
            advice = "give that input a numeric `field_type`"
            yield Trap(_DIALECT, f"{_quoted(reading, side)} is compared with text; {advice}")


def _quoted(reading: Reading, node: exp.Expr) -> str:
    return shorten(reading.written(node))
