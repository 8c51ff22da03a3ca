"""Holds made-up rows of a history, as in a test or a witness, to what a real run could return."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from playbook_runtime.plan import History, Plan, Query
from playbook_runtime.values import convert

Row = dict[str, Any]
_MOMENT, _DAY = timedelta(milliseconds=1), timedelta(days=1)


def completed(
    plan: Plan, query: Query, rows: Sequence[Row], inputs: Mapping[str, Any], now: datetime
) -> list[Row]:
    """Fill in what rows leave out and a real one must have: they are the case's own, and recent."""
    history, types, found = _history(query), dict(query.columns), []
    for position, given in enumerate(rows):
        row = {key.column: inputs.get(key.input) for key in history.same}
        if types[history.time] == "date":
            row[history.time] = (now - _DAY).date()
        else:
            row[history.time] = now - (len(rows) - position) * _MOMENT
        row |= given
        if history.known_at and history.known_at not in row:
            time = convert(row[history.time], "datetime")
            is_a_day = time and types[history.known_at] == "date"
            row[history.known_at] = min(time, now - _DAY).date() if is_a_day else time
        found.append(_usual_decision(plan, row) | row if query.origin == "decisions" else row)
    return found


def misfits(
    query: Query, row: Row, inputs: Mapping[str, Any], now: datetime
) -> Iterator[tuple[str, str]]:
    """Yield each column for which a history would leave a row out, with the reason."""
    history = _history(query)
    for column, name in history.same:
        if inputs.get(name) is None:
            yield column, f"the input `{name}` is null, which finds no rows"
        elif row[column] != inputs[name]:
            yield column, f"its `{column}` differs from the input `{name}`"
    time = row[history.time]
    if time is None:
        yield history.time, f"its `{history.time}` is null"
    elif now - convert(time, "datetime") > timedelta(microseconds=history.within_us):
        yield history.time, "it is older than the history's `within`"
    elif not _is_known(time, now) or (time == now and query.origin != "decisions"):
        yield history.time, f"its `{history.time}` is not before `now`"
    if history.known_at and not _is_known(row[history.known_at], now):
        yield history.known_at, f"by its `{history.known_at}`, it is not yet known"
    own = history.own_row
    if own and row.get(own.column) is not None and row[own.column] == inputs.get(own.input):
        yield own.column, f"by its `{own.column}`, it is the case itself"


def in_time_order(query: Query, rows: Sequence[Row]) -> list[Row]:
    """Sort rows that fit a history as its SQL does."""
    history = _history(query)
    if (own := history.own_row) and all(row.get(own.column) is not None for row in rows):
        rows = sorted(rows, key=lambda row: row[own.column])
    return sorted(rows, key=lambda row: row[history.time])


def _usual_decision(plan: Plan, row: Row) -> Row:
    by_rule = (rule.label for rule in plan.rules if rule.id == row.get("rule"))
    label = row.get("label") or next(by_rule, plan.default_label)
    is_reviewed = any(each.review for each in plan.labels if each.id == label)
    return {"label": label, "route": "review" if is_reviewed else "auto", "tags": ()}


def _is_known(time: date | None, now: datetime) -> bool:
    if isinstance(time, datetime):
        return time <= now
    return time is not None and time < now.date()  # a day is known from the next midnight


def _history(query: Query) -> History:
    assert query.history is not None
    return query.history
