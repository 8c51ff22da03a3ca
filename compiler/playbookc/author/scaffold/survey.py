"""Works out, from a database, what a first playbook should be about."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from playbook_compiler.checker.definitions import KEYWORDS
from playbook_compiler.checker.functions import FUNCTIONS
from playbook_compiler.documents.fields import FLOATING
from playbook_compiler.sqlgen.dialects import has_loose_types
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.plan import Query, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.names import usable_name
from playbook_runtime.values import Type
from playbookc.engines.inspector import Table
from playbookc.engines.opening import inspector_of
from playbookc.inputs.cases import as_label
from playbookc.inputs.selected import select
from playbookc.project.sql_names import sql_name, table_sql
from playbookc.reports.figures import counted

_TYPES: dict[str, Type] = {
    "boolean": "boolean", "integer": "integer", "float": "float", "decimal": "float",
    "text": "string", "uuid": "string", "date": "date", "timestamp": "datetime",
}  # fmt: skip
_TAKEN = {*KEYWORDS, *FLOATING, *FUNCTIONS, "true", "false", "null", "now", "input"}
_INNOCENT = re.compile(
    r"(?i)0|false|no?|ok|good|fine|ham|safe|legit\w*|normal|benign|no[nt][-_ ].*"
)
_MOST_LABELS = 20
_MOST_TABLES = 12
_SAMPLE = 200


class NotATimeError(PlaybookError):
    """The column that is to be the clock holds numbers."""

    def __init__(self, table: str, column: str) -> None:
        super().__init__(
            f"{shorten(column)} holds numbers, not times; for a data file, add "
            f'`{column} = "epoch"` to the `types` of its `[files]` setting, and for a database, '
            "make a view that converts it"
        )
        self.table = table
        self.column = column


class Given(NamedTuple):
    """What the user said of the table of cases."""

    table: str | None
    id: str
    label: str | None
    time: str | None


class Column(NamedTuple):
    """`name` is the database's, and `alias` is the one that rules use."""

    name: str
    alias: str
    type: Type


class Evidence(NamedTuple):
    """A table that becomes a query. `key` holds the case's id."""

    id: str
    table: Table
    key: Column
    time: Column | None
    columns: list[Column]


@dataclass
class Survey:
    """`labels` has the most common first. `notes` say what was inferred, or left out."""

    dialect: str
    subject: Evidence
    label: Column | None
    is_unique: bool = True  # each id has one row in the subject's table
    lacks_times: bool = False
    has_ties: bool = False  # two rows of one id share a time
    respelt: dict[str, str] = field(default_factory=dict)  # labels in another letter case
    labels: list[str] = field(default_factory=list)
    others: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def survey(store: SqlStore, tables: list[Table], given: Given) -> Survey:
    """Describe the table of cases, and each other table that shares its id."""
    table, notes = _subject(tables, given.table, [*filter(None, given[1:])]), list[str]()
    columns = _columns(store, table, notes)
    key = _column(table, columns, given.id)
    marks, clock = (_column(table, columns, x) if x else None for x in (given.label, given.time))
    if len({key, marks, clock} - {None}) < 1 + bool(marks) + bool(clock):
        raise PlaybookError("--id, --label and --time should each name a column of its own")
    if key.type not in ("string", "integer"):
        raise PlaybookError(f"{shorten(key.name)} cannot be an id: it holds {key.type} values")
    if clock and clock.type in ("integer", "float"):
        raise NotATimeError(table.name, clock.name)
    if clock and not _is_time(clock):
        raise PlaybookError(f"{shorten(clock.name)} holds no times like 2026-01-31 09:30")
    kept = [each for each in columns if each not in (key, marks)]
    subject = Evidence(_free(table.name, _TAKEN), table, key, clock, kept)
    found = Survey(store.dialect, subject, marks, notes=notes)
    _count_rows(store, found)
    found.labels = _labels(store, found) if marks else ["ALLOW", "FLAG"]
    if clock is None and (times := [each.name for each in kept if _is_time(each)]):
        notes.append(f"cases have no clock; {shorten(times[0])} could be given as --time")
    for other in tables:
        if other is not table and (evidence := _sharing(store, other, found)):
            found.others.append(evidence)
    return found


def _subject(tables: list[Table], name: str | None, wanted: list[str]) -> Table:
    names = {".".join(filter(None, table[:2])): table for table in tables}
    if name is not None:
        fitting = [n for n in names if name in (n, names[n].name)]
        fitting = fitting or [n for n in names if usable_name(name) == usable_name(n)]
    else:
        fitting = [n for n in names if all(_find(names[n], each) for each in wanted)] or [*names]
    if len(fitting) == 1:
        return names[fitting[0]]
    if not names:
        raise PlaybookError("there is no table that can be read")
    listed = _some(fitting or names)
    if name is not None and not fitting:
        near = closest(name, names)
        help = f"did you mean {shorten(near)}?" if near else f"there are {listed}"
        raise PlaybookError(f"there is no table {shorten(name)}; {help}")
    raise PlaybookError(f"say which table holds the cases, with --table: {listed}")


def _find(table: Table, typed: str) -> str | None:
    names = [name for name, _ in table.columns]
    alike = (name for name in names if usable_name(name) == usable_name(typed))
    return typed if typed in names else next(alike, None)


def _column(table: Table, columns: list[Column], typed: str) -> Column:
    if (name := _find(table, typed)) is None:
        near = closest(typed, dict(table.columns))
        help = f"did you mean {shorten(near)}?" if near else f"it has {_some(dict(table.columns))}"
        raise PlaybookError(f"{shorten(table.name)} has no column {shorten(typed)}; {help}")
    for column in columns:
        if column.name == name:
            return column
    raise PlaybookError(f"{shorten(name)} holds no plain text, numbers or times")


def _columns(store: SqlStore, table: Table, notes: list[str]) -> list[Column]:
    """Return the columns that rules can read."""
    listed = ", ".join(sql_name(name, store.dialect) for name, _ in table.columns)
    everything = f"SELECT {listed} FROM {table_sql(table, store.dialect)}"
    request = EvidenceRequest(Query("q", "", Sql((everything,), ())), {}, datetime.now(UTC), 3600)
    kinds, columns = inspector_of(store).describe(request), list[Column]()
    is_loose = has_loose_types(store.dialect)
    sample = select(store, everything, _SAMPLE) if is_loose or "list" in kinds.values() else []
    for name, _ in table.columns:
        kind, values = kinds[name.lower()], [x[name] for x in sample if x[name] is not None]
        by_values = kind == "list" or (is_loose and kind != "boolean" and values)
        if (own := _type_of(values, kind) if by_values else _TYPES.get(kind)) is None:
            notes.append(f"{shorten(f'{table.name}.{name}')} is left out; cast it to use it")
        else:
            columns.append(Column(name, _free(name, {each.alias for each in columns}), own))
    return columns


def _type_of(values: list[Any], declared: str) -> Type | None:
    """Return the type of a column's values, for a list or an engine that enforces no types."""
    if declared == "list":
        items = {type(item) for value in values for item in value if item is not None}
        return "string[]" if items == {str} else "integer[]" if items == {int} else None
    found = {type(value) for value in values}
    if found == {str}:
        if all(re.fullmatch(r"\d{4}-\d\d-\d\d", value) for value in values):
            return "date"
        is_time = all(re.match(r"\d{4}-\d\d-\d\d([ T]\d\d:|$)", value) for value in values)
        return "datetime" if is_time else "string"
    if found == {int} and declared not in ("float", "decimal"):
        return "integer"
    return "float" if found <= {int, float} else None


def _count_rows(store: SqlStore, found: Survey) -> None:
    subject = found.subject
    rows, ids, distinct, times = _counts(store, subject.table, subject.key, subject.time)
    if not ids:
        raise PlaybookError(f"{shorten(subject.table.name)} has no row with an id")
    found.is_unique, found.lacks_times = ids == distinct, times < rows
    shape = "one row each" if found.is_unique else f"{counted(ids, 'row')} between them"
    found.notes.insert(
        0, f"{shorten(subject.table.name)} has {counted(distinct, 'id')}, with {shape}"
    )
    if ids < rows:
        found.notes.append(f"there is no case for {counted(rows - ids, 'row')} with no id")
    if found.lacks_times and not found.is_unique:
        found.notes.append(f"there is no case for {counted(rows - times, 'row')} with no time")
    if subject.time and not found.is_unique:
        pair = ", ".join(sql_name(each.name, store.dialect) for each in (subject.key, subject.time))
        tied = f"SELECT {pair} {rows_of_cases(found)} GROUP BY {pair} HAVING COUNT(*) > 1"
        found.has_ties = bool(select(store, tied, 1))
    if found.has_ties:
        found.notes.append(
            f"rows that share an id and a time are one case, and `last_{subject.id}` gives them "
            "all; for a case a row, give an --id that never repeats"
        )
    elif subject.time and not found.is_unique:
        found.notes.append(
            f"no two rows of an id share a time; if some do, `last_{subject.id}` gives just one"
        )


def rows_of_cases(found: Survey) -> str:
    """Return the FROM and WHERE of the rows that stand for cases."""
    subject = found.subject
    needed = [subject.key, None if found.is_unique else subject.time]
    present = [f"{sql_name(each.name, found.dialect)} IS NOT NULL" for each in needed if each]
    return f"FROM {table_sql(subject.table, found.dialect)} WHERE {' AND '.join(present)}"


def _counts(store: SqlStore, table: Table, key: Column, time: Column | None = None) -> list[int]:
    id, when = (
        sql_name(key.name, store.dialect),
        sql_name(time.name, store.dialect) if time else "*",
    )
    totals = f"COUNT(*) AS a, COUNT({id}) AS b, COUNT(DISTINCT {id}) AS c, COUNT({when}) AS d"
    [row] = select(store, f"SELECT {totals} FROM {table_sql(table, store.dialect)}")
    return [*map(int, row.values())]


def _labels(store: SqlStore, found: Survey) -> list[str]:
    assert found.label is not None
    column, counts = sql_name(found.label.name, store.dialect), Counter[str]()
    grouped = f"SELECT {column}, COUNT(*) AS playbook_rows {rows_of_cases(found)} GROUP BY {column}"
    for value, rows in (row.values() for row in select(store, grouped, 10 * _MOST_LABELS)):
        counts[as_label(value) or ""] += int(rows)
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda each: (-counts[each], each)):
        if (first := usual.setdefault(label.casefold(), label)) != label:
            found.respelt[label] = first
            counts[first] += counts.pop(label)
    unlabelled, name = counts.pop("", 0), shorten(found.label.name)
    if not 0 < len(counts) <= _MOST_LABELS:
        problem = f"has over {_MOST_LABELS} values" if counts else "is empty"
        raise PlaybookError(f"{name} {problem}, so it cannot give the labels")
    labels = sorted(counts, key=lambda each: (-counts[each], each))
    shown = ", ".join(f"{shorten(each)} ({counts[each]:,})" for each in labels)
    if unlabelled:
        shown += f"; {unlabelled:,} have none"
    found.notes.append(f"the labels are {shown}")
    found.notes += [f"{shorten(a)} is taken for {shorten(b)}" for a, b in found.respelt.items()]
    if len(labels) == 1:
        found.notes.append("with only one label, nothing can be learned or measured")
    # The first is the default, which should not accuse anyone.
    ordered = sorted(labels, key=lambda each: not _INNOCENT.fullmatch(each))
    if ordered[0] != labels[0]:
        found.notes.append(
            f"the default is {shorten(ordered[0])}, going by its name; if it accuses anyone, "
            "change `default_label`"
        )
    return ordered


def _sharing(store: SqlStore, table: Table, found: Survey) -> Evidence | None:
    subject, notes, called = found.subject, found.notes, shorten(table.name)
    stem, id = usable_name(subject.table.name), subject.key.alias
    owners = {stem, stem.removesuffix("s"), stem.removesuffix("es"), re.sub("ies$", "y", stem)}
    # Many tables call their own key `id`, and the one that they share `user_id`.
    spellings = [*(f"{owner}_id" for owner in sorted(owners) if id == "id"), subject.key.name]
    if (name := next(filter(None, (_find(table, each) for each in spellings)), None)) is None:
        return None
    if found.label and [*dict(table.columns)] == [*dict(subject.table.columns)]:
        notes.append(f"{called} is left out: it has the same columns, so it holds more cases")
        return None
    if len(found.others) == _MOST_TABLES:
        notes.append(f"{called} is left out: there are {_MOST_TABLES} other queries already")
        return None
    columns = _columns(store, table, notes)
    if (key := next((each for each in columns if each.name == name), None)) is None:
        return None
    if key.alias == "id" and len({*_counts(store, table, key)[1:3]}) == 1:
        notes.append(f"{called} is left out: its `id` never repeats, so it may be its own key")
        return None
    hidden = {key.alias, found.label and found.label.alias}
    kept = [each for each in columns if each.alias not in hidden]
    times = [each for each in kept if _is_time(each)]
    named = [each for each in times if subject.time and each.alias == subject.time.alias]
    time = next(iter(named or sorted(times, key=lambda each: each.type == "date")), None)
    bound = f"up to the clock by {shorten(time.name)}" if time else "with no time to bound them"
    if len(times) > 1:
        bound += "; check that this is when they happened"
    notes.append(f"{called} gives each case its rows by {shorten(name)}, {bound}")
    rows, *_, timed = _counts(store, table, key, time) if time else (0, 0)
    if time and timed < rows:
        notes.append(
            f"{called} has {counted(rows - timed, 'row')} with no {shorten(time.name)}, which no "
            "rule will see; if they count, change its query"
        )
    taken = {*_TAKEN, subject.id, f"last_{subject.id}", *(each.id for each in found.others)}
    return Evidence(_free(table.name, taken), table, key, time, kept)


def _is_time(column: Column) -> bool:
    return column.type in ("date", "datetime")


def _free(name: str, taken: set[str]) -> str:
    """Return a name in ASCII that rules can use, and that nothing else has."""

    def candidates(stem: str) -> Iterator[str]:
        yield stem
        yield from (f"{stem}_{number}" for number in range(2, len(taken) + 3))

    stem = re.sub("[^a-z0-9_]", "", usable_name(name).lower()).strip("_") or "unnamed"
    if stem[0].isdigit():
        stem = f"n{stem}"
    return next(x for x in candidates(stem) if x not in taken)


def _some(names: Iterable[str]) -> str:
    shown = [shorten(name) for name in names]
    return ", ".join([*shown[:20], "…"] if len(shown) > 20 else shown)
