"""An audit store on a PostgreSQL server."""

import re
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic, sleep
from typing import Any

from playbook_runtime import forks
from playbook_runtime.adapters.databases.audit.chain import Connection
from playbook_runtime.adapters.databases.audit.locks import NamedLocks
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
from playbook_runtime.adapters.databases.server import GRACE
from playbook_runtime.errors import AuditError, EvidenceError, needs_extra
from playbook_runtime.secrets import redact

try:
    import psycopg
except ImportError:
    raise needs_extra("PostgreSQL needs", "postgres", AuditError) from None

from playbook_runtime.adapters.databases.postgres.connecting import Target

_VERSIONS = "playbook_audit_schema"
_TABLES = (_VERSIONS, BUNDLES, RECORDS)
_MOST_TURNS = 32  # that one process holds or waits for at the server, each on its own connection
_LEAST_WAIT = 0.05  # seconds, so that a lock which is free is had even if time is up
_LONGEST_LIMIT = 2**31 - 1  # milliseconds
_START = "BEGIN ISOLATION LEVEL READ COMMITTED"
# Without fresh statistics the planner expects many rows, and is slow to compile a look-up.
_BY_INDEX = "SET LOCAL jit = off; SET LOCAL enable_seqscan = off"
_AS_THE_WRITER = (
    "SELECT CASE current_setting('synchronous_commit') "
    "WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END, "
    # An advisory lock, because LOCK TABLE would need the right to update or delete.
    f"pg_catalog.pg_advisory_xact_lock({int.from_bytes(b'PBKAUDIT')})"
)
_BEGIN = f"{_START}; {_AS_THE_WRITER}"
# Bodies are text: jsonb would reorder what the hash covers, and refuses an escaped NUL.
_SCHEMA = f"""
CREATE TABLE {_VERSIONS} (version integer PRIMARY KEY);
INSERT INTO {_VERSIONS} VALUES ({SCHEMA_VERSION});
CREATE TABLE {BUNDLES} (digest text PRIMARY KEY, body text NOT NULL);
CREATE TABLE {RECORDS} (
    sequence bigint PRIMARY KEY,
    session_id text NOT NULL UNIQUE,
    stored_at text NOT NULL,
    bundle_digest text NOT NULL REFERENCES {BUNDLES},
    previous_hash text NOT NULL,
    body text NOT NULL,
    hash text NOT NULL
);
CREATE OR REPLACE FUNCTION playbook_audit_refuse() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN RAISE EXCEPTION 'the audit trail is insert-only'; END $$;
""" + "".join(
    f"CREATE TRIGGER insert_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
    "FOR EACH STATEMENT EXECUTE FUNCTION playbook_audit_refuse();"
    f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER insert_only;"
    for table in _TABLES
)
# Not `to_regclass`, whose cache can miss tables that were made while we waited for the lock.
_PRESENT = """SELECT count(*) FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname IN (?, ?, ?) AND n.nspname = ANY (current_schemas(false))"""
_NEEDS_OWNER = (
    "a role needs SELECT and INSERT on every `playbook_audit_*` table, and only their owner can "
    "create them, erase, prune or rebuild the index"
)
_SIDE_RIGHTS = f"""SELECT has_table_privilege(oid, 'SELECT'), has_table_privilege(oid, 'INSERT')
    FROM pg_catalog.pg_class WHERE relname IN {SIDE_TABLES} AND relnamespace =
    (SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = '{RECORDS}'::regclass)"""
_OWNER = f"""SELECT relowner::regrole::text, relnamespace::regnamespace::text,
    pg_has_role(relowner, 'USAGE'), has_schema_privilege(relowner, relnamespace, 'CREATE')
    FROM pg_catalog.pg_class WHERE oid = '{RECORDS}'::regclass"""
_GRANTS = f"""SELECT privilege_type,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_catalog.pg_class, aclexplode(relacl)
    WHERE oid = '{RECORDS}'::regclass AND privilege_type IN ('SELECT', 'INSERT')"""


class PostgresAudit(SqlAudit):
    """Keeps the chain in tables that any number of processes may share."""

    dialect = "postgres"
    begin = _BEGIN

    def __init__(self, url: str, create: bool, timeout: float) -> None:
        super().__init__(url, create, timeout)
        self._locks = NamedLocks()
        try:
            self._target = Target(url)
        except EvidenceError as error:
            raise AuditError(str(error)) from None
        self.call("open", self._prepare, writing=True)

    def has_side_tables(self, connection: Connection, writing: bool = False) -> bool:
        rights = connection.execute(_SIDE_RIGHTS).fetchall()
        if writing and not rights:
            return _add_side_tables(connection)
        usable = [reads and (inserts or not writing) for reads, inserts in rights]
        return sum(usable) == len(SIDE_TABLES)

    def _start_in_process(self) -> None:
        super()._start_in_process()
        self._turns = threading.Semaphore(_MOST_TURNS)

    @contextmanager
    def _holding(
        self, names: Sequence[int], deadline: float, hold: float
    ) -> Iterator["_Held | None"]:
        with self._locks.holding(names, deadline) as is_first, ExitStack() as stack:
            connection = None
            if is_first and self._turns.acquire(timeout=max(0, deadline - monotonic())):
                stack.callback(self._turns.release)
                connection = self._explained(
                    "write to", lambda: self._locked(names, deadline, hold)
                )
            if connection is not None:
                stack.callback(self._end_turn, connection)
            yield None if connection is None else _Held(self, connection)

    def _locked(self, names: Sequence[int], deadline: float, hold: float) -> "_Connection | None":
        """Return a connection whose transaction holds these names, or None if time runs out."""
        locks = ", ".join(f"pg_catalog.pg_advisory_xact_lock({name:d})" for name in names)

        def lock(connection: Connection) -> None:
            waiting = _limits(max(deadline - monotonic(), _LEAST_WAIT), hold)
            connection.execute(
                f"{_START}; {waiting}; SELECT {locks}; {_limits(self.timeout, hold)}; {_BY_INDEX}"
            )

        if self._closed:
            raise StoreError("it is closed")
        while True:
            idle = self._take()
            try:
                connection = idle or self._connect()
                self._run(connection, lock, deadline)
                return connection
            except _DroppedError:
                if idle is None:
                    raise
                self._close_idle()
            except _BusyError:
                return None
            except _FullError:
                if monotonic() >= deadline:
                    raise
                sleep(0.02)  # another turn will end, and give its connection back

    def _end_turn(self, connection: "_Connection") -> None:
        status = connection.driver.pgconn.transaction_status
        if status == psycopg.pq.TransactionStatus.IDLE:
            self._give_back(connection)
        elif not connection.driver.closed:
            with suppress(StoreError):  # which closes it, and that frees the locks too
                self._use(connection, lambda c: c.execute("ROLLBACK"), monotonic())

    def _explained(self, verb: str, work: Callable[[], T]) -> T:
        try:
            return work()
        except StoreError as error:
            cause = str(error)
        raise self._error(verb, cause)  # out here, as a driver's error holds the password

    def _prepare(self, connection: Connection) -> None:
        if _is_store(connection):
            return
        if not self._writable:
            raise StoreError("the database holds no audit trail")
        [(encoding,)] = connection.execute("SHOW server_encoding").fetchall()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"its encoding, {encoding}, cannot hold all evidence; use UTF8")
        connection.execute(_BEGIN)
        if not _is_store(connection):  # another process may have won the race
            connection.execute(_SCHEMA + ";".join(side_schema()))
        connection.execute("COMMIT")

    def _attempt(self, work: Callable[[Connection], T], deadline: float) -> T:
        if (idle := self._take()) is not None:
            try:
                return self._use(idle, work, deadline)
            except _DroppedError:
                # Trying again is safe: had the commit got through, the session would be found.
                self._close_idle()
        return self._use(self._connect(), work, deadline)

    def _connect(self) -> "_Connection":
        try:
            with forks.database_call:  # name look-up and TLS take process-wide locks
                return _Connection(self._target, self.timeout)
        except (psycopg.Error, ValueError) as error:
            is_full = re.search("too many (clients|connections)|slots are reserved", str(error))
            raise (_FullError if is_full else StoreError)(_cause(error)) from None

    def _use(
        self, connection: "_Connection", work: Callable[[Connection], T], deadline: float
    ) -> T:
        outcome = self._run(connection, work, deadline)
        self._give_back(connection)
        return outcome

    def _run(
        self, connection: "_Connection", work: Callable[[Connection], T], deadline: float
    ) -> T:
        """Do work on a connection, and close it if that fails."""
        connection.driver.deadline = deadline + GRACE
        try:
            return work(connection)
        except BaseException as error:
            dropped = connection.driver.broken
            connection.close()
            if isinstance(error, TimeoutError | psycopg.errors.QueryCanceled):
                raise _BusyError(self._busy()) from None
            if isinstance(error, psycopg.errors.InsufficientPrivilege):
                raise StoreError(f"{_cause(error)}; {_NEEDS_OWNER}") from None
            if isinstance(error, psycopg.Error):
                raise (_DroppedError if dropped else StoreError)(_cause(error)) from None
            raise


class _Held:
    """A turn's transaction. All of the turn's work is done in it.

    So a holder never waits for a second connection, which a full pool could not give, and one that
    has lost its locks can store nothing.
    """

    def __init__(self, store: PostgresAudit, connection: "_Connection") -> None:
        self._store, self._connection = store, connection

    def read(self, work: Callable[[Connection], T]) -> T:
        return self._do("read", work)

    def write(self, work: Callable[[Connection], T]) -> T:
        def to_the_end(connection: Connection) -> T:
            connection.execute(f"{_limits(self._store.timeout)}; {_AS_THE_WRITER}")
            outcome = work(connection)
            connection.execute("COMMIT")
            return outcome

        return self._do("write to", to_the_end)

    def _do(self, verb: str, work: Callable[[Connection], T]) -> T:
        store, deadline = self._store, monotonic() + self._store.timeout
        return store._explained(verb, lambda: store._run(self._connection, work, deadline))


class _BusyError(StoreError):
    """Time ran out."""


class _FullError(StoreError):
    """The server takes no more connections for now."""


class _DroppedError(StoreError):
    """The connection was lost, so a new one may succeed."""


class _Driver(psycopg.Connection[Any]):
    """A connection with a deadline. By itself, psycopg waits for a silent server for ever."""

    deadline = float("inf")

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._until_deadline(gen), *arguments, **options)

    def _until_deadline(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted  # resumed at intervals, even if the socket is not ready
                if not ready and monotonic() > self.deadline:
                    raise TimeoutError
                wanted = steps.send(ready)
        except StopIteration as finished:
            return finished.value


class _Connection:
    """Leaves no setting or prepared statement on the connection, which a pooler may share."""

    def __init__(self, target: Target, timeout: float) -> None:
        self.driver = target.connect(_Driver)
        self._limits = _limits(timeout)

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> Any:
        if values:
            statement = statement.replace("?", "%s")
        if self.driver.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            return self.driver.execute(statement, values or None)
        # Statements that are sent as one text share a transaction, and take one round trip.
        # The server binds no values in such a text, so this kind of cursor quotes them.
        cursor = psycopg.ClientCursor(self.driver)
        cursor.execute(f"{self._limits}; {statement}", values or None)
        while cursor.nextset():
            pass
        return cursor

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> None:
        table = re.fullmatch(r"INSERT INTO (\w+) VALUES \([?, ]+\)", statement)
        if table is None:
            self.driver.cursor().executemany(statement.replace("?", "%s"), rows)
            return
        with self.driver.cursor().copy(f"COPY {table[1]} FROM STDIN") as copy:  # far quicker
            for row in rows:
                copy.write_row(row)

    def close(self) -> None:
        self.driver.close()


def _limits(statement: float, silence: float = 5) -> str:
    """Return the statements that limit a transaction, in seconds."""
    first, second = (
        max(1, round(min(x * 1000, _LONGEST_LIMIT))) for x in (statement, max(statement, silence))
    )
    # The second limit frees the chain from a client that froze while it held the lock.
    return (
        f"SET LOCAL statement_timeout = {first}; "
        f"SET LOCAL idle_in_transaction_session_timeout = {second}"
    )


def _add_side_tables(connection: Connection) -> bool:
    """Make them beside the records, with the same owner and grants, if this role may."""
    [(owner, schema, is_owner, may_create)] = connection.execute(_OWNER).fetchall()
    if not (is_owner and may_create):
        return False
    grants = connection.execute(_GRANTS).fetchall()
    connection.execute(f"SET LOCAL search_path = {schema}; " + ";".join(side_schema()))
    for table in SIDE_TABLES:
        connection.execute(f"ALTER TABLE {table} OWNER TO {owner}")
        for privilege, role in grants:
            connection.execute(f"GRANT {privilege} ON {table} TO {role}")
    return True


def _is_store(connection: Connection) -> bool:
    [(present,)] = connection.execute(_PRESENT, _TABLES).fetchall()
    if not present:
        return False
    try:
        [(version,)] = connection.execute(f"SELECT max(version) FROM {_VERSIONS}").fetchall()
    except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn):
        version = None
    check_version(version)
    if present < len(_TABLES):
        raise StoreError("one of its tables is missing")
    return True


def _cause(error: Exception) -> str:
    return redact(" ".join(str(error).split("\n")[0].rpartition("failed: ")[2].split()))
