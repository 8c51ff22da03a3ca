"""The work on a store that differs by database: erasing for good, and trying out a write."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic, sleep

from playbook_runtime.adapters.databases import postgres, sqlite
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.chain import Connection
from playbook_runtime.adapters.databases.audit.store import SqlAudit, StoreError
from playbook_runtime.adapters.databases.audit.tables import BUNDLES, RECORDS
from playbook_runtime.adapters.databases.sqlite.audit import REFUSE
from playbook_runtime.audit.record import AuditRecord
from playbookc.operate.trail import notes

_REHEARSAL = "\trehearsal"  # no session or bundle has this name
_ROOM_TO_WRITE = 256 * 1024  # bytes; more than a usual session and a batch of the index take
_OWNER = f"""SELECT relowner::regrole::text, pg_has_role(relowner, 'USAGE')
    FROM pg_catalog.pg_class WHERE oid = '{RECORDS}'::regclass"""


class Upkeep(ABC):
    """Works on one store. `upkeep_of` gives the right kind."""

    left_behind: str | None = None  # where erased content may outlive `scrub`

    def __init__(self, store: SqlAudit) -> None:
        self._store = store

    @abstractmethod
    def updating(self, connection: Connection) -> AbstractContextManager[None]:
        """Allow records to be updated, within a transaction that no other can see into."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove what an erasure left in the database's own files, as far as it lets us."""

    def rehearse(self) -> None:
        """Store a record and take it back, so as to raise AuditError if `append` would."""
        self._store.call("write to", self._rehearse, writing=True)

    def _rehearse(self, connection: Connection, body: str = "{}") -> None:
        connection.execute(self._store.begin)
        connection.execute(f"INSERT INTO {BUNDLES} VALUES (?, ?)", (_REHEARSAL, "{}"))
        head = notes.head_of(connection)
        chain.insert(connection, AuditRecord.after(head, _REHEARSAL, _REHEARSAL, body))
        connection.execute("ROLLBACK")


class _SqliteUpkeep(Upkeep):
    @contextmanager
    def updating(self, connection: Connection) -> Iterator[None]:
        trigger = f"{RECORDS}_no_update"
        connection.execute("PRAGMA secure_delete = ON").fetchall()
        connection.execute(f"DROP TRIGGER IF EXISTS {trigger}")
        yield
        connection.execute(f"CREATE TRIGGER {trigger} BEFORE UPDATE ON {RECORDS} {REFUSE}")

    def scrub(self) -> None:
        # Only a rewrite finds the copies that were left behind whenever a page was split.
        self._store.call("scrub", lambda c: c.execute("VACUUM").close(), writing=True)
        self._store.call("scrub", self._empty_the_log, writing=True)

    def _empty_the_log(self, connection: Connection) -> None:
        deadline = monotonic() + self._store.timeout
        while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
            if monotonic() >= deadline:
                raise StoreError("another program is in the middle of a long read")
            sleep(random.uniform(0.0005, 0.005))

    def _rehearse(self, connection: Connection, body: str = " " * _ROOM_TO_WRITE) -> None:
        # With so small a cache the record goes to disk before any commit, so a full disk shows.
        [(usual,)] = connection.execute("PRAGMA cache_size").fetchall()
        connection.execute("PRAGMA cache_size = 1")
        try:
            super()._rehearse(connection, body)
        finally:
            connection.execute(f"PRAGMA cache_size = {usual}")


class _PostgresUpkeep(Upkeep):
    left_behind = (
        "PostgreSQL keeps the old rows in its files until `VACUUM FULL` is run on the "
        "`playbook_audit_*` tables, and its write-ahead log and backups keep them until they expire"
    )

    @contextmanager
    def updating(self, connection: Connection) -> Iterator[None]:
        [(owner, is_owner)] = connection.execute(_OWNER).fetchall()
        if not is_owner:
            raise StoreError(f"only the owner of its tables, `{owner}`, can erase from it")
        connection.execute(f"ALTER TABLE {RECORDS} DISABLE TRIGGER insert_only")
        yield
        connection.execute(f"ALTER TABLE {RECORDS} ENABLE ALWAYS TRIGGER insert_only")

    def scrub(self) -> None:
        # The planner's statistics hold sample values. A full vacuum stops every writer for as long
        # as it takes, so that is left to the operator.
        self._store.call("scrub", lambda c: c.execute(f"ANALYZE {RECORDS}").close())


_BY_DIALECT: dict[str, type[Upkeep]] = {
    sqlite.DRIVER.dialect: _SqliteUpkeep,
    postgres.DRIVER.dialect: _PostgresUpkeep,
}


def upkeep_of(store: SqlAudit) -> Upkeep:
    """Return the upkeep of a store that `open_audit` gave."""
    return _BY_DIALECT[store.dialect](store)
