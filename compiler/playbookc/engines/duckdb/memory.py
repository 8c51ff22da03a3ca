"""Has DuckDB put rows on disk well before it has taken most of the machine's memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

# A backtest has two databases, and with these shares ten million cases fit in 4 GiB.
EVIDENCE_MIB, SCRATCH_MIB = 1792, 1024
BESIDE_A_SEARCH_MIB = 512
_THREAD_MIB = 128  # the least that DuckDB asks for


def spill_past(connection: duckdb.DuckDBPyConnection, mebibytes: int) -> None:
    """Lower the limit on a database's memory, unless it is lower already."""
    [(usual, threads)] = connection.execute(
        "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
    ).fetchall()
    if (limit := max(mebibytes, _THREAD_MIB * threads) << 20) < usual:
        with suppress(duckdb.OutOfMemoryException):  # it holds more than that, and so needs it
            connection.execute(f"SET memory_limit = '{limit}B'")


@contextmanager
def spilling_past(connection: duckdb.DuckDBPyConnection, mebibytes: int) -> Iterator[None]:
    """Lower the limit for a block, so that the runs which follow have what a live one has."""
    spill_past(connection, mebibytes)
    yield
    connection.execute("RESET memory_limit")


def execute(
    connection: duckdb.DuckDBPyConnection, sql: str | duckdb.Statement, values: Sequence[Any] = ()
) -> duckdb.DuckDBPyConnection:
    """Run a statement. Some work cannot go to disk, and that gets the usual limit back."""
    try:
        return connection.execute(sql, values)
    except duckdb.OutOfMemoryException:
        connection.execute("RESET memory_limit")
        return connection.execute(sql, values)
