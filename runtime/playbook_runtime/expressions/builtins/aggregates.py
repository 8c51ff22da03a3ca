"""Aggregates. Each takes the values, other than null, of the rows that pass its filter."""

from typing import Any

from playbook_runtime import numbers
from playbook_runtime.expressions.builtins.record import (
    ALIKE_ORDERED,
    ANY,
    NUMBER,
    Builtin,
    Signature,
)


def _total(values: list[Any]) -> Any:
    if {int}.issuperset(map(type, values)):
        return sum(values)
    try:
        return numbers.total(values)
    except OverflowError:
        infinite = sum(filter(numbers.is_infinite, values))
        return infinite if infinite == infinite else None


def _mean(values: list[Any]) -> Any:
    total = _total(values) if values else None
    if total is None or numbers.is_infinite(total):
        return total
    return numbers.Exact(*numbers.divide(numbers.ratio(total), (len(values), 1)))


BUILTINS = (
    Builtin(
        op="count",
        usage="count(query where condition)",
        doc="The number of rows, or of values that are not null.",
        signature=Signature((ANY,), "integer"),
        apply=len,
        nulls="is skipped",
        sql="COUNT(_0)",
        examples=(("count(t)", "4"), ("count(t.n)", "3"), ("count(t where t.n > 2)", "0")),
        gives="a count",
    ),
    Builtin(
        op="count_distinct",
        usage="count_distinct(value where condition)",
        doc="The number of different values.",
        signature=Signature((ANY,), "integer"),
        apply=lambda values: len(set(values)),
        nulls="is skipped",
        sql="COUNT(DISTINCT _0)",
        examples=(("count_distinct(t.n)", "2"),),
        gives="a count",
    ),
    Builtin(
        op="sum",
        usage="sum(value where condition)",
        doc="The total; 0 over no rows.",
        signature=Signature((NUMBER,), lambda types: types[0]),
        apply=_total,
        nulls="is skipped",
        sql="SUM(_0)",
        examples=(("sum(t.n)", "5"), ("sum(t.n where t.n > 2)", "0")),
    ),
    Builtin(
        op="avg",
        usage="avg(value where condition)",
        doc="The mean; null over no rows.",
        signature=Signature((NUMBER,), "float"),
        apply=_mean,
        nulls="is skipped",
        sql="CAST(SUM(_0) AS DOUBLE) / NULLIF(COUNT(_0), 0)",
        examples=(("avg(t.n where t.n > 1)", "2"), ("avg(t.n where t.n > 2)", "null")),
    ),
    Builtin(
        op="min",
        usage="min(value where condition)",
        doc="The least over rows; null over none.",
        signature=Signature((ALIKE_ORDERED,), "alike"),
        apply=lambda values: min(values, default=None),
        nulls="is skipped",
        sql="MIN(_0)",
        examples=(("min(t.n)", "1"),),
        gives="an argument",
    ),
    Builtin(
        op="max",
        usage="max(value where condition)",
        doc="The greatest over rows; null over none.",
        signature=Signature((ALIKE_ORDERED,), "alike"),
        apply=lambda values: max(values, default=None),
        nulls="is skipped",
        sql="MAX(_0)",
        examples=(("max(t.n)", "2"), ("max(t.n where t.n > 2)", "null")),
        gives="an argument",
    ),
)
