"""Peaks and sequences as window functions.

Each step has a table of events: `pb_key`, `pb_time`, `pb_value` and its keys. Each function here
returns named tables, of which the last has `pb_key` and `pb_result`.
"""

from collections.abc import Sequence

from playbook_runtime.expressions.tree import Expr, join, negate

Tables = list[tuple[str, str]]


def key_names(count: int) -> list[str]:
    """Return the columns that hold a step's keys."""
    return [f"pb_per_{index}" for index in range(count)]


def as_extreme(end: Expr, op: str = "max") -> Expr:
    """Return a `first` or a `last` as the `max`, or the `min`, of the values at that moment."""
    item, _, time = end.args
    counts = _counts(end)
    moment = Expr("min" if end.op == "first" else "max", "datetime", (time, counts), end.value)
    return Expr(op, end.type, (item, join("and", [counts, _test("eq", time, moment)])), end.value)


def has_no_place(end: Expr) -> Expr:
    """Return a test for a row that a `first` or a `last` might read, but that has no time."""
    return join("and", [_counts(end), _test("is_null", end.args[2])])


def _counts(end: Expr) -> Expr:
    return join("and", [end.args[1], negate(_test("is_null", end.args[0]))])


def _test(op: str, *args: Expr) -> Expr:
    return Expr("test", "boolean", (Expr(op, "boolean", args),))


def peak(name: str, kind: str, events: str, keys: Sequence[str], within: int) -> Tables:
    """The result is the largest total of a window."""
    by = ", ".join(["pb_key", *keys])
    ordered, frame, tables = f"PARTITION BY {by} ORDER BY pb_time", f"{within} PRECEDING", []
    total = "COUNT(pb_value)" if kind == "count" else "SUM(pb_value)"
    if kind == "count_distinct":
        # A value counts from its row until it has aged out, or until it comes again.
        again = f"LEAD(pb_time) OVER (PARTITION BY {by}, pb_value ORDER BY pb_time) AS pb_again"
        aged = f"pb_time + {within + 1}"
        end = f"CASE WHEN pb_again < {aged} THEN pb_again ELSE {aged} END"
        spans = f"SELECT {by}, pb_time, {again} FROM {events} WHERE pb_value IS NOT NULL"
        changes = (
            f"SELECT {by}, pb_time, 1 AS pb_value FROM {name}_spans "
            f"UNION ALL SELECT {by}, {end}, -1 FROM {name}_spans"
        )
        tables = [(f"{name}_spans", spans), (f"{name}_changes", changes)]
        events, frame = f"{name}_changes", "UNBOUNDED PRECEDING"
    window = f"{total} OVER ({ordered} RANGE BETWEEN {frame} AND CURRENT ROW)"
    totals = f"SELECT pb_key, COALESCE({window}, 0) AS pb_total FROM {events}"
    return [*tables, (f"{name}_totals", totals), _best(name, "MAX(pb_total)", f"{name}_totals")]


def running_peak(name: str, kind: str, events: str, keys: Sequence[str], within: int) -> Tables:
    """As `peak`, with no frame of a set width: each value is taken off again once it is too old."""
    if kind == "count_distinct":
        return peak(name, kind, events, keys, within)
    by, step = ", ".join(["pb_key", *keys]), "1" if kind == "count" else "pb_value"
    step = f"CASE WHEN pb_value IS NULL THEN 0 ELSE {step} END"
    changes = (
        f"SELECT {by}, pb_time + pb_gone * {within + 1} AS pb_at, pb_gone, "
        f"(1 - 2 * pb_gone) * {step} AS pb_change FROM {events} "
        "CROSS JOIN (SELECT 0 AS pb_gone UNION ALL SELECT 1) AS pb_ends"
    )
    total = f"SUM(pb_change) OVER (PARTITION BY {by} ORDER BY pb_at RANGE UNBOUNDED PRECEDING)"
    totals = f"SELECT pb_key, pb_gone, {total} AS pb_total FROM ({changes}) AS pb_changes"
    # Only a window that ends at an event counts: a total rises when a negative value leaves it.
    best = "MAX(CASE WHEN pb_gone = 0 THEN pb_total END)"
    return [(f"{name}_totals", totals), _best(name, best, f"{name}_totals")]


def sequence(name: str, steps: Sequence[str], keys: Sequence[str]) -> Tables:
    """The result is the shortest time that any chain takes."""
    by = ", ".join(["pb_key", *keys])
    tables = [(f"{name}_0", f"SELECT {by}, pb_time, pb_time AS pb_other FROM {steps[0]}")]
    for number, step in enumerate(steps[1:], 1):
        # Each event gets the latest start of the chains that end before it.
        found = _beside(step, tables[-1][0], by, "MAX(pb_other)", "pb_time")
        tables.append((f"{name}_{number}", found))
    return [*tables, _best(name, "MIN(pb_time - pb_other)", tables[-1][0])]


def absence(name: str, steps: Sequence[str], keys: Sequence[str], within: int) -> Tables:
    """The result is the time of the earliest event that none followed in time."""
    by = ", ".join(["pb_key", *keys])
    answers = f"SELECT {by}, pb_time, pb_time AS pb_other FROM {steps[1]}"
    unanswered = f"pb_other IS NULL OR pb_other - pb_time > {within}"
    return [
        (f"{name}_answers", answers),
        (f"{name}_next", _beside(steps[0], f"{name}_answers", by, "MIN(pb_other)", "-pb_time")),
        _best(name, f"MIN(CASE WHEN {unanswered} THEN pb_time END)", f"{name}_next"),
    ]


def ties(name: str, steps: Sequence[str], keys: Sequence[str]) -> Tables:
    """The result is null unless two events have one time and one key."""
    by = ", ".join(["pb_key", *keys, "pb_time"])
    every = " UNION ALL ".join(f"SELECT {by} FROM {step}" for step in steps)
    tied = f"SELECT {by} FROM ({every}) AS pb_every GROUP BY {by} HAVING COUNT(*) > 1"
    return [(f"{name}_tied", tied), _best(name, "MAX(pb_time)", f"{name}_tied")]


def _beside(events: str, others: str, by: str, total: str, order: str) -> str:
    """Give each event a total over the rows of `others` that come strictly before it."""
    both = (
        f"SELECT {by}, pb_time, pb_other, 0 AS pb_is_event FROM {others} "
        f"UNION ALL SELECT {by}, pb_time, CAST(NULL AS BIGINT), 1 FROM {events}"
    )
    # At one moment the events go first, so that none of them sees a row of that same moment.
    window = f"PARTITION BY {by} ORDER BY {order}, pb_is_event DESC ROWS UNBOUNDED PRECEDING"
    found = f"SELECT {by}, pb_time, pb_is_event, {total} OVER ({window}) AS pb_found"
    return (
        f"SELECT {by}, pb_time, pb_found AS pb_other "
        f"FROM ({found} FROM ({both}) AS pb_both) AS pb_beside WHERE pb_is_event = 1"
    )


def _best(name: str, total: str, source: str) -> tuple[str, str]:
    return name, f"SELECT pb_key, {total} AS pb_result FROM {source} GROUP BY pb_key"
