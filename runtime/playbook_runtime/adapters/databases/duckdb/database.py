"""One version of a DuckDB store's data, and the connections to it."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from playbook_runtime.adapters.databases.duckdb.watchdog import Watchdog
from playbook_runtime.adapters.databases.folder_tables import FolderTables, Reads, missing_table
from playbook_runtime.adapters.databases.local import RetryError, Stamp, require_not_overwritten
from playbook_runtime.errors import EvidenceError, is_interruption
from playbook_runtime.numbers import from_single
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.lexing import NOT_ONE_SELECT, quote_name
from playbook_runtime.sql.results import Mender, RefusedError, from_json, mended, one_line, refused

Stamps = Stamp | dict[str, Stamp]  # of a database file, or of a folder's data files by name

_WATCHDOG = Watchdog()
_MENDERS: dict[str, Mender] = {"FLOAT": from_single, "JSON": from_json}


class MissingTableError(RefusedError):
    """A statement reads a table that was not loaded from the folder."""

    def __init__(self, message: str, table: str = "") -> None:
        super().__init__(message)
        self.table = table


class Database:
    """One version of the data. It closes once the store and every connection have released it."""

    def __init__(
        self,
        root: duckdb.DuckDBPyConnection,
        catalog: str,
        path: Path,
        stamps: Stamps,
        reads: Reads,
        tables: FolderTables | None,
    ) -> None:
        self.tables = tables  # None for a database file
        self.stamps = stamps
        self.reads = reads
        self._root = root
        self._catalog = catalog
        self._path = path
        self._lock = threading.Lock()
        self._users = 1  # the store

    def connect(self) -> duckdb.DuckDBPyConnection:
        with self._lock:
            if not self._users:
                raise RetryError("the data was replaced")
            try:
                connection = self._root.cursor()
                connection.execute(f"USE {quote_name(self._catalog)}.main")
            except duckdb.Error as error:
                raise EvidenceError(one_line(error)) from None
            self._users += 1
            return connection

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._root.close()

    def explain(self, sql: str, complaint: str) -> EvidenceError:
        """Return the error for a statement that DuckDB refused."""
        if not self.tables:
            return refused(complaint)
        error = refused(self.tables.explain(sql, complaint))
        table = missing_table(complaint)
        return MissingTableError(str(error), table.lower()) if table else error

    def require_intact(self) -> None:
        if isinstance(self.stamps, Stamp):  # a folder's tables are in memory
            require_not_overwritten(self._path, self.stamps)


class DuckDbConnection:
    """A connection that runs only SELECTs."""

    usable = False  # an error may have aborted the transaction, and a new one is cheap

    def __init__(self, database: Database) -> None:
        self.version: object = database
        self._database = database
        # The data cannot change, so one transaction serves for the connection's life.
        self._connection = database.connect().execute("BEGIN READ ONLY")
        self._statements: dict[str, duckdb.Statement] = {}

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        self._late = False
        _WATCHDOG.watch(self._interrupt, timeout)
        try:
            statement = self._statements.get(text) or self._parse(text)
            rows = self._connection.execute(statement, values).fetchmany(limit)
            self._database.require_intact()
            description = self._connection.description
            return [column[0] for column in description], as_written(description, rows)
        except (duckdb.Error, ArithmeticError, ValueError, RuntimeError) as error:
            if is_interruption(error):
                self._interrupt()
                raise KeyboardInterrupt from None
            cause = re.sub(
                r' Did you mean "(pg_|sqlite_|duckdb_|information_).*', "", one_line(error)
            )
            raise TimeoutError if self._late else self._database.explain(text, cause) from None
        finally:
            _WATCHDOG.release(self._interrupt)

    def close(self) -> None:
        self._connection.close()
        self._database.release()

    def _interrupt(self) -> None:
        self._late = True
        with suppress(duckdb.Error):
            self._connection.interrupt()

    def _parse(self, text: str) -> duckdb.Statement:
        # A read-only transaction still allows temporary tables, SET and COMMIT.
        statements = self._connection.extract_statements(text)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise EvidenceError(NOT_ONE_SELECT)
        self._statements[text] = statements[0]
        return statements[0]


def as_written(description: Sequence[Any], rows: Sequence[Any]) -> Sequence[Any]:
    """Give 4-byte floats their shortest spelling, and JSON's strings and nulls their values."""
    return mended(rows, [_MENDERS.get(str(column[1])) for column in description])
