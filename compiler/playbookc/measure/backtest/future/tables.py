"""What a few of a table's rows say of it: its times, and whether it holds the cases."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from math import comb
from typing import Any

from playbook_runtime.plan import Query, Slot
from playbookc.measure.backtest.future.asking import Database, Parts, Row
from playbookc.measure.backtest.future.sample import Subject
from playbookc.measure.backtest.future.times import (
    Form,
    form_of,
    is_blank,
    meaning_of,
    plain_name,
)
from playbookc.project.time_sql import time_sql

ALIAS = "pb_table"
_FIRST_ROWS, _RARE_ROWS, _OWN_ROWS = 500, 100, 5000
_FEW = 5
_ODDS = 1000  # against a column that matches the labels by chance
_NAME_OF_A_STATE = re.compile(r"(?i)status|state|stage|outcome|result|label|verdict")
_NAME_OF_AN_OUTCOME = re.compile(r"fraud|label|charge_?d?_?back|refund|disput|spam|abus|verdict")


class Table:
    """A table, a view or a history's SELECT. Nothing is asked until it is needed."""

    def __init__(
        self, database: Database, query: Query, sql: str, name: str, sample: Sequence[Subject]
    ) -> None:
        self.database, self.sql, self.name = database, sql, name
        self._query, self.sample = query, sample

    def cell(self, column: str) -> str:
        """Return SQL for a column."""
        return f"{ALIAS}.{self.database.quoted(column)}"

    @cached_property
    def rows(self) -> list[Row]:
        """Its first rows, which cost no scan."""
        return self._select([], {}, _FIRST_ROWS)

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0]) if self.rows else []

    def blank(self, column: str) -> str | int | None:
        """Return what a column holds for a time that has not come: empty text, 0 or null."""
        cells = (row[column] for row in self.rows)
        return next((x for x in cells if x in ("", 0) and type(x) in (str, int)), None)

    @cached_property
    def _varied_rows(self) -> list[Row]:
        """Those, and some for each column that they seldom fill, such as a refund's time."""
        found = list(self.rows)
        for column in self.columns if len(found) == _FIRST_ROWS else ():
            cells = [row[column] for row in self.rows]
            blank = self.blank(column)
            if sum(not is_blank(x) and x != blank for x in cells) < _FEW:
                test = "IS NOT NULL" if blank is None else f"<> {self.database.literal(blank)}"
                found += self._select([f" WHERE {self.cell(column)} {test}"], {}, _RARE_ROWS)
        return found

    @cached_property
    def times(self) -> dict[str, Form]:
        """The columns that hold times."""
        rows, zone, clocks = self._varied_rows, self.database.zone, [x.now for x in self.sample]
        forms = {x: form_of(x, [row[x] for row in rows], zone, clocks) for x in self.columns}
        return {name: form for name, form in forms.items() if form}

    @property
    def is_dated(self) -> bool:
        """Whether it has a time that can say when a row came, as an expiry cannot."""
        return any(meaning_of(name) != "planned" for name in self.times)

    def may_hold_labels(self, column: str) -> bool:
        """Say whether most of the first rows have one value here, as they would of a label."""
        commonest = Counter(repr(row[column]) for row in self.rows).most_common(1)[0][1]
        return 2 * commonest >= len(self.rows)

    def moments(self, column: str) -> list[datetime | None]:
        """Return a column's time in each of the first rows."""
        return [self.times[column].read(row[column]) for row in self.rows]

    def filled(self, column: str) -> float:
        """Return the share of rows that have a time in this column."""
        return sum(map(bool, self.moments(column))) / len(self.rows)

    def is_later(self, column: str, other: str) -> bool:
        """Say whether a column's time is most often after another's."""
        pairs = zip(self.moments(column), self.moments(other), strict=True)
        signs = Counter(a > b for a, b in pairs if a and b and a != b)
        return signs[True] > signs[False]

    def shortest_gap(self, start: str, end: str) -> timedelta:
        """Return the least time from one column to another in any row. Some row must have both."""
        seconds = time_sql(self.database.dialect).seconds.format
        gap = f"MIN({seconds(self.cell(end))} - {seconds(self.cell(start))})"
        select = f"SELECT {gap} AS pb_gap FROM {self.sql} AS {ALIAS}"
        [row] = self.database.rows(self._query, [select], {}, 1)
        [least] = row.values()
        return timedelta(seconds=round(least or 0))

    def is_the_day_of_another(self, column: str) -> bool:
        """Say whether a column of days only repeats a finer time, as that of a partition does."""
        form, days = self.times[column], self.moments(column)
        return any(
            days == [each and form.midnight(each) for each in self.moments(other)]
            for other, own in self.times.items()
            if not own.is_days
        )

    def set_with(self, column: str) -> dict[str, Any]:
        """Return the columns that get their values when this time does."""
        form, rows = self.times[column], self._varied_rows
        found = set_together(rows, [bool(form.read(row[column])) for row in rows], column)
        inputs = self.sample[0].parameters  # which a case has from the start
        return {name: before for name, before in found.items() if plain_name(name) not in inputs}

    @cached_property
    def _own(self) -> tuple[str | None, dict[int, list[Row]]]:
        """The column that has the cases' clocks, and their rows by their place in the sample."""
        forms = {name: form for name, form in self.times.items() if form.is_sortable}
        parts: Parts = []
        values: dict[str, Any] = {}
        for name, form in forms.items():
            clocks = [
                x.now for x in self.sample if not form.is_days or x.now == form.midnight(x.now)
            ]
            if clocks:
                parts += [" OR " if parts else " WHERE "]
                parts += self._among(name, form.type, map(form.write, clocks), values)
        rows = self._select(parts, values, _OWN_ROWS) if parts else []
        found: dict[str | None, dict[int, list[Row]]] = {None: {}}
        for name, form in forms.items():
            by_time = defaultdict(list)
            for row in rows:
                by_time[form.read(row[name])].append(row)
            found[name] = {
                at: own
                for at, case in enumerate(self.sample)
                if (own := [row for row in by_time[case.now] if _is_of(row, case)])
            }
        return max(found.items(), key=lambda each: len(each[1]))

    @property
    def clock(self) -> str | None:
        """The column in which some cases have a row at their very clock."""
        return self._own[0]

    @property
    def own_rows(self) -> dict[int, list[Row]]:
        return self._own[1]

    @property
    def holds_the_cases(self) -> bool:
        """Whether it has a row for cases of every kind, and not just for those that went wrong."""
        usual = [at for at, case in enumerate(self.sample) if not case.is_rare]
        tried = usual or range(len(self.sample))
        return 2 * sum(at in self.own_rows for at in tried) > len(tried)

    def is_a_key(self, column: str, slot: Slot) -> bool:
        """Say whether most cases find a row by this column, and none finds two."""
        values: dict[str, Any] = {}
        given = (case.parameters[slot.name] for case in self.sample)
        parts = [" WHERE ", *self._among(column, slot.type, given, values)]
        found = [row[column] for row in self._select(parts, values, len(self.sample) + 1)]
        return len(values) / 2 < len(found) == len(set(found))

    @cached_property
    def holds_only_the_rare(self) -> bool:
        """Whether just the cases of a rare label have a row, so that a row is itself a label."""
        marks = [(at in self.own_rows, x.is_rare) for at, x in enumerate(self.sample) if x.label]
        return _gives_away(marks, is_suspect=bool(_NAME_OF_AN_OUTCOME.search(self.name.lower())))

    def labels(self, columns: Iterable[str]) -> list[str]:
        """Return those of the columns whose value in a case's own row gives its label away."""
        pairs = [
            (rows[0], self.sample[at])
            for at, rows in self.own_rows.items()
            if len(rows) == 1 and self.sample[at].label
        ]
        usual_rows = [row for row, case in pairs if not case.is_rare]
        found = []
        for name in columns if usual_rows else ():
            is_suspect = is_named_like_an_outcome(name) or all(
                str(row[name]).lower() == str(case.label).lower() for row, case in pairs
            )
            # The case has an input in hand when it is decided, so that is no hindsight.
            if plain_name(name) not in pairs[0][1].parameters:
                usual = Counter(repr(row[name]) for row in usual_rows).most_common(1)[0][0]
                marks = [(repr(row[name]) != usual, case.is_rare) for row, case in pairs]
                found += [name] if _gives_away(marks, is_suspect) else []
        return found

    def _among(self, column: str, kind: Any, given: Iterable[Any], values: dict[str, Any]) -> Parts:
        """Return the test that a column has one of these values, which are added to `values`."""
        parts: Parts = []
        for at, value in enumerate(dict.fromkeys(given)):
            name = f"pb_{kind}_{at}"
            if values.get(name, value) != value:  # or else two columns share the parameter
                name += f"_{len(values)}"
            values[name] = value
            parts += [", ", Slot("parameter", name, kind)]
        return [f"{self.cell(column)} IN (", *parts[1:], ")"]

    def _select(self, where: Parts, values: dict[str, Any], most: int) -> list[Row]:
        parts = [f"SELECT * FROM {self.sql} AS {ALIAS}", *where]
        return self.database.rows(self._query, parts, values, most)


def is_named_like_an_outcome(name: str) -> bool:
    """Say whether a name speaks of something that is only found out afterwards."""
    return bool(_NAME_OF_AN_OUTCOME.search(plain_name(name)))


def set_together(rows: Sequence[Row], is_set: Sequence[bool], but: str) -> dict[str, Any]:
    """Return the columns that have one value in the rows that are not set, and others in the rest.

    Each comes with that one value. So `refund_amount` and `is_refunded` go with `refunded_at`.
    """
    before = [row for row, mark in zip(rows, is_set, strict=True) if not mark]
    after = [row for row, mark in zip(rows, is_set, strict=True) if mark]
    if len(before) < 2 or not after:
        return {}
    found = {}
    for name, value in before[0].items():
        if name == but or any(row[name] != value for row in before):
            continue
        changed = sum(row[name] != value for row in after)
        # A usual country may be the same in the rest by chance, so it must part the rows exactly.
        is_exact = changed == len(after) and comb(len(rows), changed) >= _ODDS
        if is_exact or ((not value or _NAME_OF_A_STATE.search(name)) and 2 * changed > len(after)):
            found[name] = value
    return found


def _is_of(row: Row, case: Subject) -> bool:
    """Say whether a row at a case's clock is about that case, as its inputs have it."""
    given = {name: x for name, x in case.parameters.items() if type(x) in (str, int)}
    cells = {plain_name(name): str(cell) for name, cell in row.items()}
    if shared := given.keys() & cells.keys():
        return all(cells[name] == str(given[name]) for name in shared)
    return any(str(value) in cells.values() for value in given.values())


def _gives_away(marks: Collection[tuple[bool, bool]], is_suspect: bool) -> bool:
    """Say whether a mark is on the rare cases alone. Each pair has the mark, and the rarity.

    A strong signal is no leak, so it must be on nearly all of them, unless its name tells on it.
    """
    counts = Counter(marks)
    right, wrong, missed = counts[True, True], counts[True, False], counts[False, True]
    is_exact = 50 * wrong <= right and missed <= (2 * right if is_suspect else right / 50)
    odds = comb(len(marks), right) / comb(right + missed, right)
    return is_exact and odds >= (_FEW if is_suspect else _ODDS)
