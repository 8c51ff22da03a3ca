"""Loads the cases into the scratch as they were given, in order and unconverted.

DuckDB reads Parquet and tidy CSV directly. Any other file goes through the reader that `run` uses.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import duckdb

from playbook_runtime.adapters.files import delimited
from playbook_runtime.adapters.files.folder import parquet_source
from playbook_runtime.adapters.files.layout import Header
from playbook_runtime.adapters.files.options import Files, options_for
from playbook_runtime.adapters.files.spellings import TWO_WAYS, Spellings
from playbook_runtime.adapters.files.tidy_csv import holds_any, load_if_tidy
from playbook_runtime.adapters.sql.results import one_line
from playbook_runtime.files import StrPath
from playbook_runtime.plan import InputField
from playbookc.inputs.cases import read_rows
from playbookc.measure.backtest.scratch import Scratch

_EXTRAS = "NULL::VARCHAR AS problem, NULL::VARCHAR AS exact"
# The reader of cases undoes an exported null, and what guards a number from a spreadsheet.
_TO_UNDO = {b"\\N": rb"\\N", b"'": rb"'[+0-9]", b'="': b'="'}


class GivenCases(NamedTuple):
    """A table with `c0`, `c1`... for the cells, whose `rowid` is the case's key.

    `problem` says why a row is unreadable. `exact` is the row as JSON, where text cannot stand
    for its values.
    """

    table: str
    names: list[str]
    types: list[str]
    spellings: Spellings
    doubt: str | None = None  # that the names are a row of data

    @property
    def cells(self) -> list[str]:
        return [f"c{index}" for index in range(len(self.names))]

    def may_be_thousands(self, cell: str) -> str:
        """Return SQL that is true where a plain number, such as `1.234`, may mean another."""
        if self.spellings.options.decimal_mark == ",":
            return f"coalesce(contains({cell}, '.'), false)"
        two_ways = f"regexp_full_match({cell}, '{TWO_WAYS}')"
        one_way = f"FROM {self.table} WHERE regexp_full_match({cell}, '-?[0-9]+[.][0-9]+')"
        is_open = f"NOT EXISTS ({one_way} AND NOT {two_ways})"
        has_commas = f"EXISTS (FROM {self.table} WHERE contains({cell}, ','))"
        return f"(coalesce({two_ways}, false) AND ({is_open} OR {has_commas}))"

    def pairs(self, exact: str | None, cells: Sequence[Any]) -> Iterable[tuple[str, Any]]:
        """Return a row's values by column, as `run` would read them."""
        if exact is None:
            return zip(self.names, cells, strict=True)
        row: dict[str, Any] = json.loads(exact)
        return row.items()


def load_given(
    scratch: Scratch, path: StrPath, files: Files | None = None, inputs: Sequence[InputField] = ()
) -> GivenCases:
    """Load a file of cases. ValueError or OSError says why it cannot be read."""
    names: list[str] = []
    headers: list[Header] = []
    options = options_for(path, files or {})
    rows = read_rows(path, headers.append, options, inputs)
    table, kind = scratch.name("given_cases"), delimited.format_of(path)

    def cells_of(name: str, most: int | None) -> list[str]:
        first = f"(FROM {table} LIMIT {most})" if most else table
        select = f"SELECT DISTINCT c{names.index(name)}::VARCHAR FROM {first}"
        # On a cursor of its own, as it is asked while the cases are being read from the scratch.
        with scratch.connection.cursor() as cursor:
            return [cell.strip() for (cell,) in cursor.execute(select).fetchall() if cell]

    given_cases = GivenCases(table, names, [], Spellings(path, options, names, cells_of))
    if kind == "parquet":
        return _load_parquet(scratch, given_cases, path)
    first = list(islice(rows, 1))
    [header] = headers
    names += header.names
    given_cases = given_cases._replace(types=["VARCHAR"] * len(names), doubt=header.doubt)
    is_direct = header.plain and os.path.isfile(path) and not holds_any(path, _TO_UNDO)
    if not (is_direct and load_if_tidy(scratch.connection, table, path, header, f"{_EXTRAS},")):
        columns = dict.fromkeys(["problem", "exact", *given_cases.cells], "VARCHAR")
        source = scratch.source(columns, _as_text(chain(first, rows), names, kind == "jsonl"))
        scratch.run(f"CREATE OR REPLACE TABLE {table} AS FROM {source}")
    return given_cases


def _load_parquet(scratch: Scratch, given_cases: GivenCases, path: StrPath) -> GivenCases:
    table = given_cases.table
    try:
        for name, kind, *_ in scratch.run(f"DESCRIBE FROM {parquet_source(path)}"):
            given_cases.names.append(name)
            given_cases.types.append(kind)
        delimited.check_distinct(given_cases.names)
        source = f"{parquet_source(path)} AS given({', '.join(given_cases.cells)})"
        # A 4-byte float stands for its shortest spelling, which only its text keeps.
        columns = [
            f"{cell}::VARCHAR::DOUBLE AS {cell}" if kind == "FLOAT" else cell
            for cell, kind in zip(given_cases.cells, given_cases.types, strict=True)
        ]
        scratch.run(f"CREATE TABLE {table} AS SELECT {_EXTRAS}, {', '.join(columns)} FROM {source}")
    except duckdb.Error as error:
        raise ValueError(f"cannot be read as Parquet: {one_line(error)}") from None
    return given_cases._replace(
        types=["DOUBLE" if kind == "FLOAT" else kind for kind in given_cases.types]
    )


def _as_text(
    rows: Iterable[tuple[int, Iterable[tuple[str, Any]], str | None]],
    names: list[str],
    from_json: bool,
) -> Iterator[list[Any]]:
    for line, pairs, problem in rows:
        if problem:
            yield [f"line {line} {problem}", None, *[None] * len(names)]
        elif not from_json:
            yield [None, None, *(cell for _, cell in pairs)]
        else:
            row = dict(pairs)
            cells = [row.get(name) for name in names]
            if all(map(_is_as_good_as_text, cells)):
                yield [None, None, *cells]
            else:
                shown = (c if c is None or isinstance(c, str) else json.dumps(c) for c in cells)
                yield [None, json.dumps(row), *shown]


def _is_as_good_as_text(value: object) -> bool:
    if isinstance(value, str):
        return value.isascii() or not re.search("[\ud800-\udfff]", value)
    return value is None or (type(value) is int and value.bit_length() < 64)
