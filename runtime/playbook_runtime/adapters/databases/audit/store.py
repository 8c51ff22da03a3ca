"""What the SQLite and PostgreSQL audit stores share: their statements and their connections."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from playbook_runtime import forks
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.chain import Connection
from playbook_runtime.adapters.databases.pool import Pool
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.bundle import Bundle
from playbook_runtime.errors import AuditError, visible
from playbook_runtime.secrets import redact

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.audit.earlier import Finder
    from playbook_runtime.adapters.databases.audit.turn import Access
    from playbook_runtime.audit.decisions import Turn

SCHEMA_VERSION = 1

T = TypeVar("T")
# Each page is its own statement, so that a long read holds up neither writers nor clean-up.
_PAGE = 100
# Records are indexed in batches, which touch far fewer pages than one at a time would. A search
# reads the few that are left over.
_INDEX_LAG = 128
_CATCH_UP = 2000  # records that are indexed in one transaction, when a runner starts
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
    is_file: ClassVar[bool] = False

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
            record = chain.append(connection, session_id, bundle, body)
            if record.sequence - self._indexed >= _INDEX_LAG:
                self._indexed = record.sequence
                if self.has_side_tables(connection, writing=True):
                    self._indexed = chain.extend_index(connection, chain.INDEX_BATCH)
            return record

        return self.write(work)

    def find(self, session_id: str) -> AuditRecord | None:
        """Return a session's record, if there is one."""
        return self.read(lambda connection: chain.find(connection, session_id))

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
        rows = self.rows(chain.BUNDLE, digest)
        return str(rows[0][0]).encode() if rows else None

    def prepare_for_decisions(self) -> None:
        """Bring the index up to date, or raise AuditError if look-ups cannot work."""

        def step(connection: Connection) -> int:
            before = chain.last_indexed(connection)
            return chain.extend_index(connection, _CATCH_UP) - before

        while self.write(step, side_tables=True) >= _CATCH_UP:
            sleep(0.01)  # so that other writers get in

    @contextmanager
    def turn(self, names: Collection[int], wait: float, hold: float) -> Iterator["Turn | None"]:
        """Wait until no other case holds any of these names. It gives None if time runs out."""
        from playbook_runtime.adapters.databases.audit.turn import SqlTurn

        with self._holding(sorted(names), monotonic() + min(wait, self.timeout), hold) as access:
            yield None if access is None else SqlTurn(access, self._finder)

    @cached_property
    def _finder(self) -> "Finder":
        from playbook_runtime.adapters.databases.audit.earlier import Finder

        return Finder()

    @abstractmethod
    def _holding(
        self, names: Sequence[int], deadline: float, hold: float
    ) -> AbstractContextManager["Access | None"]:
        """Lock these names, in this order, against every thread and process."""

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
