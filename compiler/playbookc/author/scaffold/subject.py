"""Finds the table of cases, and the columns that the user named in it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from playbook_compiler.checker.definitions import KEYWORDS
from playbook_compiler.checker.functions import FUNCTIONS
from playbook_compiler.documents.fields import FLOATING
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.sql.names import usable_name
from playbookc.author.scaffold.column_sql import column_sql
from playbookc.author.scaffold.columns import read_rows
from playbookc.author.scaffold.later import Later, later_than, leave_out_later
from playbookc.author.scaffold.rows import Column, Rows, cast, free_name, some
from playbookc.author.scaffold.times import Time, read_times, time_of
from playbookc.engines.inspector import Table
from playbookc.inputs.selected import select

# Names that a query cannot have.
TAKEN = {*KEYWORDS, *FLOATING, *FUNCTIONS, "true", "false", "null", "now", "input"}
MOST_TABLES = 12


class NotAnIdError(PlaybookError):
    """A column that is to give ids holds neither text nor whole numbers."""

    def __init__(self, column: Column) -> None:
        super().__init__(f"{column.shown} cannot be an id: it holds {column.type} values")
        self.column = column.name


class Given(NamedTuple):
    """What the user said of the table of cases. `entities` imply `events`.

    `label_names` has what to call each label of the data, with the default first.
    """

    table: str | None
    id: str
    label: str | None
    time: str | None
    events: bool = False
    entities: tuple[str, ...] = ()
    label_delay: timedelta | None = None
    label_time: str | None = None
    label_names: Mapping[str, str] = {}
    left_out: tuple[str, ...] = ()  # columns that no rule may read


@dataclass
class Subject:
    """The table of cases. `later` has its times that come after the clock."""

    id: str
    rows: Rows
    key: Column
    label: Column | None
    entities: list[Column]
    times: list[Time]
    clock: Time | None
    label_time: Time | None
    later: list[Later]
    unwanted: list[Column]

    @property
    def named(self) -> list[Column]:
        """The columns that the user named, and that stay whatever they hold."""
        return [self.key, *self.entities, *filter(None, [self.label])]

    @property
    def planned(self) -> list[Column]:
        """The times that are meant to lie ahead."""
        ahead = [x.time for x in self.later if x.is_planned and x.time != self.label_time]
        return [each.column for each in ahead if each.parts[0] not in self.unwanted]

    def leave_out_later(self) -> None:
        """Drop the columns that were filled in after the clock, and those that are not wanted."""
        if self.clock:
            unknown = [x for x in self.later if not x.is_planned and x.time != self.label_time]
            leave_out_later(self.rows, self.clock, unknown, self.named)
        # Only now, since an unwanted time may be what shows that others came later.
        for column in [each for each in self.rows.columns if each in self.unwanted]:
            self.rows.leave_out(column.name, ", as you asked")
            self.rows.columns.remove(column)
        self.rows.notes += [planned_note(each) for each in self.planned]

    def varies(self, column: Column, *within: str) -> bool:
        """Say whether a column has two values among rows that share an id, and `within`."""
        sql = column.sql
        if column.type == "string":  # blank text is no value
            sql = f"NULLIF({cast(sql, 'text', self.rows.dialect)}, '')"
        keys = ", ".join([self.key.sql, *within])
        having = f"GROUP BY {keys} HAVING COUNT(DISTINCT {sql}) > 1 LIMIT 1"
        found = f"SELECT 1 AS found FROM {self.rows.sql} WHERE {self.key.sql} IS NOT NULL {having}"
        return bool(select(self.rows.store, found))


def planned_note(time: Column) -> str:
    """Return what the user is told of a time that is kept though it lies ahead."""
    return (
        f"{time.shown} lies ahead, and is kept because its name says that it is known in advance; "
        "if it is filled in later, remove it"
    )


def merged(column: Column, dialect: str) -> str:
    """Return the SQL for the one value that a case's lines repeat or leave blank."""
    spell = column_sql(dialect)
    by_type = {"boolean": spell.greatest_flag, "string": spell.greatest_text}
    return by_type.get(column.type, "MAX({0})").format(column.sql)


def find_subject(
    store: SqlStore, tables: list[Table], given: Given, reserved: Collection[str] = ()
) -> Subject:
    """Return the table of cases, or raise PlaybookError if the user's columns do not suit."""
    typed = [given.id, given.label, given.time, given.label_time]
    table = _table(tables, given.table, [*filter(None, typed), *given.entities])
    rows = read_rows(store, table, [], reserved)
    key = rows.column(given.id)
    label, clock, label_time = (rows.column(x) if x else None for x in typed[1:])
    entities = list(dict.fromkeys(map(rows.column, given.entities)))
    named = [each for each in (label, clock, label_time) if each]
    if len({key, *named}) <= len(named) or set(named) & set(entities):
        options = "--id, --label, --time, --entity and --label-time"
        raise PlaybookError(f"{options} should each name a column of its own")
    if key.type not in ("string", "integer"):
        raise NotAnIdError(key)
    unwanted = [*map(rows.column, given.left_out)]
    if needed := [each for each in unwanted if each in (key, *named, *entities)]:
        raise PlaybookError(f"{needed[0].shown} is needed, so it cannot be left out")
    wanted = [each for each in (clock, label_time) if each]
    times = read_times(rows, wanted, [key, *entities, *filter(None, [label])])
    own, known = (time_of(times, each) if each else None for each in (clock, label_time))
    if own is None and times:
        rows.notes.append(f"cases have no clock; {times[0].column.shown} could be given as --time")
    later = later_than(rows, own, times) if own else []
    name = free_name(table.name, TAKEN)
    return Subject(name, rows, key, label, entities, times, own, known, later, unwanted)


def _table(tables: list[Table], name: str | None, wanted: list[str]) -> Table:
    names = {".".join(filter(None, table[:2])): table for table in tables}
    if name is not None:
        fitting = [n for n in names if name in (n, names[n].name)]
        fitting = fitting or [n for n in names if usable_name(name) == usable_name(n)]
    else:
        fitting = [n for n in names if all(may_have(names[n], each) for each in wanted)] or [*names]
    if len(fitting) == 1:
        return names[fitting[0]]
    if not names:
        raise PlaybookError("there is no table that can be read")
    listed = some(fitting or names)
    if name is not None and not fitting:
        near = closest(name, names)
        help = f"did you mean {shorten(near)}?" if near else f"there are {listed}"
        raise PlaybookError(f"there is no table {shorten(name)}; {help}")
    raise PlaybookError(f"say which table holds the cases, with --table: {listed}")


def may_have(table: Table, typed: str) -> bool:
    """Say whether a table has a column, or the one at which a path starts."""
    starts = {usable_name(typed), usable_name(typed.partition(".")[0])}
    return any(usable_name(name) in starts for name, _ in table.columns)
