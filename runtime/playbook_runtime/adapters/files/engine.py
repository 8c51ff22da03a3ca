"""The in-memory DuckDB database in which data files are read."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable

import duckdb

from playbook_runtime.sql.lexing import quote_text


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
    # In Jupyter without ipywidgets it is off already, and DuckDB refuses to set it at all.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
        connection.execute("SET enable_progress_bar = false")
    return connection


def private_folder(owner: object) -> tuple[str, Callable[[], object]]:
    """Return a new folder and what removes it. At the latest it goes with its owner, or at exit."""
    folder = tempfile.mkdtemp(prefix="playbook-")
    return folder, weakref.finalize(owner, _remove, folder, os.getpid())


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked process leaves its parent's folder alone
        shutil.rmtree(folder, ignore_errors=True)
