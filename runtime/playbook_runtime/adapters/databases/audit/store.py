"""What the SQLite and PostgreSQL audit stores share: their statements and their connections."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, ClassVar, TypeVar

from playbook_runtime import forks
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.chain import Connection
from playbook_runtime.adapters.databases.audit.tables import BUNDLES, RECORDS
from playbook_runtime.adapters.databases.pool import Pool
from playbook_runtime.audit.markers import hidden_id
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.bundle import Bundle
from playbook_runtime.errors import AuditError, visible
from playbook_runtime.secrets import redact

SCHEMA_VERSION = 1

T = TypeVar("T")
# Short, because a server plans it afresh for every session. An empty chain gives no row.
_STATE = f"""SELECT sequence, hash, (SELECT count(*) FROM {RECORDS} WHERE session_id IN (?, ?)),
    EXISTS (SELECT 1 FROM {BUNDLES} WHERE digest = ?)
    FROM {RECORDS} ORDER BY sequence DESC LIMIT 1"""
_BUNDLE = f"SELECT body FROM {BUNDLES} WHERE digest = ?"
# Each page is its own statement, so that a long read holds up neither writers nor clean-up.
_PAGE = 100
# Records are indexed in batches, which touch far fewer pages than one at a time would. A search
# reads the few that are left over.
_INDEX_LAG, _INDEX_BATCH = 128, 512
_NO_SIDE_TABLES = (
    "this role cannot use its index; have the owner of its tables run `playbookc audit index`, "
    "and grant SELECT and INSERT on every `playbook_audit_*` table"
)


class StoreError(Exception):
    """A store's own reason for failing, which the caller puts in context."""


class SqlAudit(Pool):
    """An AuditStore in a SQL database. Close it, or use it in a `with` block."""

    dialect: ClassVar[str]
    begin: ClassVar[str]  # starts a transaction that excludes every other writer

    def __init__(self, name: str, writable: bool, timeout: float) -> None:
        super().__init__()
        self.name = visible(redact(name))
        self._writable = writable
        self.timeout = timeout
        self._indexed = -_INDEX_LAG

    def _start_in_process(self) -> None:
        super()._start_in_process()
        # Writers take turns anyway, and queueing here leaves the other connections to readers.
        self._writer = threading.Semaphore()
        self._readers = threading.Semaphore(4)

    def append(self, session_id: str, bundle: Bundle, body: str) -> AuditRecord:
        """Store a session in one durable transaction, unless it is there, and return its record."""

        def work(connection: Connection) -> AuditRecord:
            asked = (session_id, hidden_id(session_id), bundle.digest)
            state = connection.execute(_STATE, asked).fetchall()
            [(last, head, has_session, has_bundle)] = state or [(None, None, False, False)]
            if has_session and (earlier := _find(connection, session_id)):
                return earlier
            if not has_bundle and not connection.execute(_BUNDLE, (bundle.digest,)).fetchall():
                row = (bundle.digest, bundle.to_bytes().decode())
                connection.execute(f"INSERT INTO {BUNDLES} VALUES (?, ?)", row)
            tip = None if last is None else (last, head)
            record = chain.insert(
                connection, AuditRecord.after(tip, session_id, bundle.digest, body)
            )
            if record.sequence - self._indexed >= _INDEX_LAG:
                self._indexed = record.sequence
                if self.has_side_tables(connection, writing=True):
                    self._indexed = chain.extend_index(connection, _INDEX_BATCH)
            return record

        return self.write(work)

    def find(self, session_id: str) -> AuditRecord | None:
        """Return a session's record, if there is one."""
        return self.read(lambda connection: _find(connection, session_id))

    def records(self, after: int | None = None) -> Iterator[AuditRecord]:
        """Yield every record in order, or those after a sequence, holding a few at a time."""
        order = f"ORDER BY sequence LIMIT {_PAGE}"

        def next_page(connection: Connection) -> list[AuditRecord]:
            if after is None:
                return chain.select(connection, order)
            return chain.select(connection, f"WHERE sequence > ? {order}", after)

        while page := self.read(next_page):
            yield from page
            after = page[-1].sequence

    def bundle(self, digest: str) -> bytes | None:
        """Return the bytes of a stored bundle."""
        rows = self.rows(_BUNDLE, digest)
        return str(rows[0][0]).encode() if rows else None

    # The rest is no part of the protocol. The tools use it too, to work on a stored trail.

    def read(self, work: Callable[[Connection], T]) -> T:
        """Do work that only reads."""
        return self.call("read", work)

    def rows(self, statement: str, *values: object) -> list[Any]:
        """Return the rows of one statement."""
        return self.read(lambda connection: list(connection.execute(statement, values)))

    def write(self, work: Callable[[Connection], T], *, side_tables: bool = False) -> T:
        """Do work in one durable transaction, as the only writer. It may be tried twice."""

        def transaction(connection: Connection) -> T:
            connection.execute(self.begin)
            if side_tables and not self.has_side_tables(connection, writing=True):
                raise StoreError(_NO_SIDE_TABLES)
            outcome = work(connection)
            connection.execute("COMMIT")
            return outcome

        if not self._writable:
            raise self._error("write to", "it was opened only for reading")
        return self.call("write to", transaction, writing=True)

    def call(self, verb: str, work: Callable[[Connection], T], *, writing: bool = False) -> T:
        """Do work on a connection, or raise an AuditError that says "cannot `verb`"."""
        forks.catch_up()
        turns = self._writer if writing else self._readers
        deadline = monotonic() + self.timeout
        if self._closed:
            raise self._error(verb, "it is closed")
        if not turns.acquire(timeout=self.timeout):
            raise self._error(verb, self._busy())
        try:
            return self._attempt(work, deadline)
        except StoreError as error:
            cause = str(error)
        finally:
            turns.release()
        # Raised out here, because a driver's error holds the connection and so its password.
        raise self._error(verb, cause)

    @abstractmethod
    def has_side_tables(self, connection: Connection, writing: bool = False) -> bool:
        """Say whether they can be used. A writer adds them to an older store, if it may."""

    @abstractmethod
    def _attempt(self, work: Callable[[Connection], T], deadline: float) -> T:
        """Do `work` on a connection, again if that may help, or raise StoreError."""

    def _busy(self) -> str:
        return f"it stayed locked or busy for {self.timeout:g} s"

    def _error(self, verb: str, cause: str) -> AuditError:
        return AuditError(f"cannot {verb} the audit store `{self.name}`: {cause}")


def check_version(version: object) -> None:
    """Refuse a store whose schema this release does not know."""
    if type(version) is not int or version < 1:
        raise StoreError("it is not an audit store")
    if version > SCHEMA_VERSION:
        raise StoreError(
            f"it has schema version {version}, which is newer than this release reads "
            f"({SCHEMA_VERSION}); upgrade playbookc"
        )


def _find(connection: Connection, session_id: str) -> AuditRecord | None:
    found = chain.among(connection, "session_id", [session_id, hidden_id(session_id)])
    return found[0] if found else None
