"""Reading a Parquet file of cases."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import duckdb

from playbook_runtime.adapters.files.engine import connect
from playbook_runtime.adapters.files.layout import Header, Record, check_distinct
from playbook_runtime.adapters.files.tables import parquet_source
from playbook_runtime.files import StrPath
from playbook_runtime.sql.results import one_line

# A 4-byte float stands for its shortest spelling, which only its text keeps.
_AS_WRITTEN = {"FLOAT": "{}::VARCHAR::DOUBLE", "JSON": "{} ->> '$'"}
_INNER_FLOAT = re.compile(r'("[^"]*")|\bFLOAT(?=[,)\[])')  # a quoted name is passed over


def select_cells(connection: duckdb.DuckDBPyConnection, path: StrPath) -> tuple[Header, str]:
    """Return the header, and a SELECT of the cells as `c0`, `c1` and so on."""
    source = parquet_source(path)
    columns = connection.execute(f"DESCRIBE FROM {source}").fetchall()
    names = [name for name, *_ in columns]
    check_distinct(names)
    cells = {f"c{at}": kind for at, (_, kind, *_) in enumerate(columns)}
    values = (f"{_as_written(c, kind)} AS {c}" for c, kind in cells.items())
    return Header(names), f"SELECT {', '.join(values)} FROM {source} AS given({', '.join(cells)})"


def _as_written(cell: str, kind: str) -> str:
    def with_floats_as(other: str) -> str:
        return _INNER_FLOAT.sub(lambda found: found[1] or other, kind)

    if with_floats_as("DOUBLE") != kind:  # a list or an object that holds some
        return f"{cell}::{with_floats_as('VARCHAR')}::{with_floats_as('DOUBLE')}"
    return _AS_WRITTEN.get(kind, "{}").format(cell)


def read_parquet(path: StrPath) -> tuple[Header, Iterator[Record]]:
    """Return the header and a stream of rows, numbered from 1."""
    with parquet_errors():
        header, select = select_cells(connection := connect(), path)

    def records() -> Iterator[Record]:
        with parquet_errors(), connection:
            connection.execute(select)
            rows = chain.from_iterable(iter(lambda: connection.fetchmany(2048), []))
            yield from (Record(number, list(row)) for number, row in enumerate(rows, 1))

    return header, records()


@contextmanager
def parquet_errors() -> Iterator[None]:
    """Turn DuckDB's complaint into a ValueError, as any other fault of a file is."""
    try:
        yield
    except duckdb.Error as error:
        raise ValueError(f"cannot be read as Parquet: {one_line(error)}") from None
