"""Loading a data file into DuckDB as a table.

DuckDB reads a tidy file directly. Any other goes through Python's reader first, which either
makes a tidy copy or names the line at fault.
"""

import json
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection

from playbook_runtime.adapters.files import delimited, spreadsheets
from playbook_runtime.adapters.files.inference import CellError, Cells, Written, typed
from playbook_runtime.adapters.files.layout import Record, check_distinct
from playbook_runtime.adapters.files.names import ENDINGS, format_of
from playbook_runtime.adapters.files.options import (
    NO_OPTIONS,
    Declared,
    FileOptions,
    setting,
    type_of,
)
from playbook_runtime.adapters.files.spellings import Spellings
from playbook_runtime.adapters.files.text import is_gzipped, open_bytes, read_lines
from playbook_runtime.adapters.files.tidy_csv import (
    USUAL_LINE,
    exact_file,
    load_if_tidy,
    scratch_file,
    text_cells,
    tidy_copy,
)
from playbook_runtime.errors import EvidenceError, closest, shorten
from playbook_runtime.files import StrPath
from playbook_runtime.numbers import SAFE_INTEGER
from playbook_runtime.sql.lexing import quote_name, quote_text
from playbook_runtime.sql.names import usable_names
from playbook_runtime.sql.results import one_line

_CELLS = "temp.main.playbook_cells"
_OBJECTS = "temp.main.playbook_objects"
_JSON_NUMBERS = {"BIGINT", "UBIGINT", "DOUBLE"}


class Loaded(NamedTuple):
    """A file that has become a table. Names are in small letters."""

    path: Path
    options: FileOptions
    source: str  # SQL for the table that holds its sound columns
    names: dict[str, str]  # each column's usable name, by its own
    faults: dict[str, str]  # by column
    doubt: str | None  # that the first row is no header


class _Column(NamedTuple):
    name: str
    text: str  # SQL for its cells as text
    convert: Callable[[Cells, Declared | None, Spellings], str]


class _Staged(NamedTuple):
    source: str
    columns: list[_Column]
    doubt: str | None = None


def load_table(
    connection: DuckDBPyConnection,
    path: StrPath,
    table: str,
    types: Mapping[str, Declared] | None = None,
    options: FileOptions = NO_OPTIONS,
    wanted: Collection[str] = (),
) -> Loaded:
    """Create `table` from one file, in the file's order, or raise EvidenceError naming the file.

    A column that cannot be read fails only the SQL that reads it. A column whose usable name is
    `wanted` is there under that name too.
    """
    kind, types = format_of(path), types or {}
    try:
        if kind is None:
            raise ValueError(f"is not a data file; they end in {ENDINGS}")
        if kind == "parquet":
            staged = _stage_parquet(connection, path, types, options)
        elif kind == "jsonl":
            staged = _stage_json(connection, path, options)
        else:
            staged = _stage_rows(connection, path, options)
        return _create(connection, Path(path), table, types, options, wanted, staged)
    except OSError as error:
        raise EvidenceError(f"`{path}`: {str(error.strerror).lower()}") from error
    except ValueError as error:
        raise EvidenceError(f"`{path}`: {error}") from error
    except duckdb.Error as error:
        lead = "cannot be read as Parquet: " if kind == "parquet" else ""
        raise EvidenceError(f"`{path}`: {lead}{one_line(error)}") from error
    finally:
        with suppress(duckdb.Error):
            connection.execute(f"DROP TABLE IF EXISTS {_CELLS}; DROP TABLE IF EXISTS {_OBJECTS}")


def locate(path: StrPath, row: int, options: FileOptions = NO_OPTIONS) -> str:
    """Say where a table's row, counted from 0, stands in its file."""
    with suppress(OSError, ValueError, StopIteration):
        if format_of(path) == "jsonl":
            rows = delimited.read_json(read_lines(path, options.encoding))
            return f"line {next(islice(rows, row, None))[0]}"
        if format_of(path) != "parquet":
            return f"line {next(islice(delimited.read_table(path, options)[1], row, None)).line}"
    return f"row {row + 1}"


def parquet_source(path: StrPath) -> str:
    """Return the SQL that reads exactly this Parquet file."""
    return f"read_parquet({exact_file(path)})"


def _create(
    connection: DuckDBPyConnection,
    path: Path,
    table: str,
    types: Mapping[str, Declared],
    options: FileOptions,
    wanted: Collection[str],
    staged: _Staged,
) -> Loaded:
    texts = {column.name: column.text for column in staged.columns}
    names = usable_names(texts)
    known = [*map(str.lower, names), *names.values()]
    for name in options.types.keys() - set(known):
        if near := closest(name, [each for each in known if each not in options.types], 0.8):
            raise ValueError(f"has no column {shorten(name)} for `types`; did you mean `{near}`?")

    def cells_of(name: str) -> list[str]:
        select = (
            f"SELECT DISTINCT trim({texts[name]}) FROM {staged.source} WHERE {texts[name]} <> ''"
        )
        return [cell for (cell,) in connection.execute(select).fetchall()]

    spellings = Spellings(path, options, cells_of)
    values, aliases, faults = {}, {}, {}
    for name, text, convert in staged.columns:
        kind = type_of(name, options.types) or type_of(name, types)
        if names[name] in wanted and names[name] != name.lower():
            aliases[names[name]] = name
        try:
            values[name] = convert(Cells(connection, staged.source, text, name), kind, spellings)
        except ValueError as error:
            where = f" ({locate(path, error.row, options)})" if isinstance(error, CellError) else ""
            faults[name] = f"`{path}`: {error}{where}"
    origins = {name: name for name in texts} | aliases
    sound = [f"{values[own]} AS {quote_name(n)}" for n, own in origins.items() if own in values]
    source = f"playbook_sound.{quote_name(table)}" if faults else quote_name(table)
    if faults:
        connection.execute("CREATE SCHEMA IF NOT EXISTS playbook_sound")
    select = f"SELECT {', '.join(sound) or 'NULL AS nothing'} FROM {staged.source}"
    connection.execute(f"CREATE OR REPLACE TABLE {source} AS {select}")
    if faults:
        # DuckDB works out only the columns that a statement needs, even behind a `*`.
        failing = {own: f"error({quote_text(fault)})::VARCHAR AS " for own, fault in faults.items()}
        columns = ", ".join(failing.get(own, "") + quote_name(n) for n, own in origins.items())
        view = f"VIEW {quote_name(table)} AS SELECT {columns} FROM {source}"
        connection.execute(f"CREATE OR REPLACE {view}")
    return Loaded(
        path,
        options,
        source,
        {name.lower(): usable for name, usable in names.items()},
        {name.lower(): fault for name, fault in faults.items()},
        staged.doubt and f"`{path}`: {staged.doubt}",
    )


@contextmanager
def _unzipped(path: StrPath) -> Iterator[StrPath]:
    """Yield a file that DuckDB can read directly. It would not notice that a gzip was cut short."""
    if not is_gzipped(path):
        yield path
        return
    with scratch_file() as copy:
        with open_bytes(path) as content, open(copy, "wb") as file:
            shutil.copyfileobj(content, file)
        yield copy


def _stage_parquet(
    connection: DuckDBPyConnection,
    path: StrPath,
    types: Mapping[str, Declared],
    options: FileOptions,
) -> _Staged:
    source = parquet_source(path)
    kinds = {
        name: kind for name, kind, *_ in connection.execute(f"DESCRIBE FROM {source}").fetchall()
    }
    floats = {name for name, kind in kinds.items() if kind in ("FLOAT", "DOUBLE")}
    texts = {
        name
        for name, kind in kinds.items()
        if type_of(name, options.types)
        or type_of(name, types) in ("epoch", "excel_date")
        or (kind == "VARCHAR" and type_of(name, types) not in (None, "string"))
    }

    def convert(cells: Cells, declared: Declared | None, spellings: Spellings) -> str:
        name, value = cells.name, quote_name(cells.name)
        if name in floats:  # NaN is null to a rule, but SQL takes it for the largest number
            value = f"nullif({value}, 'NaN')"
            are_long_ids = (
                f"bool_and({value} = trunc({value})) AND max(abs({value})) > {SAFE_INTEGER}"
            )
            if (
                declared not in ("float", "decimal")
                and cells.ask(are_long_ids, f"isfinite({value})")[0]
            ):
                why = spreadsheets.why_shortened(path, name)
                raise ValueError(f"column {shorten(name)} has a float of over 15 digits, {why}")
        if name not in texts:
            return value
        return typed(
            cells, "strings" if kinds[name] == "VARCHAR" else "numbers", declared, spellings
        )

    if texts:
        connection.execute(f"CREATE OR REPLACE TEMP TABLE {_CELLS} AS FROM {source}")
        source = _CELLS
    return _Staged(source, [_Column(n, f"{quote_name(n)}::VARCHAR", convert) for n in kinds])


def _stage_rows(connection: DuckDBPyConnection, path: StrPath, options: FileOptions) -> _Staged:
    header, records = delimited.read_table(path, options)
    with _unzipped(path) if header.plain else nullcontext(path) as direct:
        is_loaded = load_if_tidy(connection, _CELLS, direct, header)
    if not is_loaded:
        with scratch_file() as tidy:
            source = tidy_copy(tidy, text_cells(len(header.names)), _cells_of(records))
            connection.execute(f"CREATE OR REPLACE TEMP TABLE {_CELLS} AS FROM {source}")
    columns = []
    for index, name in enumerate(header.names):
        if name:
            columns.append(_Column(name, f"c{index}", _text_column))
        elif columns:  # before the named columns, it is a data frame's index
            filled = f"FROM {_CELLS} WHERE trim(c{index}) <> '' LIMIT 1"
            if connection.execute(filled).fetchall():
                unnamed = f"column {index + 1} has values, but no name in the header"
                advice = setting(path, "header_line = N")
                raise ValueError(
                    header.doubt or f"{unnamed}; name it, or if that is a title, {advice}"
                )
    return _Staged(_CELLS, columns, header.doubt)


def _text_column(cells: Cells, declared: Declared | None, spellings: Spellings) -> str:
    return typed(cells, "unknown", declared, spellings)


def _cells_of(records: Iterator[Record]) -> Iterator[list[str]]:
    for line, cells, problem in records:
        if problem:
            raise ValueError(f"line {line} {problem}")
        yield cells


def _stage_json(connection: DuckDBPyConnection, path: StrPath, options: FileOptions) -> _Staged:
    is_loaded = False
    if options.encoding is None:
        with suppress(duckdb.Error, ValueError), _unzipped(path) as direct:
            _read_jsonl(connection, direct, 0)
            is_loaded = True
    if not is_loaded:
        with scratch_file() as copy:
            with open(copy, "w", encoding="utf-8") as tidy:
                longest = 0
                for line, row, problem in delimited.read_json(read_lines(path, options.encoding)):
                    if problem:
                        raise ValueError(f"line {line} {problem}")
                    longest = max(longest, tidy.write(json.dumps(row) + "\n"))
            _read_jsonl(connection, copy, longest)
    layouts = connection.execute(
        f"SELECT json_keys(json) AS keys FROM {_OBJECTS} GROUP BY keys ORDER BY min(rowid)"
    ).fetchall()
    spellings: dict[str, dict[str, None]] = {}
    for (keys,) in layouts:
        check_distinct(keys)
        for key in filter(str.strip, keys):
            spellings.setdefault(key.strip().lower(), {})[key] = None
    if not spellings:
        raise ValueError("has no rows, so its columns are unknown; use a CSV file with a header")
    cells = ", ".join(
        f"coalesce({', '.join(map(_member, keys))}) AS c{index}"
        for index, keys in enumerate(spellings.values())
    )
    connection.execute(f"CREATE OR REPLACE TEMP TABLE {_CELLS} AS SELECT {cells} FROM {_OBJECTS}")
    names = [next(iter(keys)).strip() for keys in spellings.values()]
    columns = [
        _Column(name, f"(c{index} ->> '$')", partial(_json_column, f"c{index}"))
        for index, name in enumerate(names)
    ]
    return _Staged(_CELLS, columns)


def _read_jsonl(connection: DuckDBPyConnection, path: StrPath, longest: int) -> None:
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE {_OBJECTS} AS FROM read_ndjson_objects({exact_file(path)}, "
        f"compression = 'uncompressed', maximum_object_size = {max(longest, 8 * USUAL_LINE)})"
    )
    other = f"FROM {_OBJECTS} WHERE json IS NULL OR NOT starts_with(json, '{{') LIMIT 1"
    if found := connection.execute(other).fetchall():
        raise ValueError(f"{shorten(found[0][0])} is not a JSON object")


def _member(key: str) -> str:
    pointer = "/" + key.replace("~", "~0").replace("/", "~1")
    return f"json_extract(json, {quote_text(pointer)})"


def _json_column(cell: str, cells: Cells, declared: Declared | None, spellings: Spellings) -> str:
    connection = cells.connection
    rows = connection.execute(f"SELECT DISTINCT json_type({cell}) FROM {_CELLS}").fetchall()
    kinds = {kind for (kind,) in rows} - {None, "NULL"}
    if kinds in ({"OBJECT"}, {"ARRAY"}):
        query = f"SELECT json_group_structure({cell}) FROM {_CELLS}"
        structure = connection.execute(query).fetchall()[0][0]
        return cell if "{}" in structure else f"from_json_strict({cell}, {quote_text(structure)})"
    written: Written = "unknown"
    if kinds == {"VARCHAR"}:
        written = "strings"
    elif kinds <= _JSON_NUMBERS:
        written = "numbers"
    elif cells.any(fraction := f"json_type({cell}) = 'DOUBLE' AND contains({cells.text}, '.')"):
        # A bare number has one reading, which settles the quoted ones and which no setting changes.
        has_marks = f"json_type({cell}) = 'VARCHAR' AND regexp_matches({cells.text}, '[.,][0-9]')"
        is_number = declared in (None, "integer", "float", "decimal")
        if is_number and spellings.options.decimal_mark == "," and cells.any(has_marks):
            cells.refuse(fraction, 'which does not fit `decimal_mark = ","`')
        options = spellings.options._replace(decimal_mark=".")
        spellings = Spellings(spellings.path, options, spellings.cells_of)
    return typed(cells, written, declared, spellings)
