"""The one way that DuckDB is given a CSV file: with nothing left for it to guess.

It reads a tidy file directly. Any other goes through `delimited`, and then into a tidy copy.
"""

import csv
import glob
import mmap
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from playbook_runtime.adapters.files.layout import MOST_NOTES, TOTAL, Header
from playbook_runtime.adapters.files.text import is_gzipped
from playbook_runtime.files import StrPath
from playbook_runtime.sql.lexing import quote_text

USUAL_LINE = 2**21  # bytes; DuckDB sizes its buffers by the longest line it may meet


def exact_file(path: StrPath) -> str:
    """Return the arguments with which DuckDB reads this file alone, and adds no column."""
    # It would expand patterns, and make columns of folders named like `year=2026`.
    return f"{quote_text(glob.escape(os.path.abspath(path)))}, hive_partitioning = false"


def csv_source(
    path: StrPath, columns: Mapping[str, str], delimiter: str = ",", longest: int = 0
) -> str:
    """Return SQL that reads a tidy CSV file with a header."""
    types = ", ".join(f"{name}: '{kind}'" for name, kind in columns.items())
    return (
        f"read_csv({exact_file(path)}, "
        f"columns = {{{types}}}, delim = {quote_text(delimiter)}, quote = '\"', escape = '\"', "
        "header = true, auto_detect = false, strict_mode = true, compression = 'none', "
        f"max_line_size = {max(longest, USUAL_LINE)})"
    )


def tidy_copy(path: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> str:
    """Write rows to `path`, and return SQL that reads them. Empty text is null."""
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        write = csv.writer(file, quoting=csv.QUOTE_ALL).writerow
        longest = max(write(list(columns)), max(map(write, rows), default=0))
    return csv_source(path, columns, longest=4 * longest)


@contextmanager
def scratch_file() -> Iterator[str]:
    """Yield a path for a tidy copy, which is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="playbook-") as folder:
        yield os.path.join(folder, "tidy")


def text_cells(width: int) -> dict[str, str]:
    """Return the columns `c0`, `c1` and so on, as text."""
    return {f"c{index}": "VARCHAR" for index in range(width)}


def load_if_tidy(
    connection: duckdb.DuckDBPyConnection, table: str, path: StrPath, header: Header, more: str = ""
) -> bool:
    """Make `table` of a file's `text_cells`, unless DuckDB might read it otherwise than Python.

    `more` is SQL for columns that come first, with its comma.
    """
    edge = re.escape(header.delimiter.encode()) + rb"\r\n"
    padded_quotes = {b'" ': rb'" +(?:[%b]|\Z)' % edge, b' "': rb'[%b] +"' % edge}
    if not header.plain or not os.path.isfile(path) or is_gzipped(path):
        return False
    if holds_any(path, padded_quotes):
        return False
    cells = text_cells(len(header.names))
    source, listed = csv_source(path, cells, header.delimiter), ", ".join(cells)
    kind = "TEMP TABLE" if table.startswith("temp.") else "TABLE"
    try:
        connection.execute(
            f"CREATE OR REPLACE {kind} {table} AS "
            f"SELECT {more} * FROM {source} WHERE coalesce({listed}) IS NOT NULL"
        )
    except duckdb.Error:
        return False
    # A row that may be blank, repeat the header or hold totals is for Python's reader to judge.
    blank = rf"NOT regexp_matches(concat({listed}), '[!-~\pL]')"
    again = f"coalesce(c{len(cells) - 1}, '') = $1 AND ends_with(coalesce(c0, ''), $2)"
    is_late = f"rowid >= (SELECT max(rowid) FROM {table}) - {MOST_NOTES}"
    totals = f"{is_late} AND regexp_full_match(trim(coalesce({listed})), {quote_text(TOTAL)})"
    odd = f"FROM {table} WHERE ({again}) OR {blank} UNION ALL FROM {table} WHERE {totals} LIMIT 1"
    return not connection.execute(odd, [header.names[-1], header.names[0]]).fetchall()


def holds_any(path: StrPath, patterns: Mapping[bytes, bytes]) -> bool:
    """Search a file for patterns. Each is keyed by bytes that it needs, which are quick to find."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(key) >= 0 and re.search(each, data) for key, each in patterns.items())
