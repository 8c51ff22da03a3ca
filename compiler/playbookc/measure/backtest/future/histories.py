"""What can be wrong with a history, though the compiler bounds it: its labels, and its delay."""

from collections.abc import Iterator
from datetime import timedelta

from playbook_compiler.case_table import all_tried
from playbook_runtime.expressions.tree import walk
from playbook_runtime.expressions.windows import window_of
from playbook_runtime.plan import History, Plan, Query
from playbookc.measure.backtest.future.leak import Leak
from playbookc.measure.backtest.future.tables import Table
from playbookc.project.time_sql import has_time_sql


def _times_of(history: History, table: Table) -> tuple[str, str] | None:
    """Return the table's own names for `time` and `known_at`, if it has both."""
    names = {name.lower(): name for name in table.times}
    time, known_at = (names.get((x or "").lower()) for x in (history.time, history.known_at))
    return (time, known_at) if time and known_at else None


def delays_of(history: History, table: Table) -> list[timedelta]:
    """Return how long each of the first rows took to become known."""
    if not (times := _times_of(history, table)):
        return []
    pairs = zip(*map(table.moments, times), strict=True)
    return [known - happened for happened, known in pairs if happened and known]


def early_labels(query: Query, history: History, table: Table) -> Iterator[Leak]:
    """Find the labels of earlier cases that a history shows from the moment of each."""
    delays = delays_of(history, table)
    is_delayed = history.known_at and (not delays or max(delays) > timedelta(0))
    if is_delayed or not any(case.is_rare for case in table.sample):
        return
    lack = f"its `known_at` is no later than `{history.time}`" if delays else "it has no `known_at`"

    def message(what: str) -> str:
        return (
            f"`{query.id}` sees the future: {what}, and {lack}, so later cases know them at once; "
            f"give `{history.of}` a `known_at` that says when each was found out, however soon"
        )

    if table.holds_only_the_rare:
        what = "its rows are the cases of a rare label, so they are labels themselves"
        yield Leak(query.id, history.time, None, message(what))
    declared = {column.name.lower(): column.name for column in query.columns}
    for name in table.labels(table.columns):
        column = declared.get(name.lower(), name)
        what = f"`{query.id}.{column}` gives away the labels of earlier cases"
        yield Leak(query.id, column, (column,), message(what))


def empty_windows(plan: Plan, query: Query, history: History, table: Table) -> Iterator[str]:
    """Warn of a window that every row has left by the time that it is known."""
    if not (times := _times_of(history, table)) or not (delays := delays_of(history, table)):
        return
    windows = map(window_of, walk(*(rule.condition for rule in all_tried(plan))))
    lengths = {x.length for x in windows if x and x.query == query.id}
    lengths.add(timedelta(microseconds=history.within_us))
    if min(lengths) > min(delays) or not has_time_sql(table.database.dialect):
        return
    # The first rows save most playbooks a scan, but a rare kind of row may be known far sooner.
    shortest = table.shortest_gap(*times)
    if too_short := [length for length in lengths if length <= shortest]:
        yield (
            f"`{query.id}` within {_spelt(max(too_short))} matches nothing, as a window counts "
            f"from `{history.time}`, and rows are known only {_spelt(shortest)} or more after "
            "that; add this delay to the window"
        )


def _spelt(length: timedelta) -> str:
    seconds = int(length.total_seconds())
    units = {"d": 86400, "h": 3600, "m": 60}
    return next(
        (f"{seconds // n}{x}" for x, n in units.items() if seconds >= 2 * n or seconds == n),
        f"{seconds}s",
    )
