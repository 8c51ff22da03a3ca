"""Keeps the rows of a file of cases in the scratch, in order and unconverted.

They are the rows that `run` reads. DuckDB copies them itself from Parquet and from tidy CSV.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from playbook_runtime.adapters.files.layout import Header, Record
from playbook_runtime.adapters.files.names import format_of
from playbook_runtime.adapters.files.options import Files, options_for
from playbook_runtime.adapters.files.spellings import TWO_WAYS, Spellings
from playbook_runtime.adapters.files.tidy_csv import holds_any, load_if_tidy, text_cells
from playbook_runtime.files import StrPath
from playbook_runtime.numbers import Exact, spelling
from playbook_runtime.plan import InputField
from playbook_runtime.strict_json import EXACT_JSON
from playbookc.inputs.cases import read_records
from playbookc.inputs.parquet import parquet_errors, select_cells
from playbookc.measure.backtest.scratch import Scratch

_EXTRAS = "NULL::VARCHAR AS problem, NULL::VARCHAR AS exact"
# The reader of cases undoes an exported null, and what guards a number from a spreadsheet.
_TO_UNDO = {b"\\N": rb"\\N", b"'": rb"'[+0-9]", b'="': b'="'}
# DuckDB would round a long number in `exact`, so this mark makes it refuse to read that JSON.
_NOT_FOR_SQL = "!"


class GivenCases(NamedTuple):
    """A table with `c0`, `c1`... for the cells, whose `rowid` is the case's key.

    `problem` says why a row is unreadable. `exact` is the row as a JSON array, where text cannot
    stand for its values. SQL must test it with `json_valid`, and Python read it with `exact_cells`.
    """

    table: str
    header: Header
    types: list[str]
    spellings: Spellings
    has_exact: bool

    @property
    def names(self) -> list[str]:
        return self.header.names

    @property
    def cells(self) -> list[str]:
        return list(text_cells(len(self.names)))

    def is_text(self, at: int) -> str:
        """Return SQL that is false where JSON is known to have had no text in a column."""
        kind = f"CASE WHEN json_valid(exact) THEN json_type(exact, '/{at}') END"
        return f"coalesce({kind} = 'VARCHAR', true)" if self.has_exact else "true"

    def may_be_thousands(self, cell: str) -> str:
        """Return SQL that is true where a plain number, such as `1.234`, may mean another."""
        if self.spellings.options.decimal_mark == ",":
            return f"coalesce(contains({cell}, '.'), false)"
        two_ways = f"regexp_full_match({cell}, '{TWO_WAYS}')"
        one_way = f"FROM {self.table} WHERE regexp_full_match({cell}, '-?[0-9]+[.][0-9]+')"
        is_open = f"NOT EXISTS ({one_way} AND NOT {two_ways})"
        has_others = f"EXISTS (FROM {self.table} WHERE regexp_matches({cell}, ',|[.].*[.]'))"
        return f"(coalesce({two_ways}, false) AND ({is_open} OR {has_others}))"


def load_given(
    scratch: Scratch, path: StrPath, files: Files | None = None, inputs: Sequence[InputField] = ()
) -> GivenCases:
    """Load a file of cases. ValueError or OSError says why it cannot be read."""
    table, options = scratch.name("given_cases"), options_for(path, files or {})
    if format_of(path) == "parquet" and os.path.isfile(path):
        with parquet_errors():
            header, select = select_cells(scratch.connection, path)
            scratch.run(f"CREATE TABLE {table} AS SELECT {_EXTRAS}, * FROM ({select})")
    else:
        header, records = read_records(path, options, inputs)
        is_direct = header.plain and os.path.isfile(path) and not holds_any(path, _TO_UNDO)
        if not (is_direct and load_if_tidy(scratch.connection, table, path, header, f"{_EXTRAS},")):
            width = len(header.names)
            columns = {"problem": "VARCHAR", "exact": "VARCHAR"} | text_cells(width)
            source = scratch.source(columns, _as_text(records, width, format_of(path) == "jsonl"))
            scratch.run(f"CREATE OR REPLACE TABLE {table} AS FROM {source}")

    def cells_of(name: str) -> list[str]:
        select = f"SELECT DISTINCT c{header.names.index(name)}::VARCHAR FROM {table}"
        return [cell.strip() for (cell,) in scratch.stream(select) if cell]

    types = [kind for _, kind, *_ in scratch.run(f"DESCRIBE {table}")][2:]
    has_exact = bool(scratch.run(f"SELECT 1 FROM {table} WHERE exact IS NOT NULL LIMIT 1"))
    return GivenCases(table, header, types, Spellings(path, options, cells_of), has_exact)


def _as_text(records: Iterator[Record], width: int, from_json: bool) -> Iterator[list[Any]]:
    for line, cells, problem in records:
        if problem:
            yield [f"line {line} {problem}", None, *[None] * width]
        elif not from_json or all(map(_is_as_good_as_text, cells)):
            yield [None, None, *cells]
        else:
            has_long = _has_long_number(cells)
            texts = list(map(_with_every_digit if has_long else json.dumps, cells))
            pairs = zip(cells, texts, strict=True)
            shown = (cell if cell is None or type(cell) is str else text for cell, text in pairs)
            yield [None, f"{_NOT_FOR_SQL if has_long else ''}[{','.join(texts)}]", *shown]


def exact_cells(exact: str) -> list[Any]:
    """Return the cells of a row that has `exact`."""
    cells: list[Any] = EXACT_JSON.decode(exact.removeprefix(_NOT_FOR_SQL))
    return cells


def _has_long_number(values: Iterable[Any]) -> bool:
    for value in values:
        if (kind := type(value)) is Exact:
            return True
        if kind in (dict, list) and _has_long_number(value.values() if kind is dict else value):
            return True
    return False


def _with_every_digit(value: Any) -> str:
    if isinstance(value, dict):
        members = (f"{json.dumps(key)}:{_with_every_digit(x)}" for key, x in value.items())
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_with_every_digit, value))}]"
    if isinstance(value, Exact):
        return text + ".0" if (text := spelling(value)).lstrip("-").isdigit() else text
    return json.dumps(value)


def _is_as_good_as_text(value: object) -> bool:
    if isinstance(value, str):
        # Empty text would come back as null, and in an event the two differ.
        return bool(value) and (value.isascii() or not re.search("[\ud800-\udfff]", value))
    return value is None or (type(value) is int and value.bit_length() < 64)
