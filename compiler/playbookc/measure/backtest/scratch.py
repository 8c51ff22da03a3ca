"""The local DuckDB database in which a backtest keeps its cases and answers, on any engine."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from playbook_runtime.adapters.files.engine import connect
from playbook_runtime.adapters.files.tidy_csv import csv_source, tidy_copy
from playbook_runtime.sql.lexing import quote_text
from playbookc.engines.duckdb import memory
from playbookc.engines.engine import Rows


class Scratch:
    """Scratch tables and scratch files, all gone once it is closed."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="playbook-")
        self._numbers = count()
        self.connection = connect()
        memory.spill_past(self.connection, memory.SCRATCH_MIB)

    def close(self) -> None:
        """Drop everything."""
        self.connection.close()
        self._folder.cleanup()

    def name(self, stem: str) -> str:
        """Return an unused name for a table."""
        return f"{stem}_{next(self._numbers)}"

    def file(self, ending: str) -> str:
        """Return an unused path."""
        return os.path.join(self._folder.name, self.name("file") + ending)

    @contextmanager
    def passing_files(self) -> Iterator[None]:
        """Remove the files that a block makes, so that a scratch that is kept does not grow."""
        before = set(Path(self._folder.name).iterdir())
        try:
            yield
        finally:
            for path in set(Path(self._folder.name).iterdir()) - before:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()

    def run(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """Run a statement and return all its rows."""
        return memory.execute(self.connection, sql, values).fetchall()

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """Yield a query's rows, while other statements may run."""
        with self.connection.cursor() as cursor:
            memory.execute(cursor, sql)
            while batch := cursor.fetchmany(4096):
                yield from batch

    def export(self, select: str, path: str, options: str = "FORMAT parquet") -> str:
        """Write a query's rows to `path`, and return that."""
        self.run(f"COPY ({select}) TO {quote_text(path)} ({options})")
        return path

    def reading(self, rows: Rows, types: Sequence[str]) -> str:
        """Return SQL that reads a database's rows. `types` are for those that have none."""
        if isinstance(rows.source, str) and not rows.source.endswith(".csv"):
            path = glob.escape(os.path.abspath(rows.source))
            path = os.path.join(path, "*.parquet") if os.path.isdir(rows.source) else path
            return f"read_parquet({quote_text(path)}, hive_partitioning = false)"
        columns = dict(zip(rows.names, types, strict=True))
        if isinstance(rows.source, str):
            return csv_source(rows.source, columns)
        return self.source(columns, rows.source)

    def source(self, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> str:
        """Return SQL that reads these rows, far faster than INSERT would. Empty text is null."""
        return tidy_copy(self.file(".csv"), columns, rows)
