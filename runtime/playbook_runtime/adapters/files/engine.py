"""The in-memory DuckDB database in which data files are read."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import duckdb

from playbook_runtime.adapters.sql.lexing import quote_text
from playbook_runtime.adapters.sql.results import from_json, with_cell
from playbook_runtime.numbers import from_single


def connect(zone: str | None = None) -> duckdb.DuckDBPyConnection:
    """Open an empty in-memory database, in UTC or in `zone`, that never fetches an extension."""
    # Rows go here if memory runs short. A folder that DuckDB made would be readable by all.
    spill = tempfile.mkdtemp(prefix="playbook-")
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill,
        }
    )
    weakref.finalize(connection, _remove, spill, os.getpid())
    connection.execute(f"SET GLOBAL TimeZone = {quote_text(zone or 'UTC')}")
    connection.execute("SET enable_progress_bar = false")
    return connection


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked process leaves its parent's folder alone
        shutil.rmtree(folder, ignore_errors=True)


def as_written(description: Sequence[Any], rows: list[Any]) -> list[Any]:
    """Give 4-byte floats their shortest spelling, and JSON's strings and nulls their values."""
    for index, column in enumerate(description):
        if mend := _MENDS.get(str(column[1])):
            rows = [with_cell(row, index, mend) for row in rows]
    return rows


_MENDS: dict[str, Callable[[Any], Any]] = {"FLOAT": from_single, "JSON": from_json}
