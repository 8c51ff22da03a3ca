"""Evidence from a DuckDB file, or from a folder of data files."""

import os
import re
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from playbook_runtime.errors import EvidenceError, shorten
from playbook_runtime.evidence import EvidenceRequest
from playbook_runtime.files import StrPath
from playbook_runtime.stores.folder import load_folder
from playbook_runtime.stores.lexing import quote_name, quote_text
from playbook_runtime.stores.sql import Result, SqlStore, one_line, refused, timed_out
from playbook_runtime.stores.watchdog import Watchdog

_WATCHDOG = Watchdog()
# Text that may be cast to a whole number, but is not how that number is written.
_ODD_NUMBER = re.compile(
    r"(?!(?:0|-?[1-9][0-9]*)\Z)\s*[+-]?(?:[0-9._]+(?:[eE][+-]?[0-9]+)?|0[xXbB]\w+)\s*"
)
_WORD = "not a number"


def connect() -> duckdb.DuckDBPyConnection:
    """Open an empty in-memory database, in UTC, that never fetches an extension."""
    # DuckDB makes this folder only if memory runs short. Its default is the working directory.
    spill = os.path.join(tempfile.gettempdir(), f"playbook-{os.urandom(8).hex()}")
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill,
        }
    )
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


class DuckDbStore(SqlStore):
    """Serves evidence from a DuckDB file, or from a folder with a table for each data file."""

    dialect = "duckdb"
    inline = True

    def __init__(self, path: StrPath) -> None:
        super().__init__(os.fspath(path))
        if not os.path.exists(path):
            raise EvidenceError(f"cannot open `{self.name}`: there is no such file or folder")
        self._lock = threading.Lock()
        self._sessions = 0
        self._catalog = "memory"
        self._root = connect()
        try:
            if os.path.isdir(path):
                load_folder(self._root, path)
            else:
                self._attach(Path(path))
            self._root.execute("SET enable_external_access = false; SET lock_configuration = true")
        except BaseException as error:
            self._root.close()
            if isinstance(error, duckdb.Error):
                raise EvidenceError(f"cannot open `{self.name}`: {one_line(error)}") from None
            raise

    def fetch_tuples(self, request: EvidenceRequest) -> Result:
        """As in any store, but text such as `007` never finds the rows of the number 7."""
        names, rows = super().fetch_tuples(request)
        for name, value in request.parameters.items() if rows else ():
            if isinstance(value, str) and _ODD_NUMBER.fullmatch(value):
                self._require_text(request, name)
        return names, rows

    def _require_text(self, request: EvidenceRequest, name: str) -> None:
        # DuckDB casts text to the type beside it, rounding if need be. Only a word reveals that.
        try:
            super().fetch_tuples(request._replace(parameters={**request.parameters, name: _WORD}))
        except EvidenceError as error:
            if re.search(f"'{_WORD}' to U?(HUGE)?INT", str(error)):
                raise EvidenceError(
                    f"`:{name}` is the text {shorten(request.parameters[name])}, but is compared "
                    "with whole numbers, so it would find the rows of another value"
                ) from None

    def close(self) -> None:
        super().close()
        self._count_sessions(0)

    def _attach(self, path: Path) -> None:
        # Attached rather than opened: DuckDB shares an opened file's settings across the process.
        stem = path.name.lstrip(".").split(".")[0]
        self._catalog = stem + "_db" * (stem.lower() in ("", "main", "memory", "system", "temp"))
        file, name = quote_text(str(path.absolute())), quote_name(self._catalog)
        self._root.execute(f"ATTACH {file} AS {name} (TYPE duckdb, READ_ONLY)")

    def _connect(self) -> "_Session":
        try:
            with self._lock:
                connection = self._root.cursor()
                # The data cannot change, so one transaction serves for the connection's life.
                connection.execute(f"USE {quote_name(self._catalog)}.main; BEGIN READ ONLY")
                self._sessions += 1
        except duckdb.Error as error:
            raise EvidenceError(one_line(error)) from None
        return _Session(connection, self)

    def _count_sessions(self, change: int) -> None:
        # Closing the root closes every connection, so it waits for the queries under way.
        with self._lock:
            self._sessions += change
            if self._closed and not self._sessions:
                self._root.close()


class _Session:
    usable = False  # an error may have aborted the transaction, and a new one is cheap

    def __init__(self, connection: duckdb.DuckDBPyConnection, store: DuckDbStore) -> None:
        self._connection = connection
        self._store = store
        self._statements: dict[str, duckdb.Statement] = {}

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Result:
        self._late = False
        _WATCHDOG.watch(self._interrupt, timeout)
        try:
            statement = self._statements.get(text) or self._parse(text)
            rows = self._connection.execute(statement, values).fetchmany(limit)
            return [column[0] for column in self._connection.description], rows
        except (duckdb.Error, ArithmeticError, ValueError, RuntimeError) as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                self._interrupt()
                raise KeyboardInterrupt from None
            cause = re.sub(
                r' Did you mean "(pg_|sqlite_|duckdb_|information_).*', "", one_line(error)
            )
            raise timed_out(timeout) if self._late else refused(cause) from None
        finally:
            _WATCHDOG.release(self._interrupt)

    def close(self) -> None:
        self._connection.close()
        self._store._count_sessions(-1)

    def _interrupt(self) -> None:
        self._late = True
        with suppress(duckdb.Error):
            self._connection.interrupt()

    def _parse(self, text: str) -> duckdb.Statement:
        # A read-only transaction still allows temporary tables, SET and COMMIT.
        statements = self._connection.extract_statements(text)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise EvidenceError("the database is read-only; write one SELECT")
        self._statements[text] = statements[0]
        return statements[0]
