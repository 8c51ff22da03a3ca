"""Reads a table's times, however they are stored: in two columns, as numbers or as midnights."""

import re
from contextlib import suppress
from typing import NamedTuple

from playbook_compiler.sqlgen.dialects import has_loose_types
from playbook_runtime.adapters.files.dates import epoch_digits, is_recent_epoch, read_time
from playbook_runtime.errors import EvidenceError, PlaybookError, shorten
from playbookc.author.scaffold.cells import is_number, is_time, odd_cell, share_of
from playbookc.author.scaffold.rows import Column, Rows, literal
from playbookc.project.time_sql import SQLITE_TIME, time_sql

_TIME_OF_DAY = re.compile(r"(?i)([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?")
_NAMED_AS_TIME = re.compile(r"(?i)time|date|hour|(^|_)(at|on|ts|created|updated)$")
_NAMED_AS_ZONE = re.compile(r"zone|(^|_)tz($|_)|offset")
_YEAR = 366 * 86400  # seconds
_UNITS = {0: "seconds", 3: "milliseconds", 6: "microseconds", 9: "nanoseconds"}
# Hours ahead of UTC. CST, IST and BST are missing because each stands for several zones.
_ZONES = {
    "UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9, "AKDT": -8,
    "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4,
}  # fmt: skip


class NotATimeError(PlaybookError):
    """A column that is to give times holds numbers that do not count from 1970."""

    def __init__(self, table: str, column: str) -> None:
        super().__init__(
            f"{shorten(column)} holds numbers, not times; for a data file, add "
            f'`{column} = "epoch"` to the `types` of its `[files]` setting, and for a database, '
            "make a view that converts it"
        )
        self.table = table
        self.column = column


class Time(NamedTuple):
    """A time of each row. `column` has the SQL that gives it, from the stored `parts`."""

    column: Column
    parts: tuple[Column, ...]


def read_times(rows: Rows, wanted: list[Column], others: list[Column]) -> list[Time]:
    """Return all of a table's times. The `wanted` columns must be among them, and `others` not.

    A column that is mostly times, but cannot be read so, is taken out of `rows`.
    """
    has_counts = any(each.type in ("integer", "float") for each in wanted)
    times: list[Time] = []
    for column in [each for each in rows.columns if each not in others]:
        if column.is_time:
            times.append(_stored_time(rows, column, column in wanted))
        elif column.type in ("integer", "float"):
            may_count = has_counts and not column.alias.endswith("id")
            is_likely = column in wanted or may_count or _NAMED_AS_TIME.search(column.alias)
            may_be_time = is_likely or _is_near(rows, column, wanted)
            if may_be_time and (counted := _since_1970(rows, column)):
                times.append(Time(_as_days(rows, counted), (column,)))
        elif column.type == "string" and column not in wanted:
            _vet_text(rows, column)
    for column in wanted:
        if not any(column in time.parts for time in times):
            raise _no_time(rows, column)
    return times


def time_of(times: list[Time], stored: Column) -> Time:
    """Return the time that a stored column is part of."""
    return next(time for time in times if stored in time.parts)


def _no_time(rows: Rows, column: Column) -> PlaybookError:
    if column.type in ("integer", "float"):
        return NotATimeError(rows.table.name, column.name)
    if share_of(rows, column, is_time):
        if cell := odd_cell(rows, column, is_time):
            return PlaybookError(f"{column.shown} has {cell}, which is no time; mend or empty it")
        return PlaybookError(
            f"{column.shown} holds its times as text; write them all like 2026-01-31T09:30:00Z, "
            "or convert them in a view"
        )
    first = next(iter(rows.sample(column.sql, 1)), None)
    found = "it is empty" if first is None else f"its first value is {shorten(first)}"
    return PlaybookError(f"{column.shown} holds no times like 2026-01-31 09:30; {found}")


def _vet_text(rows: Rows, column: Column) -> None:
    """Tell of text that only a few cells keep from being times or numbers."""
    if share_of(rows, column, lambda cell: bool(read_time(cell))) >= 0.5:
        cell = odd_cell(rows, column, is_time)
        why = f"it has {cell}, which is no time" if cell else "it holds its times as text"
        rows.leave_out(column.name, f": {why}, so nothing shows whether it was filled in later")
        rows.columns.remove(column)
    elif share_of(rows, column, is_number) >= 0.8 and (
        cell := odd_cell(rows, column, lambda each: is_number(each) or each.isdigit())
    ):
        rows.notes.append(f"{column.shown} is text and not numbers, as it has {cell}")


def _stored_time(rows: Rows, stored: Column, is_wanted: bool) -> Time:
    column = stored
    if has_loose_types(rows.dialect):
        unread = f"WHERE {stored.sql} IS NOT NULL AND JULIANDAY({stored.sql}) IS NULL LIMIT 1"
        for (cell,) in rows.ask(stored.sql, rest=unread) if is_wanted else ():
            problem = f"{stored.shown} has {shorten(cell)}, which is no time"
            raise PlaybookError(f"{problem}; mend it, or make it null")
        if rows.has(f"{stored.sql} GLOB '*:*[+-]*' AND {stored.sql} NOT LIKE '%+00:00'"):
            column = stored._replace(sql=SQLITE_TIME.format(stored.sql))  # text with an offset
    days = _as_days(rows, column)
    return (days.type == "date" and _joined(rows, stored, days)) or Time(days, (stored,))


def _as_days(rows: Rows, column: Column) -> Column:
    """Return a column of midnights as dates, as its rows may be of any hour of their day."""
    spell = time_sql(rows.dialect)
    day = spell.day.format(column.sql)
    differs = f"{spell.comparable.format(day)} <> {spell.comparable.format(column.sql)}"
    if column.type == "date" or rows.has(differs) or not rows.sample(column.sql, 1):
        return column
    rows.notes.append(
        f"{column.shown} of {rows.shown} is always at midnight, so it is read as days"
    )
    return column._replace(type="date", sql=day)


def _is_near(rows: Rows, column: Column, wanted: list[Column]) -> bool:
    """Say whether numbers, if they count from 1970, all fall within a year of the clock's times."""
    clock = next((each for each in wanted if each.is_time), None)
    if clock is None or column.alias.split("_")[-1] == "id":
        return False
    seconds, count = time_sql(rows.dialect).seconds.format(clock.sql), f"NULLIF({column.sql}, 0)"
    ends = rows.ask(f"MIN({count})", f"MAX({count})", f"MIN({seconds})", f"MAX({seconds})")[0]
    if None in ends or (digits := epoch_digits(str(ends[0]))) is None:
        return False
    low, high, first, last = map(float, ends)
    return bool(first - _YEAR < low / 10**digits and high / 10**digits < last + _YEAR)


def _since_1970(rows: Rows, column: Column) -> Column | None:
    # Programs write 0 for a time that has not come.
    count = f"NULLIF({column.sql}, 0)" if rows.has(f"{column.sql} = 0") else column.sql
    ends = [str(each) for each in rows.ask(f"MIN({count})", f"MAX({count})")[0]]
    digits = epoch_digits(ends[0])
    if not all(map(is_recent_epoch, ends)) or digits is None or digits != epoch_digits(ends[1]):
        return None
    rows.notes.append(f"{column.shown} is read as the {_UNITS[digits]} since 1970")
    sql = time_sql(rows.dialect).from_count.format(count, 10**digits)
    return column._replace(type="datetime", sql=sql.replace(f"{count} / 1)", f"{count})"))


def _joined(rows: Rows, stored: Column, days: Column) -> Time | None:
    """Join a column of days to the time of day that goes with it, if there is one."""
    if (hours := _time_of_day(rows, stored)) is None:
        return None
    text = hours.sql
    has_halves = rows.has(f"LOWER({text}) LIKE '%m'")
    halves = time_sql(rows.dialect).halves
    if has_halves and halves:
        text = halves.format(text)
    sql, is_read = time_sql(rows.dialect).joined.format(days.sql, text), False
    if halves or not has_halves:
        with suppress(EvidenceError):
            both = f"{days.sql} IS NOT NULL AND {hours.sql} IS NOT NULL"
            is_read = not rows.has(f"{both} AND ({sql}) IS NULL") and bool(rows.ask(f"MAX({sql})"))
    if not is_read:
        cell = odd_cell(rows, hours, _is_time_of_day)
        why = f"it has {cell}" if cell else "it is not written like 21:30:00"
        rows.notes.append(
            f"{hours.shown} is not read as the time of day of {days.shown}, as {why}; "
            "until that is mended, rows are known only by their day"
        )
        return Time(days, (stored, hours))
    rows.notes.append(f"{days.shown} is joined to its time of day, {hours.shown}")
    return Time(days._replace(type="datetime", sql=_in_utc(rows, sql)), (stored, hours))


def _is_time_of_day(cell: str) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(cell.strip()))


def _time_of_day(rows: Rows, days: Column) -> Column | None:
    """Return the column that is named like the days, or else the one that comes next."""
    texts = [each for each in rows.columns if each.type == "string"]
    twin = re.sub("date|day", "time", days.alias)
    is_alone = sum(each.is_time for each in rows.columns) == 1
    after = rows.columns[rows.columns.index(days) + 1 :][:1]
    likely = [
        *(x for x in texts if x.alias == twin),
        *(x for x in texts if x in after and not re.search("duration|length", x.alias)),
        *(x for x in texts if is_alone and re.fullmatch("(local_)?time(_of_day)?|hour", x.alias)),
    ]
    return next((x for x in likely if share_of(rows, x, _is_time_of_day) > 0.5), None)


def _in_utc(rows: Rows, local: str) -> str:
    """Take away the offset that the table's column of zones gives, if it has one."""
    zones = [x for x in rows.columns if x.type == "string" and _NAMED_AS_ZONE.search(x.alias)]
    if not zones:
        return local
    zone = zones[0]
    offsets = {x: _offset(x or "") for (x,) in rows.ask(zone.sql, rest=f"GROUP BY {zone.sql}")}
    offsets.pop(None, None)
    if unknown := sorted(name for name, offset in offsets.items() if offset is None):
        rows.notes.append(
            f"{zone.shown} is not used, as {shorten(unknown[0])} gives no certain offset; times "
            "are taken for UTC unless you set `time_zone`"
        )
    if unknown or not any(offsets.values()):
        return local
    rows.notes.append(f"times are in the zone that {zone.shown} names, or in UTC if it is empty")
    choices = (
        f"WHEN {literal(x, rows.dialect)} THEN {-(offsets[x] or 0)}" for x in sorted(offsets)
    )
    minutes = f"(CASE {zone.sql} {' '.join(choices)} ELSE 0 END)"
    return time_sql(rows.dialect).plus.format(local, minutes, "MINUTE")


def _offset(zone: str) -> int | None:
    """Return the minutes by which a zone is ahead of UTC."""
    zone = zone.strip().upper()
    if found := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?", zone):
        minutes = 60 * int(found[2]) + int(found[3] or 0)
        return -minutes if found[1] == "-" else minutes
    return 60 * _ZONES[zone] if zone in _ZONES else None
