"""Works out a first playbook that is given an id, and looks its evidence up."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.sql.names import usable_name
from playbookc.author.scaffold.columns import read_rows
from playbookc.author.scaffold.labels import Labels, read_labels
from playbookc.author.scaffold.later import bounds_of
from playbookc.author.scaffold.rows import Column, Rows, free_name
from playbookc.author.scaffold.subject import (
    MOST_TABLES,
    TAKEN,
    Given,
    Subject,
    find_subject,
    may_have,
    planned_note,
)
from playbookc.author.scaffold.times import Time, read_times
from playbookc.engines.inspector import Table
from playbookc.reports.figures import counted

_NAMED_AS_ENTITY = re.compile(
    r"(^|_)(id|ip)$|customer|user|account|author|card|terminal|merchant|device|seller|buyer|payer"
    r"|payee|sender|recipient|shop|mail|phone"
)
_NAMED_AS_MEASURE = re.compile(r"(^|_)(age|count|days|total|amount|score|type|status|country)($|_)")


class Evidence(NamedTuple):
    """A table that becomes a query. `key` holds the case's id."""

    id: str
    table: Table
    key: Column
    time: Column | None
    columns: list[Column]
    known_at: Column | None = None
    planned: tuple[Column, ...] = ()


@dataclass
class Survey:
    """`notes` say what was inferred, or left out. `entities` might be given as --entity."""

    dialect: str
    subject: Evidence
    notes: list[str]
    labels: Labels | None = None
    is_unique: bool = True  # each id has one row in the subject's table
    has_one_time: bool = True  # the rows of an id are all of one moment
    lacks_times: bool = False
    has_ties: bool = False  # two rows of one id share a time
    merges_labels: bool = False  # the rows of a case repeat its label, or leave it blank
    others: list[Evidence] = field(default_factory=list)
    entities: list[Column] = field(default_factory=list)


def survey(store: SqlStore, tables: list[Table], given: Given) -> Survey:
    """Describe the table of cases, and each other table that shares its id."""
    subject = find_subject(store, tables, given)
    subject.leave_out_later()
    rows, clock = subject.rows, subject.clock.column if subject.clock else None
    kept = [x for x in as_read(rows, subject.times) if x not in subject.named]
    own = Evidence(subject.id, rows.table, subject.key, clock, kept, None, (*subject.planned,))
    found = Survey(store.dialect, own, rows.notes)
    _count_rows(subject, found)
    if subject.label:
        _read_labels(subject, subject.label, found, given.label_names)
    for other in tables:
        if other is not rows.table and (evidence := _sharing(store, other, found)):
            found.others.append(evidence)
    found.entities = likely_entities(rows, kept) if clock and found.has_one_time else []
    return found


def as_read(rows: Rows, times: list[Time]) -> list[Column]:
    """Return the columns that a query can give, with each time in place of what is stored."""
    by_part = {time.parts[0]: time.column for time in times}
    return [by_part.get(each, each) for each in rows.columns if not each.fields]


def _count_rows(subject: Subject, found: Survey) -> None:
    rows, key, clock, notes = subject.rows, subject.key, found.subject.time, found.notes
    total, ids, distinct, times = _counts(rows, key, clock)
    if not ids:
        raise PlaybookError(f"{rows.shown} has no row with an id")
    found.is_unique, found.lacks_times = ids == distinct, times < total
    shape = "one row each" if found.is_unique else f"{counted(ids, 'row')} between them"
    notes.insert(0, f"{rows.shown} has {counted(distinct, 'id')}, with {shape}")
    if ids < total:
        notes.append(f"there is no case for {counted(total - ids, 'row')} with no id")
    if found.is_unique or clock is None:
        return
    found.has_one_time = not subject.varies(clock)
    if found.lacks_times:
        untimed = counted(total - times, "row")
        is_line = ", but the case of the same id sees them" if found.has_one_time else ""
        notes.append(f"there is no case for {untimed} with no time{is_line}")
    tied = f"{cases_where(found)} GROUP BY {key.sql}, {clock.sql} HAVING COUNT(*) > 1 LIMIT 1"
    found.has_ties = bool(rows.ask("1", rest=tied))
    if found.has_ties:
        notes.append(
            f"rows that share an id and a time are one case, and `last_{subject.id}` gives them "
            "all; for a case a row, give an --id that never repeats"
        )
    else:
        notes.append(
            f"no two rows of an id share a time; if some do, `last_{subject.id}` gives just one"
        )


def case_keys(found: Survey) -> list[str]:
    """Return the SQL of the values that tell one case from another."""
    needed = [found.subject.key, None if found.is_unique else found.subject.time]
    return [each.sql for each in needed if each]


def cases_where(found: Survey) -> str:
    """Return the WHERE of the rows that stand for cases."""
    return "WHERE " + " AND ".join(f"{each} IS NOT NULL" for each in case_keys(found))


def _counts(rows: Rows, key: Column, time: Column | None = None) -> list[int]:
    timed = f"COUNT({time.sql if time else '*'})"
    return rows.counts("COUNT(*)", f"COUNT({key.sql})", f"COUNT(DISTINCT {key.sql})", timed)


def _read_labels(subject: Subject, label: Column, found: Survey, names: Mapping[str, str]) -> None:
    rest = cases_where(found)
    if not found.is_unique:
        found.merges_labels = not subject.varies(label, *case_keys(found)[1:])
        if found.merges_labels:
            rest += f" AND {label.sql} IS NOT NULL"  # another row of its case may have the label
        else:
            found.notes.append("where the rows of a case differ in their label, each label counts")
    cases = f"SELECT {label.sql} AS playbook_label FROM {subject.rows.sql} {rest}"
    found.labels = read_labels(subject.rows, label, cases, names)


def likely_entities(rows: Rows, columns: list[Column]) -> list[Column]:
    """Return the columns whose values come again, and are too many to be kinds of thing."""
    found = []
    for column in columns:
        is_named = bool(_NAMED_AS_ENTITY.search(column.alias))
        is_key = column.type == "string" or (column.type == "integer" and is_named)
        if is_key and not _NAMED_AS_MEASURE.search(column.alias):
            _, filled, distinct, _ = _counts(rows, column)
            if (2 if is_named else 50) <= distinct <= filled * (0.99 if is_named else 0.5):
                found.append(column)
    return found


def _sharing(store: SqlStore, table: Table, found: Survey) -> Evidence | None:
    subject, notes, called = found.subject, found.notes, shorten(table.name)
    stem, id = usable_name(subject.table.name), subject.key.alias
    owners = {stem, stem.removesuffix("s"), stem.removesuffix("es"), re.sub("ies$", "y", stem)}
    # Many tables call their own key `id`, and the one that they share `user_id`.
    spellings = [*(f"{owner}_id" for owner in sorted(owners) if id == "id"), subject.key.name]
    if not any(may_have(table, each) for each in spellings):
        return None
    if found.labels and [*dict(table.columns)] == [*dict(subject.table.columns)]:
        notes.append(f"{called} is left out: it has the same columns, so it holds more cases")
        return None
    if len(found.others) == MOST_TABLES:
        notes.append(f"{called} is left out: there are {MOST_TABLES} other queries already")
        return None
    rows = read_rows(store, table, notes)
    if (key := next(filter(None, map(rows.find, spellings)), None)) is None:
        return None
    if key.alias == "id" and len({*_counts(rows, key)[1:3]}) == 1:
        notes.append(f"{called} is left out: its `id` never repeats, so it may be its own key")
        return None
    hidden = {key.alias, found.labels and found.labels.column.alias}
    rows.columns = [each for each in rows.columns if each.alias not in hidden]
    taken = {*TAKEN, subject.id, f"last_{subject.id}", *(each.id for each in found.others)}
    evidence = Evidence(free_name(table.name, taken), table, key, None, [])
    evidence = bounded(rows, evidence, read_times(rows, [], []), subject.time, [])
    notes.append(f"{called} gives each case its rows by {key.shown}, {bounds_in_words(evidence)}")
    return evidence


def bounded(
    rows: Rows, evidence: Evidence, times: list[Time], clock: Column | None, kept: list[Column]
) -> Evidence:
    """Give a related table the times that bound it, and the columns that are known by then."""
    if not times:
        return evidence._replace(columns=as_read(rows, times))
    time, known_at, planned = bounds_of(rows, times, clock.alias if clock else "", kept)
    rows.notes += [planned_note(each) for each in planned]
    for bound in filter(None, (time, known_at)):
        total, timed = rows.counts("COUNT(*)", f"COUNT({bound.column.sql})")
        if timed < total:
            rows.notes.append(
                f"{rows.shown} has {counted(total - timed, 'row')} with no {bound.column.shown}, "
                "which no rule will see; if they count, change its query"
            )
    return evidence._replace(
        time=time.column,
        known_at=known_at.column if known_at else None,
        columns=as_read(rows, times),
        planned=tuple(planned),
    )


def bounds_in_words(evidence: Evidence) -> str:
    """Say which rows of a related table a case sees."""
    if evidence.time is None:
        return "with no time to bound them"
    words = f"up to the clock by {evidence.time.shown}"
    if evidence.known_at:
        return f"{words}, and only once {evidence.known_at.shown} has come, as that is later"
    return words
