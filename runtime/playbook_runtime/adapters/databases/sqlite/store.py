"""Evidence from a SQLite file."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from playbook_runtime.adapters.databases.local import (
    ChangedError,
    LocalStore,
    RetryError,
    Stamp,
    require_not_overwritten,
    stamp_of,
)
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.adapters.databases.sqlite import DRIVER, code_of, uri_of
from playbook_runtime.adapters.databases.sqlite.checks import (
    TIME_FUNCTION,
    StatementCheck,
    as_bound_time,
)
from playbook_runtime.adapters.databases.store import CHECK_SECONDS
from playbook_runtime.adapters.databases.vetting import Columns, Guard, Stored
from playbook_runtime.errors import EvidenceError
from playbook_runtime.files import StrPath
from playbook_runtime.plan import Facts
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.binding import statement_for
from playbook_runtime.sql.lexing import NOT_ONE_SELECT, with_backticks
from playbook_runtime.sql.results import RefusedError, one_line, refused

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
_NEWEST_ROWS = 500_000
_FEW_ROWS = 1000  # for `=`, which an index makes so quick that a longer check would show
_QUICK = 0.01  # seconds


class SqliteStore(LocalStore):
    """Serves evidence from an existing SQLite file, which it cannot change."""

    def __init__(self, path: StrPath, options: Options = NO_OPTIONS) -> None:
        super().__init__(path, DRIVER, options)
        self.has_respelt = False  # whether any query has been rewritten to compare times
        try:
            if not os.path.isfile(path):
                raise EvidenceError("there is no such file")
            self._opened = stamp_of(path)  # of the latest file that could be opened
            self.run_sql("SELECT count(*) FROM sqlite_master", [], _OPENING_TIMEOUT, 1)
        except EvidenceError as error:
            self.close()
            raise EvidenceError(f"cannot open `{self.name}`: {error}") from None

    def kinds(self, select: str) -> list[tuple[str, str]]:
        return [
            (name, "loose") for name in self.run_sql(f"{select} LIMIT 0", [], CHECK_SECONDS, 1)[0]
        ]

    def cells(self, stored: Stored, few: bool) -> list[Any]:
        most = _FEW_ROWS if few else _NEWEST_ROWS
        column, table = stored.column.written, stored.table.written
        select = f"SELECT DISTINCT v FROM (SELECT {column} AS v FROM {table}"
        try:
            rows = self._ask(f"{select} ORDER BY rowid DESC LIMIT {most})", most)
        except RefusedError as error:
            if "rowid" not in str(error):  # which views and some tables lack
                raise
            rows = self._ask(f"{select} LIMIT {most})", most)
        return [row[0] for row in rows]

    def _vet(self, request: EvidenceRequest, facts: Facts, columns: Columns) -> list[Guard]:
        def ask(sql: str, values: list[Any]) -> Sequence[Any]:
            return self.run_sql(sql, values, CHECK_SECONDS, 1)[1]

        written = request.query.statement
        sql = StatementCheck(request, columns, ask, bool(self._zone)).statement(written, facts.uses)
        if sql != written:  # later cases keep the rewritten SQL, which is right for any data
            self.has_respelt = True
            prepared = self.prepare(request.query)
            prepared.bind = self._binder(
                statement_for(request.query._replace(sql=sql), self.dialect)
            )
        return super()._vet(request, facts, columns)

    def _is_vetted_by(self, request: EvidenceRequest) -> bool:
        # A null does not show whether its input is a time.
        slots = request.query.slots
        return all(request.parameters.get(slot.name, "") is not None for slot in slots)

    def _note_change(self) -> None:
        self.stored_columns.may_have_changed(quick=_QUICK)

    def _before_fork(self) -> None:
        # SQLite records a file's locks once for the whole process. A child would inherit that
        # record without the locks, and so even its new connections would read unprotected.
        self._close_idle()

    def _version(self, deadline: float) -> Stamp:
        return stamp_of(self.path) if self.options.follows_changes else self._opened

    def connect(self, version: Stamp) -> "_SqliteConnection":
        if self._opened.size and not version.size:  # SQLite would see a database with no tables
            raise EvidenceError("the database file is empty; it may be half-written")
        if version.identity != self._opened.identity:
            _refuse_leftover_log(self.path, version)
            self.stored_columns = Columns(self)
        elif version != self._opened:
            self._note_change()
        try:
            connection = _SqliteConnection(
                self.path, version, self.options.follows_changes, self._note_change
            )
        except sqlite3.Error as error:
            raise _failure(error) from None
        self._opened = version
        return connection


class _SqliteConnection:
    usable = True

    def __init__(
        self, path: Path, version: Stamp, follows_changes: bool, note_change: Callable[[], None]
    ) -> None:
        self._note_change = note_change
        self.version: object = version
        self._path = os.fspath(path)
        self._connection = connection = sqlite3.connect(
            f"{uri_of(path)}?mode=ro",
            _LOCK_WAIT,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
        self._first_read = connection.cursor()
        try:
            connection.execute("PRAGMA query_only = ON")
            # This unfinished read keeps SQLite's own writers out until the first query ends. So a
            # query that runs again because the file changed cannot be set back by them twice.
            self._first_read.execute("SELECT 1 FROM sqlite_master UNION ALL SELECT 1")
            [(page_size,)] = connection.execute("PRAGMA page_size")
            [(journal,)] = connection.execute("PRAGMA journal_mode")
            self._stamp = stamp_of(path)
            if self._stamp.identity != version.identity:
                raise ChangedError
            if self._stamp.size % page_size:  # SQLite would fill the last page with zeros
                raise EvidenceError("the database file is cut short; it may be half-written")
        except BaseException:
            self.close()
            raise
        # In WAL mode, SQLite itself writes to the file while others read it.
        self._checks_overwriting = follows_changes and journal != "wal"
        self._has_log = journal == "wal"  # so new rows may come with no change to the file
        self._changes: object = None
        connection.set_authorizer(_authorize)
        self._deadline = deadline = [0.0]  # shared with the handler, which must not hold `self`
        connection.set_progress_handler(lambda: monotonic() > deadline[0], _STEPS_BETWEEN_CHECKS)
        connection.create_function(TIME_FUNCTION, 1, as_bound_time, deterministic=True)
        self._explained: set[str] = set()

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        deadline = self._deadline[0] = monotonic() + timeout
        try:
            if self._has_log and (changes := self._ask("PRAGMA data_version")) != self._changes:
                self._changes = changes
                self._note_change()
            if text not in self._explained:
                # SQLite reads a "name" that it cannot find as a string, which would hide a typo.
                self._connection.execute(f"EXPLAIN {with_backticks(text)}", values).close()
                self._explained.add(text)
            cursor = self._connection.execute(text, values)
            try:
                rows = cursor.fetchmany(limit)
                if self._checks_overwriting:
                    require_not_overwritten(self._path, self._stamp)
                return [column[0] for column in cursor.description or ()], rows
            finally:
                cursor.close()  # an unfinished read would keep writers out
        except (sqlite3.Error, OverflowError, ValueError) as error:
            if code_of(error) == sqlite3.SQLITE_INTERRUPT:
                # The driver swallows a Ctrl-C that lands in the progress handler.
                raise TimeoutError if monotonic() > deadline else KeyboardInterrupt from None
            raise _failure(error) from None
        finally:
            self._first_read.close()

    def close(self) -> None:
        self._first_read.close()
        self._connection.close()

    def _ask(self, sql: str) -> list[Any]:
        return self._connection.execute(sql).fetchall()


def _refuse_leftover_log(path: Path, new: Stamp) -> None:
    """SQLite finds a write-ahead log by its name, and would lay the old rows over the new file."""
    log = f"{path.resolve()}-wal"
    with suppress(FileNotFoundError):
        if (found := stamp_of(log)).size and found.changed_ns <= new.changed_ns:
            raise EvidenceError(
                f"the database file was replaced, but `{log}` seems left from the old one; "
                "stop what writes to it, then delete it and the `-shm` file"
            )


def _failure(error: Exception) -> EvidenceError:
    if code_of(error) == sqlite3.SQLITE_BUSY:
        return RetryError("the database is locked")
    if code_of(error) == sqlite3.SQLITE_AUTH:
        return EvidenceError(NOT_ONE_SELECT)
    return refused(one_line(error))


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    allowed = action in _READS or (action, subject) in _INTERNAL
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
