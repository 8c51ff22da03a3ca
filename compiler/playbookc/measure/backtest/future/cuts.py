"""Chooses the ways in which to put a table back as it was at a case's clock."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from playbook_runtime.plan import Query, Slot
from playbookc.measure.backtest.future.asking import Parts
from playbookc.measure.backtest.future.statement import Reference, Statement
from playbookc.measure.backtest.future.tables import ALIAS, Table, is_named_like_an_outcome
from playbookc.measure.backtest.future.times import meaning_of, plain_name

Kind = Literal[
    "later",  # drops the rows that came after the clock
    "same day",  # drops those of the clock's day, which may have come after it
    "own row",  # drops those at the very clock
    "filled in",  # blanks a time after the clock, and whatever was set with it
    "label",  # blanks the labels that nobody could have known yet
    "label row",  # drops the rows that are themselves such labels
    "perhaps later",  # drops rows by a time that may or may not be when they came
    "changed",  # drops the rows that were changed after the clock
]
_SOONEST_LABEL = timedelta(hours=23)  # so that a query may wait for just a day
_MOSTLY = 0.9


class Cut(NamedTuple):
    """One change to one table. If a query's rows then differ, it read what was taken away."""

    kind: Kind
    place: Reference
    table: Table
    time: str  # the column that says which rows
    blanked: Mapping[str, Any] = {}  # columns and their values before; with none, the rows go
    is_local: bool = False  # its times may be those of any zone, and so up to a day ahead

    def start(self, now: datetime) -> datetime:
        """Return the time from which rows are changed."""
        form = self.table.times[self.time]
        if self.kind == "same day":
            return form.after(now) if now == form.midnight(now) else form.midnight(now)
        if self.kind == "own row":
            return now
        if self.kind in ("label", "label row") and self.time == self.table.clock:
            return now - _SOONEST_LABEL
        return form.after(now) + (timedelta(days=1) if self.is_local else timedelta(0))


def cuts_of(query: Query, statement: Statement, place: Reference, table: Table) -> Iterator[Cut]:
    """Yield the cuts that could change what a query reads of a table."""
    history = query.history
    clocks = [x.lower() for x in (history.time, history.known_at) if x] if history else []
    by_compiler = statement.behind(place, clocks)  # which bounds them
    times = [name for name in table.times if name.lower() not in query.known_ahead]
    # The latest first, since a bound on that one mends the others too.
    times.sort(key=lambda name: -sum(table.is_later(name, other) for other in table.times))
    for name in times:
        form, meaning = table.times[name], meaning_of(name)
        if not form.is_sortable or name.lower() in by_compiler:
            continue
        bound, is_used = statement.bound(place, name), bool(statement.uses(place, name))
        if history:  # its own columns are judged by its rows, which say more
            is_used = is_used and name.lower() not in {x.name.lower() for x in query.columns}
        if bound and not form.is_days:
            if bound == "<=" and table.clock == name:
                yield Cut("own row", place, table, name)
        elif _says_when_rows_came(table, name, is_used):
            yield Cut("later", place, table, name, is_local=statement.is_local(place, name))
            if form.is_days:
                if statement.is_compared(place, name) and not table.is_the_day_of_another(name):
                    yield Cut("same day", place, table, name)
            elif not history and table.clock == name:
                yield Cut("own row", place, table, name)
        elif meaning != "planned":
            is_always_there = table.filled(name) == 1
            if meaning == "unknown" and is_always_there and statement.is_awaited(place, name):
                continue
            others = table.set_with(name)
            others = {
                x: before for x, before in others.items() if _is_read(query, statement, place, x)
            }
            if is_used or others:
                yield Cut("filled in", place, table, name, {name: table.blank(name), **others})
            if meaning == "stamp" and not history:
                yield Cut("changed", place, table, name)
            elif _may_say_when_rows_came(table, name) and not query.required:
                yield Cut("perhaps later", place, table, name)
    if not history:
        yield from _label_cuts(query, statement, place, table)


def cut_table(cuts: Sequence[tuple[Cut, Slot]]) -> Parts:
    """Return the subquery that stands for one table. Each slot has its cut's start."""
    place, table = cuts[0][0].place, cuts[0][0].table
    items: Parts = []
    for column in table.columns:
        branches: Parts = []
        for cut, start in cuts:
            if column in cut.blanked:
                value = table.database.literal(cut.blanked[column])
                branches += [f" WHEN {table.cell(cut.time)} >= ", start, f" THEN {value}"]
        cell = table.cell(column)
        items += [", CASE", *branches, f" ELSE {cell} END"] if branches else [f", {cell}"]
        items.append(f" AS {table.database.quoted(column)}")
    items[0] = str(items[0]).removeprefix(", ")
    parts: Parts = ["(SELECT ", *items, f" FROM {place.sql} AS {ALIAS}{place.final} WHERE 1 = 1"]
    for cut, start in cuts:
        if not cut.blanked:
            cell = table.cell(cut.time)
            parts += [f" AND ({cell} IS NULL OR {cell} < ", start, ")"]
    return [*parts, ")"]


def _is_read(query: Query, statement: Statement, place: Reference, column: str) -> bool:
    return column.lower() not in query.known_ahead and bool(statement.uses(place, column))


def _says_when_rows_came(table: Table, name: str, is_used: bool) -> bool:
    """Say whether a row was surely not there before this time of its own."""
    meaning, filled = meaning_of(name), table.filled(name)
    if meaning == "planned" or filled < 0.5:
        return False
    rivals = [
        other
        for other in table.times
        if other != name and meaning_of(other) != "planned" and table.filled(other) >= _MOSTLY
    ]
    if meaning == "stamp":  # with no other time, a query that goes by it picks among versions
        return is_used and not rivals
    if filled >= _MOSTLY and not any(table.is_later(name, other) for other in rivals):
        return True
    if table.holds_the_cases:  # whose other times are what became of them
        return name == table.clock
    # As in `refunds.refunded_at`, or `chargebacks.chargeback_date`.
    stem = plain_name(table.name).split("_")[-1].removesuffix("s")[:6]
    is_namesake = len(stem) > 2 and plain_name(name).startswith(stem)
    is_namesake &= meaning != "step" or name.count("_") < 2  # not `orders.order_shipped_at`
    is_named_so = is_namesake or meaning in ("storing", "arrival")
    return is_named_so and (bool(rivals) or filled >= _MOSTLY)


def _may_say_when_rows_came(table: Table, name: str) -> bool:
    meaning, filled = meaning_of(name), table.filled(name)
    if meaning == "storing":
        return filled >= _MOSTLY
    # A step that no row is still waiting for may be what makes a row, as in a table of refunds.
    return filled >= (1 if meaning == "step" else 0.5) and not table.holds_the_cases


def _label_cuts(
    query: Query, statement: Statement, place: Reference, table: Table
) -> Iterator[Cut]:
    """Yield a cut for each column that is read, and that holds the labels of the cases.

    A label is never known ahead, so that header clears none of these.
    """
    if not any(case.is_rare for case in table.sample):
        return
    dates = [x for x in table.times if meaning_of(x) != "planned"]
    if len(dates) == 1 and table.clock == dates[0] and table.holds_only_the_rare:
        yield Cut("label row", place, table, dates[0])
    # A column of many values is no label, and most queries read no other, which saves a scan.
    few = [
        name
        for name in table.columns
        if name not in table.times
        and statement.uses(place, name)
        and (
            is_named_like_an_outcome(name)
            or table.may_hold_labels(name)
            or _holds_labels(table, name)
        )
    ]
    for name in table.labels(few) if few else ():
        clock = table.clock
        assert clock is not None
        later = [x for x in table.times if x != clock and table.times[x].is_sortable]
        cut_by = [x for x in later if not {name.lower(), x.lower()} & {*query.known_ahead}]
        if not any(name in table.set_with(x) for x in cut_by):  # or else that time's cut has it
            known = [x for x in later if meaning_of(x) == "arrival" and table.is_later(x, clock)]
            yield Cut("label", place, table, known[0] if known else clock, {name: None})


def _holds_labels(table: Table, column: str) -> bool:
    labels = {case.label.lower() for case in table.sample if case.label}
    return any(str(row[column]).lower() in labels for row in table.rows)
