"""Evidence from a SQLite file."""

import os
import re
import sqlite3
from pathlib import Path
from time import monotonic
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.files import StrPath
from playbook_runtime.stores.lexing import quote_name, with_backticks
from playbook_runtime.stores.sql import Result, SqlStore, one_line, refused, timed_out

_READS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
# SQLite asks for these itself when it opens json_each or a full-text table.
_INTERNAL = {
    (sqlite3.SQLITE_UPDATE, "sqlite_master"),
    (sqlite3.SQLITE_PRAGMA, "data_version"),
}
_STEPS_BETWEEN_CHECKS = 2000
_LOCK_WAIT = 0.05  # seconds; repeated until the query's time is up
_OPENING_TIMEOUT = 5.0
_BOUND_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:")


class SqliteStore(SqlStore):
    """Serves evidence from an existing SQLite file, which it cannot change."""

    dialect = "sqlite"
    inline = True

    def __init__(self, path: StrPath) -> None:
        super().__init__(os.fspath(path))
        self._uri = Path(path).absolute().as_uri() + "?mode=ro"
        try:
            if not os.path.isfile(path):
                raise EvidenceError("there is no such file")
            self._run("SELECT count(*) FROM sqlite_master", [], _OPENING_TIMEOUT, 1)
        except EvidenceError as error:
            self.close()
            raise EvidenceError(f"cannot open `{self.name}`: {error}") from None

    def _connect(self) -> "_Session":
        try:
            return _Session(self._uri)
        except sqlite3.Error as error:
            raise EvidenceError(one_line(error)) from None


class _Session:
    usable = True

    def __init__(self, uri: str) -> None:
        self._connection = sqlite3.connect(
            uri, _LOCK_WAIT, uri=True, isolation_level=None, check_same_thread=False
        )
        self._connection.execute("PRAGMA query_only = ON")
        self._connection.set_authorizer(_authorize)
        self._deadline = deadline = [0.0]  # shared with the handler, which must not hold `self`
        self._connection.set_progress_handler(
            lambda: monotonic() > deadline[0], _STEPS_BETWEEN_CHECKS
        )
        self._vetted: set[str] = set()

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Result:
        deadline = self._deadline[0] = monotonic() + timeout
        while True:
            try:
                if text not in self._vetted:
                    self._vet(text, values)
                cursor = self._connection.execute(text, values)
                try:
                    rows = cursor.fetchmany(limit)
                    return [column[0] for column in cursor.description or ()], rows
                finally:
                    cursor.close()  # an unfinished read would keep writers out
            except (sqlite3.Error, OverflowError, ValueError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                late = monotonic() > deadline
                if code == sqlite3.SQLITE_BUSY:
                    if not late:
                        continue
                    raise EvidenceError(f"{timed_out(timeout)}: the database is locked") from None
                if code == sqlite3.SQLITE_INTERRUPT:
                    # The driver swallows a Ctrl-C that lands in the progress handler.
                    raise timed_out(timeout) if late else KeyboardInterrupt from None
                if code == sqlite3.SQLITE_AUTH:
                    raise EvidenceError("the database is read-only; write one SELECT") from None
                raise refused(one_line(error)) from None

    def close(self) -> None:
        self._connection.close()

    def _vet(self, text: str, values: list[Any]) -> None:
        # SQLite reads a "name" that it cannot find as a string, which would hide a typo.
        if (strict := with_backticks(text)) != text:
            self._connection.execute(f"EXPLAIN {strict}", values).close()
        if any(isinstance(value, str) and _BOUND_TIME.match(value) for value in values):
            self._refuse_other_time_form(text, values)
        self._vetted.add(text)

    def _refuse_other_time_form(self, text: str, values: list[Any]) -> None:
        """Times compare as text, and `T` sorts after a space, which would shift every window."""
        read: set[tuple[str, str]] = set()

        def note(action: int, table: str | None, column: str | None, *_: str | None) -> int:
            if action == sqlite3.SQLITE_READ and table and column:
                read.add((table, column))
            return _authorize(action, table)

        self._connection.set_authorizer(note)
        try:
            self._connection.execute(f"EXPLAIN {text}", values).close()
        finally:
            self._connection.set_authorizer(_authorize)
        for table, column in sorted(read):
            name = rf'(?<!\w)"?{re.escape(column)}\b"?'
            clock = r"\s*(?:\?|datetime\b)"
            compared = (
                rf"{name}\s*(?:[<>=]+|between){clock}|\?[^?<>=]{{0,40}}[<>]=?\s*[\w.]*?{name}"
            )
            if re.search(compared, text, re.IGNORECASE):
                sample = f"SELECT {quote_name(column)} FROM {quote_name(table)} LIMIT 20"
                cells = self._connection.execute(sample).fetchall()
                if any(_ISO_TIME.match(str(cell)) for [cell] in cells):
                    raise EvidenceError(
                        f"`{table}.{column}` holds times with a `T`, which SQLite would compare "
                        f"wrongly; write `datetime({column})` in the comparison"
                    )


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    allowed = action in _READS or (action, subject) in _INTERNAL
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
