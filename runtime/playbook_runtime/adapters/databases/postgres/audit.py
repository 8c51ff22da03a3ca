"""An audit store on a PostgreSQL server."""

import re
from collections.abc import Callable, Generator, Iterable, Sequence
from time import monotonic
from typing import Any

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
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; "
    "SELECT CASE current_setting('synchronous_commit') "
    "WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END, "
    # An advisory lock, because LOCK TABLE would need the right to update or delete.
    f"pg_catalog.pg_advisory_xact_lock({int.from_bytes(b'PBKAUDIT')})"
)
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
        try:
            with forks.database_call:  # name look-up and TLS take process-wide locks
                connection = _Connection(self._target, self.timeout)
        except (psycopg.Error, ValueError) as error:
            raise StoreError(_cause(error)) from None
        return self._use(connection, work, deadline)

    def _use(
        self, connection: "_Connection", work: Callable[[Connection], T], deadline: float
    ) -> T:
        connection.driver.deadline = deadline + GRACE
        try:
            outcome = work(connection)
        except BaseException as error:
            dropped = connection.driver.broken
            connection.close()
            if isinstance(error, TimeoutError | psycopg.errors.QueryCanceled):
                raise StoreError(self._busy()) from None
            if isinstance(error, psycopg.errors.InsufficientPrivilege):
                raise StoreError(f"{_cause(error)}; {_NEEDS_OWNER}") from None
            if isinstance(error, psycopg.Error):
                raise (_DroppedError if dropped else StoreError)(_cause(error)) from None
            raise
        self._give_back(connection)
        return outcome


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
        limit = max(1, round(timeout * 1000))
        # The second limit frees the chain from a client that froze while it held the lock.
        self._limits = (
            f"SET LOCAL statement_timeout = {limit}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {max(limit, 5000)}"
        )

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
