"""Finds what a row could not have held at its own time, such as the date of a later refund."""

import re
from collections.abc import Collection
from typing import NamedTuple

from playbookc.author.scaffold.rows import Column, Rows, count_where
from playbookc.author.scaffold.times import Time
from playbookc.project.time_sql import time_sql
from playbookc.reports.figures import counted

# The data shows that a time is later than its row. Only its name can say that this is meant.
_PLANNED = re.compile(
    r"expir(y|es|ation)|(^|_)(exp|due|eta)($|_)|valid_(until|to|thr)|scheduled_for|deadline|renews"
    r"|(requested|wanted|promised|planned|expected|estimated|scheduled|preferred)_(?!at$|on$)"
)
_STORED = re.compile("creat|ingest|insert|receiv|written|load|record|stored|logged")
_STATE = re.compile("status|state$|stage|outcome|result|label|verdict")
_FEW_VALUES = 10


class Later(NamedTuple):
    """A time that comes after another in `ahead` of the rows. It is in `filled` of them."""

    time: Time
    ahead: int
    filled: int
    rows: int

    @property
    def is_planned(self) -> bool:
        """Whether it is known in advance, as an expiry is."""
        return bool(_PLANNED.search(self.time.column.alias))

    @property
    def is_when_stored(self) -> bool:
        """Whether it says when each row was written."""
        return self.filled == self.rows and bool(_STORED.search(self.time.column.alias))


def later_than(rows: Rows, own: Time, times: list[Time]) -> list[Later]:
    """Return each of the times that comes after `own` in some row."""
    spell, found = time_sql(rows.dialect), []
    start, timed = own.column.sql, f"WHERE {own.column.sql} IS NOT NULL"
    for time in (each for each in times if each != own):
        value = spell.comparable.format(time.column.sql)
        total, filled, ahead, on_the_day = rows.counts(
            "COUNT(*)",
            f"COUNT({value})",
            count_where(f"{value} > {spell.comparable.format(start)}"),
            count_where(f"{value} = {spell.comparable.format(spell.day.format(start))}"),
            rest=timed,
        )
        # A date hides its hour. One that only some rows have, on their own day, may be later.
        if time.column.type == "date" and not ahead and on_the_day == filled < total:
            ahead = filled
        if ahead:
            found.append(Later(time, ahead, filled, total))
    return found


def leave_out_later(rows: Rows, own: Time, later: list[Later], kept: Collection[Column]) -> None:
    """Take those times out of `rows`, with what is filled in together with them, but for `kept`."""
    for each in later:
        time = each.time.column
        why = f": it is later than {own.column.shown} in {counted(each.ahead, 'row')}"
        rows.leave_out(time.name, f"{why}, so it was not known then")
        rows.columns = [x for x in rows.columns if x not in each.time.parts]
    for each in later:
        leave_out_companions(rows, each.time.column, own, kept)


def leave_out_companions(rows: Rows, time: Column, own: Time, kept: Collection[Column]) -> None:
    """Take out of `rows` each column that tells whether a row has this later time."""
    others = [x for x in rows.columns if x not in (*kept, *own.parts)]
    mark = f"{time.sql} IS NOT NULL"
    for column in only_with(rows, mark, others):
        if is_a_copy(rows, column, mark) or _STATE.search(column.alias):
            rows.leave_out(column.name, f": it is filled in together with {time.shown}")
            rows.columns.remove(column)
        else:
            rows.notes.append(parting_note(column, f"which rows have {time.shown}"))


def is_a_copy(rows: Rows, column: Column, mark: str, kinds: int = 2) -> bool:
    """Say whether a column from `only_with` says no more than which of `kinds` a row is.

    It does if it has a value for each kind, or is empty or zero in the unmarked rows. Any other
    may be a real signal, as a country or an amount is.
    """
    value = column.sql
    usual = rows.ask(value, rest=f"WHERE {value} IS NOT NULL AND NOT ({mark}) GROUP BY 1", most=20)
    if not any(cell for (cell,) in usual):
        return True
    return rows.counts(f"COUNT(DISTINCT {value})")[0] <= kinds


def parting_note(column: Column, what: str) -> str:
    """Return what the user is told of a column from `only_with` that is no copy."""
    return f"{column.shown} tells exactly {what}, and is kept; if it is filled in later, remove it"


def only_with(rows: Rows, mark: str, columns: list[Column]) -> list[Column]:
    """Return the columns that are filled in only in rows that meet the condition `mark`.

    So too those that have other values in just those rows, as a status does.
    """
    total, marked = rows.counts("COUNT(*)", count_where(mark))
    if marked in (0, total):
        return []
    found = []
    for column in columns:
        value = column.sql
        filled, inside = rows.counts(
            count_where(f"{value} IS NOT NULL"), count_where(f"{value} IS NOT NULL AND {mark}")
        )
        if filled == inside:
            # A rare column may lie within the marked rows by chance.
            if filled == marked or (marked / total) ** filled < 0.05:
                found.append(column)
        elif not column.is_list and _parts_rows(rows, value, mark, total - marked):
            found.append(column)
    return found


def _parts_rows(rows: Rows, value: str, mark: str, unmarked: int) -> bool:
    """Say whether the unmarked rows have a few values, and the marked ones none of those."""
    values, inside, outside = rows.counts(
        f"COUNT(DISTINCT {value})",
        f"COUNT(DISTINCT CASE WHEN {mark} THEN {value} END)",
        f"COUNT(DISTINCT CASE WHEN NOT ({mark}) THEN {value} END)",
    )
    are_few = outside == 1 or values <= _FEW_VALUES
    return are_few and inside > 0 and inside + outside == values and unmarked >= 5 * outside


class Bounds(NamedTuple):
    """When a row happened, when it became known if that is later, and its planned times."""

    time: Time
    known_at: Time | None
    planned: list[Column]


def bounds_of(rows: Rows, times: list[Time], like: str, kept: Collection[Column]) -> Bounds:
    """Choose the times that bound a related table, and take out of `rows` what is later still.

    Of times that are as good, one that is called `like` is taken for when a row happened.
    """
    filled = dict(zip(times, rows.counts(*(f"COUNT({x.column.sql})" for x in times)), strict=True))
    usual = [x for x in times if 2 * filled[x] > max(filled.values())] or times
    usual = [x for x in usual if not _PLANNED.search(x.column.alias)] or usual
    after = {
        x: [each.time for each in later_than(rows, x, usual) if not each.is_planned] for x in usual
    }
    time = min(
        usual, key=lambda x: (x.column.alias != like, -len(after[x]), x.column.type == "date")
    )
    # The row is taken to be there only once the last of its usual times has come.
    known_at = min(after[time], key=lambda x: (-filled[x], len(after[x])), default=None)
    later = later_than(rows, known_at or time, [x for x in times if x != time])
    own = (*kept, *time.parts)
    leave_out_later(rows, known_at or time, [x for x in later if not x.is_planned], own)
    return Bounds(time, known_at, [x.time.column for x in later if x.is_planned])
