"""Reading a file of cases: a column for each input, and optionally `now` and `expected_label`.

In JSON and Parquet, an input that has no column is at its path, as in an event.
A `clock` names the input, column or path that stands in for `now`.
Every command takes the same two steps. `read_records` finds the rows, and a `CaseReader` makes a
case of each.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cache, partial
from typing import Any

from playbook_compiler.typos import is_typo
from playbook_runtime.adapters.files import delimited, spreadsheets
from playbook_runtime.adapters.files.layout import Header, Record, header_at
from playbook_runtime.adapters.files.names import ENDINGS, format_of
from playbook_runtime.adapters.files.options import (
    Declared,
    FileOptions,
    Files,
    options_for,
    type_of,
)
from playbook_runtime.adapters.files.spellings import Spellings
from playbook_runtime.adapters.files.text import read_lines
from playbook_runtime.errors import InputError, PlaybookError, shorten
from playbook_runtime.files import StrPath
from playbook_runtime.numbers import SAFE_INTEGER, as_whole
from playbook_runtime.plan import InputField
from playbook_runtime.run.events import at_its_path, inputs_from_event, is_named_in
from playbook_runtime.run.inputs import validate_input
from playbook_runtime.sql.names import usable_name
from playbook_runtime.strict_json import EXACT_JSON
from playbook_runtime.values import Type, convert
from playbookc.inputs.clocks import clock_field

_EXTRAS: dict[str, Type] = {"now": "datetime", "expected_label": "string"}
_MADE_FLOAT = re.compile(spreadsheets.MADE_FLOAT)
_FRACTION = re.compile(spreadsheets.FRACTION)
_COUNT = re.compile(r"-?[0-9,]+(\.[0-9]+)?([eE]\+?[0-9]+)?")
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}($|[T ][0-9]{2}:)")
_ZONE = re.compile(r"(?i):[0-9]{2}([.,][0-9]+)? ?([ap]m )?(Z|UTC?|GMT|[+-][0-9]{1,2})")


class CasesError(PlaybookError):
    """A cases file cannot be used at all."""


@dataclass(frozen=True, slots=True)
class CaseRow:
    """One row, with its inputs unconverted. With a `problem`, it must not be run."""

    line: int
    inputs: dict[str, Any] = field(default_factory=dict)
    now: datetime | None = None
    expected_label: str | None = None
    problem: str | None = None
    cells: Sequence[Any] = field(default=(), compare=False)  # all of the row, in the header's order


class CaseReader:
    """Makes cases of one file's rows. ValueError says that its columns do not suit the inputs.

    `targets` has the name that each column supplies. `nested` has the inputs whose path begins at
    a column, so that only `case` can find them. `ignored` has the other columns.
    Blank text is null, unless the cases are `of_events` and their format has a null of its own.
    `clock` is the field that every case must take its clock from, or None if that is `now`.
    """

    def __init__(
        self,
        header: Header,
        inputs: Sequence[InputField],
        spellings: Spellings,
        of_events: bool,
        clock: str | None = None,
    ) -> None:
        self._format = format_of(spellings.path)
        is_typed = self._format in ("jsonl", "parquet")
        starts = header.names if is_typed else []
        texts = {each.name for each in inputs if each.type == "string"}
        self._may_be_blank = texts if of_events and is_typed else set()
        self.clock: InputField | None = None
        self._absent_clock: str | None = None
        if clock is None or clock == "now":
            self._match(header, inputs, starts)
        else:
            self._match_with_clock(header, inputs, starts, clock)
        self._names, self._spellings = header.names, spellings
        self._epochs = {each.name for each in inputs if each.epoch}
        self._secrets = {each.name for each in inputs if each.never_store}
        self._inputs = {each.name: each.type for each in inputs}
        self._kinds: dict[str, Type] = {**_EXTRAS, self.clock_name: "datetime", **self._inputs}
        self._used = [
            (at, column, self.targets[column], type_of(column, spellings.options.types))
            for at, column in enumerate(header.names)
            if column in self.targets
        ]
        self._holds_made_floats = cache(self._find_made_floats)

    @property
    def clock_name(self) -> str:
        """The name under which `targets` or `nested` has the clock."""
        return self.clock.name if self.clock else "now"

    @property
    def has_clock(self) -> bool:
        """Whether the file has a place for each case's own clock."""
        return self.clock_name in {*self.targets.values(), *self.nested}

    def _match(self, header: Header, fields: Sequence[InputField], starts: list[str]) -> None:
        self.nested = {each.name: each for each in fields if each.path and each.path[0] in starts}
        extras = ["expected_label"] if self.clock else list(_EXTRAS)
        self.targets, self.ignored = _match_columns(header, fields, self.nested.values(), extras)

    def _match_with_clock(
        self, header: Header, inputs: Sequence[InputField], starts: list[str], clock: str
    ) -> None:
        found = clock_field(clock, inputs, header.names)
        self.clock = InputField(found.name, "datetime", found.name, epoch=found.epoch)
        self._match(header, inputs if found in inputs else [*inputs, found], starts)
        if self.has_clock:
            return
        # A project's other files, such as an export of its audit trail, have `now`.
        self.clock, self._absent_clock = None, clock
        self._match(header, inputs, starts)
        if "now" not in self.targets.values():
            raise ValueError(
                f"has no input, column or path {shorten(clock)} for the cases' clock; it has "
                f"{_listed(header.names)}. Name one with --clock, or for none, give `--clock now`"
            )

    def warnings(self) -> Iterator[str]:
        """Name each value that is not read from where the playbook or the settings say."""
        if self._absent_clock:
            yield f"the cases have no {shorten(self._absent_clock)}, so their clock is `now`"
        for name, each in self.nested.items():
            if name in self.targets and each.path[0] not in (name, *_EXTRAS):
                yield (
                    f"`{name}` is read from the column of that name, not from "
                    f"`{'.'.join(each.path)}` as in an event; if that is wrong, rename the input"
                )

    def zone_warning(self, cells: Sequence[Any], zone: str) -> str | None:
        """Warn if a row's clock is taken for UTC, while the evidence's times are in `zone`."""
        clock = next((cells[at] for at, _, name, _ in self._used if name == self.clock_name), None)
        if clock is None and (field := self.nested.get(self.clock_name)):
            with suppress(InputError):
                clock = at_its_path(
                    field, dict(zip(self._names, map(_unpacked, cells), strict=True))
                )
        if not _lacks_zone(clock):
            return None
        return (
            f"the cases' clocks have no zone, so they are read as UTC, but `time_zone` is {zone}; "
            "if they are local times, each case sees the evidence of another hour, perhaps of its "
            "future. Give them an offset, or take the cases from a SELECT"
        )

    def case(self, line: int, cells: Sequence[Any]) -> CaseRow:
        """Return the case in one row."""
        try:
            at_paths = self._at_paths(cells) if self.nested else {}
        except InputError as error:
            return CaseRow(line, problem=str(error))
        values = {name: value for name, value in at_paths.items() if value is not None}
        for at, column, name, declared in self._used:
            value = cells[at]
            if value is None or name in at_paths:
                continue
            if isinstance(value, str) and not value.strip() and name not in self._may_be_blank:
                continue
            if name in values:
                return CaseRow(line, problem=f"the row has `{name}` twice")
            kind = self._kinds[name]
            if name in self._epochs and declared != "excel_date" and _is_count(value):
                kind = "integer"  # seconds, as in an event, whatever their size suggests
            if name == "expected_label" and isinstance(value, bool | float):
                value = None if math.isnan(value) else as_label(value)
            if declared == "trimmed" and isinstance(value, str):
                value = value.strip(spreadsheets.PADDING)
            try:
                values[name] = self._plain(column, value, kind, declared)
                if isinstance(value, str) and ("+" in value or value.endswith(".0")):
                    values[name] = self._undamaged(column, values[name], kind, declared)
                is_rounded = self._format == "parquet" and _is_long_float(value)
                if is_rounded and kind == "integer" and declared != "float":
                    raise ValueError(spreadsheets.why_shortened(self._spellings.path, column))
            except ValueError as why:
                shown = "a value" if name in self._secrets else shorten(value)
                return CaseRow(line, problem=f"{shorten(column)} is {shown}, {why}")
        inputs = {name: value for name, value in values.items() if name in self._inputs}
        extras = []
        for name, kind in _EXTRAS.items():
            try:
                extras.append(convert(values.get(name), kind))
            except ValueError as error:
                return CaseRow(line, inputs, problem=f"`{name}` {error}")
        now, label = extras
        if self.clock:
            try:
                now = validate_input(self.clock, values.get(self.clock.name))
            except InputError as error:
                problem = f"the clock {shorten(self.clock.name)} {error.problem}"
                if self.clock.name in self._secrets:
                    problem = problem.partition(", but is ")[0]
                return CaseRow(line, inputs, problem=problem)
        return CaseRow(line, inputs, now, label and label.strip())

    def _at_paths(self, cells: Sequence[Any]) -> dict[str, Any]:
        """Return the inputs that a row does not give by name, read just as from an event."""
        record = dict(zip(self._names, cells, strict=True))
        if self._format == "jsonl":  # where a key that only other lines have is null
            record = {name: cell for name, cell in record.items() if cell is not None}
        for each in self.nested.values():
            if self._format == "parquet" and (each.path[1:] or each.type.endswith("[]")):
                record[each.path[0]] = _unpacked(record[each.path[0]])
        wanted = [each for each in self.nested.values() if not is_named_in(each, record)]
        typed = inputs_from_event(wanted, record)
        # A case holds what was given, and no defaults.
        return {x.name: None if at_its_path(x, record) is None else typed[x.name] for x in wanted}

    def _plain(self, column: str, value: Any, kind: Type, declared: Declared | None) -> Any:
        """Return a number or a time in its plain form, and any other value as it is."""
        if kind in ("integer", "float") and isinstance(value, str):
            plain = self._spellings.number(column, value.strip(), kind == "integer")
        elif kind in ("date", "datetime") and type(value) in (str, int, float):
            if isinstance(value, str) and _ISO.match(value) and "m" not in value.lower():
                return value
            plain = self._spellings.time(column, str(value).strip(), declared)
        else:
            return value
        return value if plain == str(value).strip() else plain

    def _undamaged(self, column: str, cell: str, kind: Type, declared: Declared | None) -> str:
        """Refuse a cell whose every digit matters, if a spreadsheet may have changed it."""
        path = self._spellings.path
        if kind not in ("string", "integer") or declared in ("verbatim", "float"):
            return cell
        if self.targets[column] in self._epochs and "E+" in cell:
            raise ValueError("a time that a spreadsheet may have rounded; export all its digits")
        if re.fullmatch(spreadsheets.SHORTENED, cell.strip()):
            raise ValueError(spreadsheets.why_shortened(path, column))
        if kind == "string" and _MADE_FLOAT.fullmatch(cell):
            if declared == "integer":
                return cell.removesuffix(".0")
            if self._holds_made_floats(column):
                raise ValueError(spreadsheets.why_made_float(path, column))
        return cell

    def _find_made_floats(self, column: str) -> bool:
        return not any(map(_FRACTION.fullmatch, self._spellings.cells_of(column)))


def _lacks_zone(time: Any) -> bool:
    if isinstance(time, str):
        return bool(time.strip()) and not _is_count(time) and not _ZONE.search(time)
    return isinstance(time, date) and getattr(time, "tzinfo", None) is None


def _is_long_float(cell: Any) -> bool:
    return isinstance(cell, float) and SAFE_INTEGER <= abs(cell) < math.inf


def _is_count(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(_COUNT.fullmatch(cell.strip()))


def _unpacked(cell: Any) -> Any:
    """Return the object or the list that a cell holds as JSON text, or else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):  # a path then says that it meets text
            return EXACT_JSON.decode(cell)
    return cell


def read_cases(
    path: StrPath,
    inputs: Sequence[InputField],
    *,
    of_events: bool = False,
    on_ignored: Callable[[list[str]], None] | None = None,
    files: Files | None = None,
    clock: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
    on_header: Callable[[list[str]], None] | None = None,
    zone: str | None = None,
) -> Iterator[CaseRow]:
    """Stream the cases of a data file. `files` has the `[files]` settings.

    A fault in its header raises CasesError from this call. `on_ignored` is told once of any
    columns that are not used. With `on_header`, which is told all names, cases keep their `cells`.
    `zone` is the evidence's, if that is not UTC.
    """
    options = options_for(path, files or {})

    def cells_of(column: str) -> Iterator[str]:
        if os.path.isfile(path):  # a pipe can be read only once
            at = header.names.index(column)
            for _, cells, problem in read_records(path, options, inputs)[1]:
                if not problem and cells[at] is not None:
                    yield str(cells[at]).strip()

    def cases() -> Iterator[CaseRow]:
        is_told = False
        with blaming(path):
            for line, cells, problem in records:
                if zone and not (is_told or problem) and (said := reader.zone_warning(cells, zone)):
                    is_told = True
                    warn(said)
                if problem:
                    yield CaseRow(line, problem=f"the row {problem}")
                elif on_header:
                    yield replace(reader.case(line, cells), cells=cells)
                else:
                    yield reader.case(line, cells)

    with blaming(path):
        header, records = read_records(path, options, inputs)
        reader = CaseReader(header, inputs, Spellings(path, options, cells_of), of_events, clock)
    if on_header:
        on_header(header.names)
    if reader.ignored and on_ignored:
        on_ignored(reader.ignored)
    for warning in reader.warnings():
        warn(warning)
    return cases()


def read_records(
    path: StrPath, options: FileOptions, inputs: Sequence[InputField]
) -> tuple[Header, Iterator[Record]]:
    """Return a file's header and a stream of its rows. ValueError or OSError says why it cannot."""
    if os.path.isdir(path):
        raise ValueError("is a folder; give one file of cases")
    os.stat(path)
    match format_of(path):
        case None:
            raise ValueError(f"has an unknown ending; use {ENDINGS}")
        case "parquet":
            from playbookc.inputs.parquet import read_parquet

            return read_parquet(path)
        case "jsonl":
            return _read_json(path, options)
    required = {usable_name(each.name) for each in inputs if each.required and each.default is None}
    header, records = delimited.read_table(path, options, partial(_header_naming, required))
    places = [at for at, x in enumerate(header.names) if type_of(x, options.types) != "verbatim"]

    def without_guards(record: Record) -> Record:
        if cells := record.cells:
            for at in places:
                cells[at] = plain_cell(cells[at])
        return record

    return header, map(without_guards, records)


def _header_naming(required: set[str], head: Sequence[Record]) -> int:
    """Return the header's place. If the usual one lacks a required input, another row may not."""
    naming = [
        at
        for at, record in enumerate(head)
        if required <= {usable_name(cell.strip()) for cell in record.cells}
    ]
    usual = header_at(head)
    return naming[0] if naming and usual not in naming else usual


def as_label(value: Any) -> str | None:
    """Return the label that a cell stands for, such as `true` for a flag that is set."""
    if value is None or isinstance(value, str):
        return (value or "").strip() or None
    if isinstance(value, bool):
        return str(value).lower()
    whole = as_whole(value) if isinstance(value, float) and math.isfinite(value) else None
    return str(value if whole is None else whole)


def plain_cell(cell: str) -> str:
    """Return a cell without its guard from a spreadsheet, or empty text for an exported null."""
    if cell[:1] in "'=" and re.fullmatch(spreadsheets.GUARDED, cell):
        return cell.strip(spreadsheets.GUARD_MARKS)
    return "" if cell == spreadsheets.EXPORTED_NULL else cell


def count_cases(path: StrPath, files: Files | None = None) -> int | None:
    """Count the rows for a progress bar, unless the file can be read only once or not at all."""
    if os.path.isfile(path):
        with suppress(OSError, ValueError):
            return sum(1 for _ in read_records(path, options_for(path, files or {}), ())[1])
    return None


@contextmanager
def blaming(path: StrPath) -> Iterator[None]:
    """Turn a fault in reading cases into a CasesError that names their source."""
    try:
        yield
    except OSError as error:
        raise CasesError(f"`{path}`: {str(error.strerror).lower()}") from None
    except ValueError as error:
        raise CasesError(f"`{path}`: {error}") from None


def _read_json(path: StrPath, options: FileOptions) -> tuple[Header, Iterator[Record]]:
    def rows() -> Iterator[delimited.Found]:
        return delimited.read_json(read_lines(path, options.encoding), EXACT_JSON)

    # Any line may bring a new key, so a first pass stands in for the header.
    keys: dict[str, Any] = {}
    first_problem, line = None, 0
    for line, row, problem in rows():
        if not problem:
            keys |= row
        elif row is None:  # a broken array, whose later rows cannot be found
            raise ValueError(f"line {line} {problem}")
        elif not first_problem:
            first_problem = f"line {line} {problem}"
    if first_problem and not keys:
        raise ValueError(first_problem)
    if not line:
        raise ValueError("is empty; write one {...} on each line")
    return Header(list(keys)), (
        Record(line, [] if problem else list(map(row.get, keys)), problem)
        for line, row, problem in rows()
    )


def _match_columns(
    header: Header, inputs: Sequence[InputField], nested: Collection[InputField], extras: list[str]
) -> tuple[dict[str, str], list[str]]:
    """Return the name that each column supplies, and the columns that supply none."""
    columns, targets = header.names, dict[str, str]()
    # An event has many keys, so one that is only like such an input's name does not stand for it.
    names = [*extras, *(x.name for x in inputs if x not in nested or x.name in columns)]
    starts = {each.path[0] for each in nested}
    folded = {name.lower(): name for name in names}
    ignored = []
    for column in columns:
        text = column.strip()
        if name := (text if text in names else folded.get(text.lower())):
            targets[column] = name
        elif text and column not in starts:
            ignored.append(text)
    unclaimed = {usable_name(name): name for name in names if name not in targets.values()}
    for column in columns:
        if column.strip() in ignored and (name := unclaimed.get(usable_name(column.strip()))):
            targets[column] = name
            ignored.remove(column.strip())
    if header.doubt and not targets:
        raise ValueError(header.doubt)
    absent = [name for name in names if name not in targets.values()]
    for column in ignored:
        for name in absent:
            if is_typo(column, name):
                raise ValueError(
                    f"has the unknown column {shorten(column)}; did you mean `{name}`?"
                )
    for each in inputs:
        if each.required and each.default is None and each.name in absent:
            path = f" (in JSON or Parquet, `{'.'.join(each.path)}` will do)" if each.path else ""
            raise ValueError(
                f"has no column for the required input `{each.name}`{path}; "
                f"it has {_listed(columns)}"
            )
    return targets, ignored


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(shorten(column) for column in columns[:20]) or "none"
