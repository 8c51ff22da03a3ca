"""Reading a file of cases: a column for each input, and optionally `now` and `expected_label`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, islice
from typing import Any

from playbook_compiler.typos import is_typo
from playbook_runtime.adapters.files import delimited, spreadsheets
from playbook_runtime.adapters.files.layout import Header
from playbook_runtime.adapters.files.names import ENDINGS, ending_of, usable_name
from playbook_runtime.adapters.files.options import (
    NO_OPTIONS,
    FileOptions,
    Files,
    options_for,
    type_of,
)
from playbook_runtime.adapters.files.spellings import Spellings
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.files import StrPath
from playbook_runtime.plan import InputField
from playbook_runtime.values import Type, convert

_EXTRAS: dict[str, Type] = {"now": "datetime", "expected_label": "string"}
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}($|[T ][0-9]{2}:)")

_Row = tuple[int, Iterable[tuple[str, Any]], str | None]  # line, cells by column, problem
_Start = Callable[[Header], None]  # takes the column names before the first row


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


def read_cases(
    path: StrPath,
    inputs: Sequence[InputField],
    *,
    on_ignored: Callable[[list[str]], None] | None = None,
    files: Files | None = None,
) -> Iterator[CaseRow]:
    """Stream the cases of a data file. `files` has the `[files]` settings.

    A fault of the whole file raises CasesError from this call. `on_ignored` is told once of any
    columns that are not used.
    """
    cases = _read(path, inputs, on_ignored, options_for(path, files or {}))
    first = next(cases, None)
    return cases if first is None else chain([first], cases)


def count_cases(path: StrPath) -> int | None:
    """Estimate the cases for a progress bar: a quoted line break counts as one more."""
    kind = delimited.format_of(path)
    if (
        kind in (None, "xlsx")
        or ending_of(path) in (".json", ".json.gz")
        or not os.path.isfile(path)
    ):
        return None
    try:
        if kind == "parquet":
            from playbook_runtime.adapters.files.parquet import count_rows

            return count_rows(path)
        with delimited.open_text(path) as file:
            lines = sum(1 for line in file if line.strip(",; \t\r\n") and line[:4] != "sep=")
    except (OSError, ValueError):
        return None
    return max(lines - (kind == "csv"), 0)


def _read(
    path: StrPath,
    inputs: Sequence[InputField],
    on_ignored: Callable[[list[str]], None] | None,
    options: FileOptions,
) -> Iterator[CaseRow]:
    targets: dict[str, str] = {}
    columns: list[str] = []
    declared = {each.name: each.type for each in inputs}

    def start(header: Header) -> None:
        columns.extend(header.names)
        ignored = match_columns(columns, inputs, targets, header.doubt)
        if ignored and on_ignored:
            on_ignored(ignored)

    def cells_of(column: str, most: int | None) -> Iterator[str]:
        if os.path.isfile(path):  # a pipe can be read only once
            for _, cells, _ in islice(read_rows(path, lambda _: None, options, inputs), most):
                yield from (str(v).strip() for name, v in cells if name == column and v is not None)

    spellings = Spellings(path, options, columns, cells_of)
    with blaming(path):
        for line, cells, problem in read_rows(path, start, options, inputs):
            if problem:
                yield CaseRow(line, problem=f"the row {problem}")
            else:
                yield make_case(line, cells, targets, declared, spellings)


def read_rows(
    path: StrPath,
    start: _Start,
    options: FileOptions = NO_OPTIONS,
    inputs: Sequence[InputField] = (),
) -> Iterator[_Row]:
    """Stream a file's rows as they are. `start` is given the column names first."""
    if os.path.isdir(path):
        raise ValueError("is a folder; give one file of cases")
    os.stat(path)
    match delimited.format_of(path):
        case None:
            raise ValueError(f"has an unknown ending; use {ENDINGS}")
        case "parquet":
            return _parquet_rows(path, start)
        case "jsonl":
            return _json_rows(path, start, options)
    required = [each.name for each in inputs if each.required and each.default is None]
    return _table_rows(path, start, options, required)


@contextmanager
def blaming(path: StrPath) -> Iterator[None]:
    """Turn a fault in reading cases into a CasesError that names their source."""
    try:
        yield
    except OSError as error:
        raise CasesError(f"`{path}`: {str(error.strerror).lower()}") from None
    except ValueError as error:
        raise CasesError(f"`{path}`: {error}") from None


def _table_rows(
    path: StrPath, start: _Start, options: FileOptions, required: list[str]
) -> Iterator[_Row]:
    with delimited.open_table(path, options, required) as (header, records):
        start(header)
        for line, cells, problem in records:
            yield (
                line,
                zip(header.names, map(spreadsheets.plain_cell, cells), strict=False),
                problem,
            )


def _json_rows(path: StrPath, start: _Start, options: FileOptions) -> Iterator[_Row]:
    with delimited.open_text(path, options) as file:
        # Any line may bring a new key, so a first pass stands in for the header.
        keys: dict[str, Any] = {}
        first_problem, line = None, 0
        for line, row, problem in delimited.read_json(file):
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
    start(Header(list(keys)))
    with delimited.open_text(path, options) as file:
        for line, row, problem in delimited.read_json(file):
            yield line, () if problem else row.items(), problem


def _parquet_rows(path: StrPath, start: _Start) -> Iterator[_Row]:
    from playbook_runtime.adapters.files.parquet import open_parquet

    with open_parquet(path) as (names, rows):
        delimited.check_distinct(names)
        start(Header(names))
        for number, row in enumerate(rows, 1):
            yield number, zip(names, row, strict=True), None


def make_case(
    line: int,
    cells: Iterable[tuple[str, Any]],
    targets: dict[str, str],
    declared: dict[str, Type],
    spellings: Spellings,
) -> CaseRow:
    """Return the case in one row, given the name that each column supplies."""
    values = {}
    for column, value in cells:
        name = targets.get(column)
        if name is None or value is None or (isinstance(value, str) and not value.strip()):
            continue
        if name in values:
            return CaseRow(line, problem=f"the row has `{name}` twice")
        try:
            values[name] = _plain(column, value, declared.get(name) or _EXTRAS[name], spellings)
        except ValueError as why:
            return CaseRow(line, problem=f"{shorten(column)} is {shorten(value)}, {why}")
    inputs = {name: value for name, value in values.items() if name in declared}
    for name, value in inputs.items():
        is_exact = declared[name] == "string" or (declared[name] == "integer" and "+" in str(value))
        if is_exact and isinstance(value, str) and (damage := spreadsheets.damage(name, value)):
            problem = f"`{name}` is {shorten(value)}, {damage}"
            return CaseRow(line, inputs, problem=problem)
    extras = []
    for name, kind in _EXTRAS.items():
        try:
            extras.append(convert(values.get(name), kind))
        except ValueError as error:
            return CaseRow(line, inputs, problem=f"`{name}` {error}")
    now, label = extras
    return CaseRow(line, inputs, now, label and label.strip())


def _plain(column: str, value: Any, kind: Type, spellings: Spellings) -> Any:
    """Return a number or a time in its plain form, and any other value as it is."""
    if kind in ("integer", "float") and isinstance(value, str):
        plain = spellings.number(column, value.strip(), kind == "integer")
    elif kind in ("date", "datetime") and type(value) in (str, int, float):
        if isinstance(value, str) and _ISO.match(value) and "m" not in value.lower():
            return value
        plain = spellings.time(column, str(value).strip(), type_of(column, spellings.options.types))
    else:
        return value
    return value if plain == str(value).strip() else plain


def match_columns(
    columns: list[str],
    inputs: Sequence[InputField],
    targets: dict[str, str],
    doubt: str | None = None,
) -> list[str]:
    """Fill `targets` with the name that each column supplies, and return the other columns.

    `doubt` is the fault if none supplies any.
    """
    names = [*_EXTRAS, *(each.name for each in inputs)]
    folded = {name.lower(): name for name in names}
    ignored = []
    for column in columns:
        text = column.strip()
        if name := (text if text in names else folded.get(text.lower())):
            targets[column] = name
        elif text:
            ignored.append(text)
    unclaimed = {usable_name(name): name for name in names if name not in targets.values()}
    for column in columns:
        if column.strip() in ignored and (name := unclaimed.get(usable_name(column.strip()))):
            targets[column] = name
            ignored.remove(column.strip())
    if doubt and not targets:
        raise ValueError(doubt)
    absent = [name for name in names if name not in targets.values()]
    for column in ignored:
        for name in absent:
            if is_typo(column, name):
                raise ValueError(
                    f"has the unknown column {shorten(column)}; did you mean `{name}`?"
                )
    for each in inputs:
        if each.required and each.default is None and each.name in absent:
            found = ", ".join(shorten(column) for column in columns[:20]) or "none"
            raise ValueError(f"has no column for the required input `{each.name}`; it has {found}")
    return ignored
