"""What one case does with a SQL audit store during its turn."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from playbook_runtime.adapters.databases.audit import chain, earlier
from playbook_runtime.adapters.databases.audit.chain import Connection
from playbook_runtime.adapters.databases.audit.tables import RECORDS
from playbook_runtime.audit.decisions import Decision, ErasedMeanwhileError, Wanted
from playbook_runtime.audit.markers import ERASURE_KEY
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.bundle import Bundle
from playbook_runtime.errors import EvidenceError

T = TypeVar("T")
_ERASURES = f"""SELECT 1 FROM {RECORDS}
    WHERE sequence > ? AND substr(session_id, 1, {len(ERASURE_KEY)}) = ?"""


class Access(Protocol):
    """Does work on the database for the holder of a turn, or raises AuditError."""

    def read(self, work: Callable[[Connection], T]) -> T:
        """Do work that only reads."""

    def write(self, work: Callable[[Connection], T]) -> T:
        """Do work in one durable transaction, as the only writer. That may end the turn."""


class SqlTurn:
    """A `Turn` on SQLite or PostgreSQL."""

    def __init__(self, access: Access, finder: earlier.Finder) -> None:
        self._access, self._finder = access, finder
        self._seen: set[int] = set()
        self._known_ends: list[int] = []  # the chain went at least so far at each look-up

    def decisions(self, wanted: Wanted) -> list[Decision]:
        """Return the newest `max_rows + 1`, oldest first, or raise EvidenceError."""
        found, last = self._read(lambda connection: self._finder.decisions(connection, wanted))
        self._seen.update(each.sequence for each in found)
        self._known_ends.append(last)
        return found

    def outcomes(self, sequences: Sequence[int], known_by: int) -> dict[int, str]:
        """Return the latest answer to each of these sessions, unless it only escalated the case."""
        return self._read(lambda connection: self._finder.outcomes(connection, sequences, known_by))

    def append(self, session_id: str, bundle: Bundle, body: str) -> AuditRecord:
        """Store a session and index it at once, as the next case will look for it."""

        def work(connection: Connection) -> AuditRecord | None:
            if self._has_seen_what_is_erased(connection):
                return None
            record = chain.append(connection, session_id, bundle, body)
            chain.extend_index(connection, chain.INDEX_BATCH)
            return record

        if (record := self._access.write(work)) is None:
            raise ErasedMeanwhileError
        return record

    def _has_seen_what_is_erased(self, connection: Connection) -> bool:
        if not self._seen:
            return False
        erasures = connection.execute(_ERASURES, (min(self._known_ends), ERASURE_KEY)).fetchall()
        return bool(erasures and chain.erased_among(connection, self._seen))

    def _read(self, work: Callable[[Connection], T]) -> T:
        # A look-up that fails leaves the connection sound, and it may be what holds the turn.
        def caught(connection: Connection) -> T | EvidenceError:
            try:
                return work(connection)
            except EvidenceError as error:
                return error

        if isinstance(outcome := self._access.read(caught), EvidenceError):
            raise outcome
        return outcome
