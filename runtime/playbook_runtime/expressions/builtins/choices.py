"""Functions that give one of their arguments."""

from datetime import UTC, datetime

from playbook_runtime.expressions.builtins.record import (
    ALIKE,
    ALIKE_ORDERED,
    Builtin,
    Parameter,
    Signature,
    usually,
)


def _extremes(template: str, count: int) -> dict[str, str]:
    """Write `least` and `greatest` for each engine. Most would pass over a null."""
    present = " AND ".join(f"_{index} IS NOT NULL" for index in range(count))
    usual = f"CASE WHEN {present} THEN {template.format(least='LEAST', greatest='GREATEST')} END"
    strict = template.format(least="MIN", greatest="MAX")
    return usually(usual, sqlite=strict)


BUILTINS = (
    Builtin(
        op="least",
        usage="min(a, b, ...)",
        doc="The least of two or more values.",
        signature=Signature((ALIKE_ORDERED, ALIKE_ORDERED), "alike", repeats=True),
        apply=min,
        nulls="gives null",
        sql=_extremes("{least}(_0, _1)", 2),
        examples=(("min(3, 1.5, 2)", "1.5"),),
        is_obvious=True,
        gives="an argument",
    ),
    Builtin(
        op="greatest",
        usage="max(a, b, ...)",
        doc="The greatest of two or more values.",
        signature=Signature((ALIKE_ORDERED, ALIKE_ORDERED), "alike", repeats=True),
        apply=max,
        nulls="gives null",
        sql=_extremes("{greatest}(_0, _1)", 2),
        examples=(("max(1h, 90m)", "90m"),),
        is_obvious=True,
        gives="an argument",
    ),
    Builtin(
        op="clamp",
        usage="clamp(value, low, high)",
        doc="The value, kept between two bounds.",
        signature=Signature((ALIKE_ORDERED,) * 3, "alike"),
        apply=lambda value, low, high: min(max(value, low), high),
        nulls="gives null",
        sql=_extremes("{least}({greatest}(_0, _1), _2)", 3),
        examples=(("clamp(7, 0, 5)", "5"), ("clamp(-7, 0, 5)", "0")),
        is_obvious=True,
        gives="an argument",
    ),
    Builtin(
        op="coalesce",
        usage="coalesce(value, fallback, ...)",
        doc="The first value that is not null.",
        signature=Signature((ALIKE, ALIKE), "alike", repeats=True),
        apply=lambda *args: next((arg for arg in args if arg is not None), None),
        nulls="is passed in",
        sql="COALESCE(_0, _1)",
        examples=(("coalesce(null, 'a', 'b')", "'a'"),),
        is_obvious=True,
        gives="an argument",
    ),
    Builtin(
        op="midnight",
        usage="",
        doc="A date as a time. The compiler puts it around every date.",
        signature=Signature((Parameter("dates", frozenset({"date"})),), "datetime"),
        apply=lambda day: datetime(day.year, day.month, day.day, tzinfo=UTC),
        nulls="gives null",
        sql="_0",
        examples=(("max(t.day)", "'2026-01-31T00:00:00Z'"),),
        is_obvious=True,
        gives="an argument",
    ),
)
