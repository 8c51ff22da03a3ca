"""Works out a first playbook that is given a whole event, and looks at its entities' past."""

import math
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from playbook_compiler.checker.definitions import KEYWORDS
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.scaffold.columns import read_rows
from playbookc.author.scaffold.event_inputs import Input, inputs_of
from playbookc.author.scaffold.labels import Labels, read_labels
from playbookc.author.scaffold.later import is_a_copy, leave_out_companions, only_with, parting_note
from playbookc.author.scaffold.lifetime import lifetime_totals
from playbookc.author.scaffold.rows import Column, Rows, cast, count_where, free_name, some
from playbookc.author.scaffold.subject import (
    MOST_TABLES,
    TAKEN,
    Given,
    Subject,
    find_subject,
    may_have,
    merged,
)
from playbookc.author.scaffold.survey import (
    Evidence,
    as_read,
    bounded,
    bounds_in_words,
    likely_entities,
)
from playbookc.author.scaffold.times import read_times
from playbookc.author.scaffold.windows import USUAL_WINDOW, in_words, window_for
from playbookc.engines.inspector import Table
from playbookc.project.time_sql import time_sql
from playbookc.reports.figures import counted

# Names that an input cannot have.
_RESERVED = {*KEYWORDS, "true", "false", "null", "now", "input", "expected_label"}
_DAY = timedelta(days=1)
_LONGEST_NOUN = 12


class Past(NamedTuple):
    """A query with `rows: history`. `key` is the id of a row, if it has one."""

    id: str
    about: str
    table: Table
    columns: list[Column]
    time: Column
    known_at: Column | None
    key: Column | None
    rest: str = ""  # what follows the table's name
    planned: tuple[Column, ...] = ()


class History(NamedTuple):
    """An entry of the playbook's `history`."""

    name: str
    of: Past
    same: Column
    within: timedelta


@dataclass
class EventSurvey:
    """`notes` say what was inferred, or left out. `outcome` is the label's column in a history."""

    subject: Subject
    max_rows: int
    has_own_ids: bool = True  # an id names one event
    has_lines: bool = False  # an event may have several rows
    labels: Labels | None = None
    inputs: list[Input] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)
    outcome: Column | None = None
    keys: list[Column] = field(default_factory=list)  # the entities, named or likely
    doubted: list[Column] = field(default_factory=list)  # kept, but they may tell of the future

    @property
    def notes(self) -> list[str]:
        return self.subject.rows.notes

    @property
    def dialect(self) -> str:
        return self.subject.rows.dialect

    def of_event(self, column: Column) -> Column:
        """Return a column with the SQL that gives one value for all of an event's lines."""
        if not self.has_lines or column == self.subject.key:
            return column
        return column._replace(sql=merged(column, self.dialect))

    def cases_from(self) -> str:
        """Return the FROM, and what follows it, of a SELECT with a row for each case."""
        subject = self.subject
        key, rest = subject.key.sql, f"FROM {subject.rows.sql}"
        if self.has_lines:
            rest += f" WHERE {key} IS NOT NULL GROUP BY {key}"
        if subject.entities and subject.clock:
            timed = f"{self.of_event(subject.clock.column).sql} IS NOT NULL"
            rest += f" HAVING {timed}" if self.has_lines else f" WHERE {timed}"
        return rest


def check_options(given: Given) -> None:
    """Raise PlaybookError for options that do not go together."""
    late = "--label-time" if given.label_time else "--label-delay"
    if given.label_time and given.label_delay is not None:
        raise PlaybookError("give --label-delay or --label-time, and not both")
    if given.label_time or given.label_delay is not None:
        if not given.label:
            raise PlaybookError(f"{late} needs --label, the column with each case's label")
        if not given.entities:
            raise PlaybookError(f"{late} needs --entity, the columns whose past labels count")
    if given.entities and not given.time:
        raise PlaybookError("--entity needs --time, the column that puts the events in order")


def survey_events(store: SqlStore, tables: list[Table], given: Given, max_rows: int) -> EventSurvey:
    """Describe a table of events, and the histories of its entities."""
    subject = find_subject(store, tables, given, _RESERVED)
    found, rows = EventSurvey(subject, max_rows), subject.rows
    subject.entities = [_as_entity(rows, each) for each in subject.entities]
    _count_events(found)
    if subject.label:
        cases = f"SELECT {found.of_event(subject.label).sql} AS playbook_label {found.cases_from()}"
        found.labels = read_labels(rows, subject.label, cases, given.label_names)
    _leave_out_unknown(found)
    found.inputs = inputs_of(subject)
    _question_inputs(found)
    if subject.entities:
        _add_events(found)
        _add_outcomes(found, given.label_delay)
        for table in (each for each in tables if each is not rows.table):
            _add_related(found, table)
    if found.histories:
        found.notes.append(
            "`serve` adds no event to these histories: your system must, or use `of: decisions`"
        )
    return found


def _as_entity(rows: Rows, column: Column) -> Column:
    # A data frame saves whole numbers as floats once one of them is missing.
    if column.type == "float" and not rows.has(f"{column.sql} <> ROUND({column.sql})"):
        whole = column._replace(type="integer", sql=cast(column.sql, "bigint", rows.dialect))
        rows.columns[rows.columns.index(column)] = whole
        return whole
    if column.type not in ("string", "integer"):
        raise PlaybookError(f"{column.shown} cannot be an entity: it holds {column.type} values")
    return column


def _count_events(found: EventSurvey) -> None:
    subject, notes = found.subject, found.notes
    rows, key, clock = subject.rows, subject.key, subject.clock
    timed = f"COUNT({clock.column.sql if clock else '*'})"
    total, ids, distinct, times = rows.counts(
        "COUNT(*)", f"COUNT({key.sql})", f"COUNT(DISTINCT {key.sql})", timed
    )
    if not times:
        raise PlaybookError(f"{rows.shown} has no row{' with a time' if total else ''}")
    if distinct < ids:
        found.has_lines = found.has_own_ids = _are_lines(subject, distinct)
    elif key in subject.entities:
        raise PlaybookError(f"{key.shown} cannot be an entity: no two events share it")
    if found.has_lines:
        lines = f"{counted(distinct, 'event')} in {counted(ids, 'row')}"
        notes.insert(0, f"{rows.shown} has {lines}; the rows that share {key.shown} are one case")
        if ids < total:
            notes.append(f"there is no case for {counted(total - ids, 'row')} with no id")
    else:
        notes.insert(0, f"{rows.shown} has {counted(total, 'event')}, and each is a case")
    if not found.has_own_ids and subject.entities:
        notes.append(f"events share {key.shown}, so only its time keeps a case out of its history")
    if times < total and subject.entities:
        unless = ", unless another row of their id has one" if found.has_lines else ""
        notes.append(f"there is no case for {counted(total - times, 'row')} with no time{unless}")


def _are_lines(subject: Subject, ids: int) -> bool:
    """Say whether the rows that share an id are one event, and not a user's several events."""
    rows, label = subject.rows, subject.label
    if subject.key in subject.entities:
        return False
    if subject.clock:
        shared = [*subject.named, subject.clock.column]
    elif label and rows.counts(f"COUNT({label.sql})")[0] <= ids:  # later lines leave it blank
        shared = [label]
    else:
        shared = rows.columns
    return not any(map(subject.varies, shared))


def _leave_out_unknown(found: EventSurvey) -> None:
    """Drop the columns that an event does not have as it arrives."""
    subject, rows = found.subject, found.subject.rows
    subject.leave_out_later()
    if subject.label_time and subject.clock:
        rows.columns = [each for each in rows.columns if each not in subject.label_time.parts]
        leave_out_companions(rows, subject.label_time.column, subject.clock, subject.named)
    kept = [*subject.named, *(subject.clock.parts if subject.clock else ())]
    if (labels := found.labels) and len(labels.values) > 1:
        is_bad = labels.holds(labels.column.sql, [*labels.values][1:], rows.dialect)
        others = [each for each in rows.columns if each not in kept]
        for column in only_with(rows, is_bad, others):
            label = labels.column.shown
            if is_a_copy(rows, column, is_bad, len(labels.values)):
                rows.leave_out(column.name, f": it is filled in together with {label}")
                rows.columns.remove(column)
            else:
                found.doubted.append(column)
                found.notes.append(parting_note(column, f"which rows have a rare {label}"))
    if found.has_lines:
        for column in [x for x in rows.columns if x not in kept and subject.varies(x)]:
            rows.leave_out(column.name, ": it differs between the rows of one event")
            rows.columns.remove(column)


def _question_inputs(found: EventSurvey) -> None:
    """List the inputs, as only the user knows when each was filled in, and name the doubtful."""
    subject, rows, labels = found.subject, found.subject.rows, found.labels
    columns = [each.column for each in found.inputs]
    found.notes.append(
        f"the inputs are {', '.join(each.shown for each in columns)}; check that each was known "
        "when its event came, and remove any that was not, or that a live event will lack"
    )
    others = [each for each in columns if each not in subject.named]
    found.keys = [*subject.entities, *likely_entities(rows, others)]
    if labels is None or len(labels.values) < 2:
        return
    is_bad = labels.holds(labels.column.sql, [*labels.values][1:], rows.dialect)
    for entity in found.keys:
        undoubted = [x for x in others if x not in found.doubted and not x.alias.endswith("_id")]
        for column in lifetime_totals(rows, entity, undoubted, is_bad):
            found.doubted.append(column)
            found.notes.append(
                f"{column.shown} never changes for one {entity.shown}, yet tells its labels from "
                "the first event on; if it is a total or a state as of the export, remove it from "
                "the playbook and the catalog, or a backtest will flatter your rules"
            )


def _own_past(found: EventSurvey, id: str, about: str, columns: list[Column]) -> Past:
    """Return a history of the table of events, with the id, the time and these columns."""
    subject = found.subject
    assert subject.clock is not None
    key, time = subject.key, subject.clock.column
    rest = f"GROUP BY {key.sql}, {time.sql}" if found.has_lines else ""
    listed = [key, time, *(found.of_event(x) for x in columns if x not in (key, time))]
    own_key = key if found.has_own_ids else None
    return Past(id, about, subject.rows.table, listed, time, None, own_key, rest)


def _add_events(found: EventSurvey) -> None:
    subject, rows = found.subject, found.subject.rows
    columns = [each for each in as_read(rows, subject.times) if each != subject.label]
    past = _own_past(found, subject.id, f"Earlier rows of {rows.table.name}", columns)
    past = past._replace(planned=tuple(x for x in subject.planned if x in columns))
    stored = (x.time for x in subject.later if x.is_when_stored and x.time != subject.label_time)
    if time := next(stored, None):
        known_at = found.of_event(time.column)
        past = past._replace(columns=[*past.columns, known_at], known_at=known_at)
        found.notes.append(f"an event is in a history once its {known_at.shown} has come")
    noun = subject.id if len(subject.id) <= _LONGEST_NOUN else "events"
    _add_histories(found, rows, past, subject.entities, noun)


def _add_outcomes(found: EventSurvey, delay: timedelta | None) -> None:
    subject, labels, rows = found.subject, found.labels, found.subject.rows
    if labels is None:
        return
    if delay is None and subject.label_time is None:
        found.notes.append(
            "no rule can read earlier labels, as nothing says when they became known; for that, "
            "add --label-delay 7d, or --label-time COLUMN"
        )
        return
    id = free_name("outcomes", {subject.id})
    about = f"The labels of earlier rows of {rows.table.name}, once they are known"
    past = _own_past(found, id, about, subject.entities)
    cell, taken = found.of_event(labels.column).sql, {x.alias for x in past.columns}
    if delay is None:
        known_at, delay = _label_time(found, labels, past.time)
    else:
        known_at = _after(rows, past.time, delay)
        found.notes.append(f"a label counts as known {in_words(delay)} after its event")
    known_at = known_at._replace(alias=free_name("known_at", taken))
    found.outcome = _outcome(labels, cell, rows.dialect, taken)
    labelled = labels.holds(cell, [*labels.values], rows.dialect)
    past = past._replace(
        columns=[*past.columns, known_at, found.outcome],
        known_at=known_at,
        rest=f"{past.rest}\nHAVING {labelled}" if found.has_lines else f"WHERE {labelled}",
    )
    _add_histories(found, rows, past, subject.entities, "outcomes", delay)


def _whole_days(span: timedelta) -> timedelta:
    return _DAY * math.ceil(span / _DAY)


def _after(rows: Rows, time: Column, delay: timedelta) -> Column:
    """Return the time by which a delay has surely passed. A day's event may be at its end."""
    if time.type == "date":
        delay = _whole_days(delay) + _DAY
    return time._replace(type="datetime", sql=time_sql(rows.dialect).after(time.sql, delay))


def _label_time(found: EventSurvey, labels: Labels, clock: Column) -> tuple[Column, timedelta]:
    """Return when each label became known, and the longest that this took."""
    subject, rows, spell = found.subject, found.subject.rows, time_sql(found.dialect)
    assert subject.label_time is not None
    time, default = subject.label_time.column, next(iter(labels.values))
    is_default = labels.holds(labels.column.sql, [default], rows.dialect)
    seconds, good, bad = rows.counts(
        f"MAX({spell.seconds.format(time.sql)} - {spell.seconds.format(clock.sql)})",
        count_where(f"{time.sql} IS NULL AND {is_default}"),
        count_where(f"{time.sql} IS NULL AND NOT ({is_default})"),
    )
    if seconds <= 0:
        raise PlaybookError(
            f"{time.shown} is never later than {clock.shown}, so it cannot say when labels became "
            "known; name another column, or give --label-delay"
        )
    longest = _whole_days(timedelta(seconds=seconds))
    known_at = found.of_event(time)
    if time.type == "date":
        known_at = _after(rows, known_at, timedelta())
    found.notes.append(f"a label is known from its {time.shown}, at most {in_words(longest)} later")
    if good:
        # Any sooner, and a bad event that is not reported yet would stand out by its absence.
        is_good = labels.holds(found.of_event(labels.column).sql, [default], rows.dialect)
        assumed = f"CASE WHEN {is_good} THEN {_after(rows, clock, longest).sql} END"
        known_at = known_at._replace(sql=f"COALESCE({known_at.sql}, {assumed})")
        found.notes.append(
            f"{shorten(default)} has no {time.shown} in {counted(good, 'row')}; it is assumed to "
            f"be known after {in_words(longest)}, when no report has come"
        )
    if bad:
        found.notes.append(
            f"another label has no {time.shown} in {counted(bad, 'row')}, which no history shows"
        )
    return known_at, longest


def _outcome(labels: Labels, cell: str, dialect: str, taken: set[str]) -> Column:
    """Return the label as a history has it: a flag if there are two, and otherwise text."""
    column = labels.column
    if len(labels.values) != 2:
        return column._replace(type="string", sql=labels.text(cell, dialect))
    bad = [*labels.values][1]
    if bad.lower() in ("1", "true", "yes", "y", "t"):
        name = f"is_{column.alias.removeprefix('is_')}"
    else:
        name = f"is_{bad}" if bad.isascii() and bad[0].isalpha() else "is_flagged"
    return Column(
        column.path, free_name(name, taken), "boolean", labels.holds(cell, [bad], dialect)
    )


def _add_related(found: EventSurvey, table: Table) -> None:
    subject, notes, called = found.subject, found.notes, shorten(table.name)
    spellings = {x: [x.name, x.alias, _noun(x), f"{_noun(x)}_id"] for x in subject.entities}
    if not any(may_have(table, name) for names in spellings.values() for name in names):
        notes.append(f"{called} is left out: it has no column of an entity")
        return
    if [*dict(table.columns)] == [*dict(subject.rows.table.columns)]:
        notes.append(f"{called} is left out: it has the same columns, so it holds more cases")
        return
    pasts = {each.of.id for each in found.histories}
    if len(pasts) >= MOST_TABLES:
        notes.append(f"{called} is left out: there are {MOST_TABLES} queries already")
        return
    rows = read_rows(subject.rows.store, table, notes, _RESERVED)
    rows.columns = [x for x in rows.columns if not subject.label or x.alias != subject.label.alias]
    keys = [key for x, names in spellings.items() if (key := _shared_key(rows, x, names))]
    times = read_times(rows, [], keys) if keys else []
    if not times:
        notes.append(f"{called} is left out: it has no {'time' if keys else 'column of an entity'}")
        return
    id = free_name(table.name, {*TAKEN, subject.id, *pasts})
    clock = subject.clock.column if subject.clock else None
    own = bounded(rows, Evidence(id, table, keys[0], None, []), times, clock, keys)
    assert own.time is not None
    notes.append(f"{called} is a history by {some(x.name for x in keys)}, {bounds_in_words(own)}")
    about = f"Earlier rows of {table.name}"
    past = Past(id, about, table, own.columns, own.time, own.known_at, None, "", own.planned)
    delay = timedelta()
    if own.known_at:
        seconds = time_sql(rows.dialect).seconds.format
        [longest] = rows.counts(f"MAX({seconds(own.known_at.sql)} - {seconds(own.time.sql)})")
        delay = _whole_days(timedelta(seconds=longest))
    _add_histories(found, rows, past, keys, id, delay)


def _shared_key(rows: Rows, entity: Column, spellings: list[str]) -> Column | None:
    """Give another table's column for an entity the entity's name and type, and return it."""
    if (own := next(filter(None, map(rows.find, spellings)), None)) is None:
        return None
    key = own._replace(alias=entity.alias, type=entity.type)
    if (own.type, entity.type) in (("integer", "string"), ("float", "integer")):
        kind = "text" if entity.type == "string" else "bigint"
        key = key._replace(sql=cast(own.sql, kind, rows.dialect))
    elif own.type != entity.type:
        rows.notes.append(
            f"{own.shown} of {rows.shown} holds {own.type} values, and the events' holds "
            f"{entity.type} values; give them one type to have that history"
        )
        return None
    rows.columns = [key, *(x for x in rows.columns if x != own and x.alias != key.alias)]
    return key


def _noun(entity: Column) -> str:
    return entity.alias.removesuffix("_id")


def _add_histories(
    found: EventSurvey,
    rows: Rows,
    past: Past,
    entities: list[Column],
    noun: str,
    delay: timedelta = timedelta(),
) -> None:
    """Give each entity a history, which reaches as far back beyond `delay` as `max_rows` allows."""
    for entity in entities:
        taken = {
            *TAKEN,
            *(x.column.alias for x in found.inputs),
            *(x.name for x in found.histories),
        }
        name = free_name(f"{_noun(entity)}_{noun}", taken)
        window = window_for(rows, entity, past.time, delay, found.max_rows)
        crowded = f"as one {entity.shown} would come near `max_rows`, which is {found.max_rows:,}"
        if window is None:
            found.notes.append(f"there is no `{name}`, {crowded}; raise that setting to have it")
            continue
        if window < USUAL_WINDOW:
            found.notes.append(f"`{name}` looks back only {in_words(window + delay)}, {crowded}")
        found.histories.append(History(name, past, entity, window + delay))
