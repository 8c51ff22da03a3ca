"""An audit store in a SQLite file."""

import os
import random
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep

from playbook_runtime import forks
from playbook_runtime.adapters.databases.audit.chain import Connection
from playbook_runtime.adapters.databases.audit.store import (
    SCHEMA_VERSION,
    SqlAudit,
    StoreError,
    T,
    check_version,
)
from playbook_runtime.adapters.databases.audit.tables import (
    BUNDLES,
    RECORDS,
    SIDE_TABLES,
    side_schema,
)
from playbook_runtime.adapters.databases.sqlite import code_of, uri_of
from playbook_runtime.files import open_privately

_APPLICATION_ID = int.from_bytes(b"PBKA")
_SMALLEST_DATABASE = 512
REFUSE = "BEGIN SELECT RAISE(ABORT, 'the audit trail is insert-only'); END"
_SIDE_SCHEMA = side_schema("WITHOUT ROWID")
_SCHEMA = [
    f"CREATE TABLE {BUNDLES} (digest TEXT NOT NULL PRIMARY KEY, body TEXT NOT NULL)",
    f"""CREATE TABLE {RECORDS} (
    sequence INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL UNIQUE,
    stored_at TEXT NOT NULL,
    bundle_digest TEXT NOT NULL REFERENCES {BUNDLES},
    previous_hash TEXT NOT NULL,
    body TEXT NOT NULL,
    hash TEXT NOT NULL
)""",
    *[
        f"CREATE TRIGGER {table}_no_{event.lower()} BEFORE {event} ON {table} {REFUSE}"
        for table in (RECORDS, BUNDLES)
        for event in ("UPDATE", "DELETE")
    ],
    # INSERT OR REPLACE deletes a row without firing the trigger on DELETE.
    *[
        f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} "
        f"WHEN EXISTS (SELECT 1 FROM {table} WHERE {same}) {REFUSE}"
        for table, same in (
            (RECORDS, "sequence = NEW.sequence OR session_id = NEW.session_id"),
            (BUNDLES, "digest = NEW.digest OR rowid = NEW.rowid"),
        )
    ],
    *_SIDE_SCHEMA,
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
]
_IDENTITY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
    FROM pragma_application_id, pragma_user_version"""


class SqliteAudit(SqlAudit):
    """Keeps the chain in one file, with a write-ahead log that is synced at each commit."""

    dialect = "sqlite"
    is_file = True
    begin = "BEGIN IMMEDIATE"
    _inherited_locks = False

    def __init__(self, path: str, create: bool, timeout: float) -> None:
        super().__init__(path, create, timeout)
        self._path = Path(os.path.realpath(path))
        self._inode: int | None = None
        try:
            exists = self._patiently(self._inspect, monotonic() + timeout)
            if not exists and not create:
                raise StoreError("it is empty" if self._path.exists() else "there is no such file")
            if not exists:
                # Evidence is personal data, so a new store is private until its owner shares it.
                with suppress(FileExistsError):
                    os.close(open_privately(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
                self._attempt(_create, monotonic() + timeout)
                self._close_idle()  # so that a fork with no hooks may follow
            self._inode = self._path.stat().st_ino
        except (StoreError, OSError) as error:
            self.close()
            cause = str(error.strerror).lower() if isinstance(error, OSError) else str(error)
            raise self._error("open", cause) from None

    def has_side_tables(self, connection: Connection, writing: bool = False) -> bool:
        names = f"SELECT name FROM sqlite_master WHERE name IN {SIDE_TABLES}"
        present = connection.execute(names).fetchall()
        if writing and not present:
            for statement in _SIDE_SCHEMA:
                connection.execute(statement)
            return True
        return len(present) == len(SIDE_TABLES)

    def prepare_for_decisions(self) -> None:
        super().prepare_for_decisions()
        with self._holding([], 0, 0):
            pass  # so that a file of locks that cannot be opened shows at the start

    @contextmanager
    def _holding(
        self, names: Sequence[int], deadline: float, hold: float
    ) -> Iterator[SqlAudit | None]:
        if os.name != "posix":
            raise self._error("take turns on", "this system lacks the locks; use PostgreSQL")
        from playbook_runtime.adapters.databases.sqlite.turns import locks_of

        with ExitStack() as held:
            try:
                is_held = held.enter_context(locks_of(self._path).holding(names, deadline))
            except OSError as error:
                cause = f"its `-turns` file cannot be locked: {str(error.strerror).lower()}"
                raise self._error("take turns on", cause) from None
            yield self if is_held else None

    def _before_fork(self) -> None:
        # SQLite records a file's locks once for the whole process. A child would inherit that
        # record without the locks, so another process could delete the log that it writes to.
        self._close_idle()

    def _start_in_process(self) -> None:
        if getattr(self, "_idle", None):  # the fork did not call `_before_fork`
            self._inherited_locks = True
        super()._start_in_process()

    def _close_idle(self) -> None:
        with forks.database_call:
            super()._close_idle()

    def _inspect(self) -> bool:
        """Say whether the store exists, and refuse any other file before writing a byte."""
        if not self._path.exists():
            return False
        if not self._path.is_file():
            raise StoreError("it is not a file")
        # SQLite would take a file of one byte for an empty database.
        if 0 < self._path.stat().st_size < _SMALLEST_DATABASE:
            raise StoreError("it is not an audit store")
        with closing(self._connect(writing=False)) as connection:
            return _is_store(connection)

    def _connect(self, writing: bool) -> sqlite3.Connection:
        if writing:
            mode = "mode=rw"
        elif os.path.exists(f"{self._path}-wal"):
            mode = "mode=ro"  # closing a writable connection would fold the log into the file
        elif os.access(self._path, os.W_OK) and os.access(self._path.parent, os.W_OK):
            mode = "mode=rw"  # a read-only connection would leave a log and its index behind
        else:
            mode = "mode=ro&immutable=1"  # an archive, beside which no index can be made
        connection = sqlite3.connect(
            f"{uri_of(self._path)}?{mode}",
            uri=True,
            timeout=0,
            isolation_level=None,
            check_same_thread=False,
        )
        # Damaged text must reach `verify`, which names its record.
        connection.text_factory = lambda data: data.decode(errors="replace")
        try:
            for pragma in ("synchronous = FULL", "fullfsync = ON", f"query_only = {not writing}"):
                connection.execute(f"PRAGMA {pragma}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _attempt(self, work: Callable[[Connection], T], deadline: float) -> T:
        def once() -> T:
            connection = self._take() or self._connect(self._writable)
            try:
                return work(connection)
            finally:
                if connection.in_transaction:
                    connection.close()
                else:
                    self._give_back(connection)

        if self._inherited_locks:
            raise StoreError(
                "it was in use before a fork that ran none of Python's hooks; "
                "open it only after the fork"
            )
        outcome = self._patiently(once, deadline)
        # Writes to a deleted file succeed, and are lost.
        if self._inode is not None and self._inode != _inode_of(self._path):
            raise StoreError("the file was moved or deleted while it was open")
        return outcome

    def _patiently(self, work: Callable[[], T], deadline: float) -> T:
        # SQLite's own waiting backs off so far that a busy writer starves the others, and it
        # does not cover a change of journal mode.
        while True:
            try:
                with forks.database_call:
                    return work()
            except sqlite3.Error as error:
                code = code_of(error)
                if code == sqlite3.SQLITE_NOTADB:
                    raise StoreError("it is not an audit store") from None
                if code == sqlite3.SQLITE_IOERR:
                    raise StoreError(f"{error}; the disk may be full") from None
                if code != sqlite3.SQLITE_BUSY:
                    raise StoreError(str(error)) from None
            if monotonic() >= deadline:
                raise StoreError(self._busy())
            sleep(random.uniform(0.0005, 0.005))


def _is_store(connection: Connection) -> bool:
    [(application, version, objects)] = connection.execute(_IDENTITY).fetchall()
    if not (application or version or objects):
        return False
    check_version(version if application == _APPLICATION_ID else None)
    return True


def _create(connection: Connection) -> None:
    connection.execute("PRAGMA journal_mode = WAL").fetchall()
    connection.execute("BEGIN IMMEDIATE")
    if not _is_store(connection):  # another process may have won the race
        for statement in _SCHEMA:
            connection.execute(statement)
    connection.execute("COMMIT")


def _inode_of(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
