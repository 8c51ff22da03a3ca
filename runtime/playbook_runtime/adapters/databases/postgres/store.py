"""Evidence from a PostgreSQL server."""

import hashlib
import math
import re
import select
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from time import monotonic
from typing import Any

from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options, is_utc
from playbook_runtime.adapters.databases.postgres import CASTS_FOR_SLOTS, DRIVER
from playbook_runtime.adapters.databases.postgres.connecting import Target
from playbook_runtime.adapters.databases.server import GRACE, ServerStore, StaleError
from playbook_runtime.adapters.databases.store import CHECK_SECONDS
from playbook_runtime.adapters.databases.vetting import Columns, no_zone
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Facts
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.binding import numbered
from playbook_runtime.sql.lexing import NOT_ONE_SELECT, mask, quote_text
from playbook_runtime.sql.results import Mender, mended, one_line, refused, timed_out

# isort: split
# `connecting` comes first, as it says what to install if the driver is missing.
import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

_BEGIN = b"BEGIN READ ONLY"
_SERVER_PROCESS = b"SELECT pg_catalog.pg_backend_pid()"
_ROLLBACK = b"ROLLBACK"
_HIDDEN_TABLES = """SELECT lower(relname) FROM pg_catalog.pg_class AS c
    WHERE relrowsecurity AND pg_catalog.has_any_column_privilege(oid, 'SELECT')
    AND pg_catalog.row_security_active(oid) AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_policy, pg_catalog.unnest(polroles) AS role
        WHERE polrelid = c.oid AND polpermissive AND polcmd IN ('r', '*')
        AND CASE role WHEN 0 THEN true ELSE pg_catalog.pg_has_role(role, 'USAGE') END)"""
# With our own setting undone: the login's zone, whether others share it, and the database's.
_OWN_ZONE = """SELECT zone,
    (SELECT source NOT IN ('client', 'user', 'database user') FROM pg_catalog.pg_settings
        WHERE name = 'TimeZone' AND setting = zone),
    (SELECT split_part(item, '=', 2)
        FROM pg_catalog.pg_db_role_setting, pg_catalog.unnest(setconfig) AS item
        WHERE setrole = 0 AND item ILIKE 'timezone=%' AND setdatabase IN (0,
            (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()))
        ORDER BY setdatabase DESC LIMIT 1)
    FROM pg_catalog.set_config('TimeZone', NULL, true) AS zone"""
_TIMES_BEHIND_A_VIEW = """WITH RECURSIVE used (relation, number) AS (
        SELECT pg_catalog.to_regclass($1::text)::oid, 0
        UNION SELECT refobjid, refobjsubid FROM used
        JOIN pg_catalog.pg_rewrite AS rule ON ev_class = relation AND ev_type = '1'
        JOIN pg_catalog.pg_depend ON objid = rule.oid AND classid = rule.tableoid
            AND refclassid = 'pg_catalog.pg_class'::regclass)
    SELECT attrelid::regclass::text || '.' || attname FROM used
    JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (relation, number)
    WHERE atttypid IN (1114, 1115) ORDER BY 1"""
# By the type's OID. An extension's type, such as `citext`, has no fixed OID and so is `other`.
_KINDS = {
    20: "integer", 21: "integer", 23: "integer", 700: "float", 701: "float", 1700: "decimal",
    19: "text", 25: "text", 1042: "text", 1043: "text", 1114: "local", 1115: "local",
}  # fmt: skip
_LONGEST_MS = 2**31 - 1
_MOST_STATEMENTS = 1000
_CANCELLED = b"57014"
# The padding of a `char(n)` means nothing to PostgreSQL either.
_MENDERS: dict[int, Mender] = {1042: lambda text: text.rstrip(" ")}


class PostgresStore(ServerStore):
    """Serves evidence from PostgreSQL."""

    def __init__(self, url: str, options: Options = NO_OPTIONS) -> None:
        self.url, self.target = url, Target(url)
        self.settings = _local_settings(options)
        super().__init__(url, DRIVER, options)
        if zone := self._zone:

            def adapt(value: Any) -> Any:  # a local time alone is unclear when clocks go back
                return value.replace(tzinfo=zone) if isinstance(value, datetime) else value

            self._binder = lambda sql: numbered(sql, CASTS_FOR_SLOTS, adapt)

    def vet_names(self, facts: Facts, columns: Columns) -> None:
        super().vet_names(facts, columns)
        if self.options.time_zone is None and self._own_zone:
            for table in facts.tables:  # a view would cast or compare such a time in our zone
                _, found = self.run_sql(_TIMES_BEHIND_A_VIEW, [table.written], CHECK_SECONDS, 1)
                if found:
                    raise no_zone(found[0][0], self._own_zone)
        if self.options.row_security:  # a policy may be meant, but with none every row is hidden
            hidden = {name for (name,) in self.run_sql(_HIDDEN_TABLES, [], CHECK_SECONDS, 10**6)[1]}
            if unreadable := hidden & {table.plain for table in facts.tables}:
                raise EvidenceError(
                    f"row-level security hides every row of `{min(unreadable)}` from this role; "
                    "give the role a policy, or BYPASSRLS"
                )

    def _read_own_zone(self) -> str | None:
        [(name, is_shared, databases)] = self.run_sql(_OWN_ZONE, [], CHECK_SECONDS, 1)[1]
        if is_utc(name) and not is_shared:
            name = databases or "hidden by the role's or the client's setting"
        return None if is_utc(name) else str(name)

    def _new_connection(self) -> "_PostgresConnection":
        return _PostgresConnection(self.target.connect(psycopg.Connection), self.settings)


def rows_in(result: PGresult, adapter: psycopg.abc.Transformer) -> Sequence[Sequence[Any]]:
    """Return a result's rows as a run gets them."""
    adapter.set_pgresult(result)
    menders = [_MENDERS.get(result.ftype(at)) for at in range(result.nfields)]
    return mended(adapter.load_rows(0, result.ntuples, tuple), menders)


class _PostgresConnection:
    """Sends a query and its read-only transaction as one pipeline, in one round trip.

    The rollback undoes any `set_config`. This is written on psycopg's libpq layer because its
    cursors forget prepared statements at each rollback, and wait for a silent server for ever.

    Statements are prepared only on a direct connection. Behind a pooler they would be left on a
    server connection that other clients share, and the next query may get another one. For the
    same reason, only a direct connection keeps our settings from one query to the next.
    """

    def __init__(self, connection: psycopg.Connection[Any], settings: str) -> None:
        timeout = "pg_catalog.set_config('statement_timeout', $1, true)"
        self._configure = f"{settings}, {timeout}".encode()
        self._configure_session = self._configure.replace(b", true)", b", false)")
        self._session_ms = self._last_ms = 0  # the time-out that it keeps, and the latest query's
        self._connection = connection
        self._wire = connection.pgconn
        self._wire.enter_pipeline_mode()
        self._is_direct: bool | None = None  # the first query finds out
        self._names: dict[bytes, bytes] = {}  # of the prepared statements, by their text
        self.usable = True
        # Given the connection, it would read values by the session's settings and not by ours.
        self._adapter = Transformer()

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        started = monotonic()
        try:
            dumped = self._adapter.dump_sequence(values, [PyFormat.TEXT] * len(values))
            result = self._exchange(text, dumped, timeout, limit)
            if result.status == ExecStatus.FATAL_ERROR:
                raise self._failure(result, timeout, monotonic() - started)
            names = [(result.fname(i) or b"").decode() for i in range(result.nfields)]
            types = [result.ftype(i) for i in range(result.nfields)]
            if not limit:
                kinds = [_KINDS.get(each, "other") for each in types]
                return ("name", "kind"), list(zip(names, kinds, strict=True))
            return names, rows_in(result, self._adapter)
        except TimeoutError:
            raise timed_out(timeout) from None
        except (psycopg.OperationalError, OSError) as error:
            raise StaleError(f"lost the connection: {one_line(error)}") from None
        except (psycopg.Error, ValueError, ArithmeticError) as error:
            raise EvidenceError(one_line(error)) from None

    def close(self) -> None:
        self._connection.close()

    def _exchange(self, text: str, values: Any, timeout: float, limit: int) -> PGresult:
        wire, deadline = self._wire, monotonic() + timeout + GRACE
        milliseconds = max(1, math.ceil(min(timeout * 1000, _LONGEST_MS)))
        self.usable = False
        if len(self._names) > _MOST_STATEMENTS:
            raise StaleError("too many prepared statements")
        query = _capped(text, limit)
        sent: list[tuple[bytes, bytes] | None] = []  # for each result, what it prepares
        # A time-out that comes twice in a row is the usual one, and so is worth a round trip.
        if self._is_direct and self._last_ms == milliseconds != self._session_ms:
            self._keep_settings(milliseconds, deadline)
        self._last_ms = milliseconds
        self._send(_BEGIN, None, sent)
        if self._is_direct is None:
            self._send(_SERVER_PROCESS, None, sent)
        if milliseconds != self._session_ms:
            self._send(self._configure, [b"%d" % milliseconds], sent)
        self._send(query, values, sent)
        position = len(sent) - 1
        self._send(_ROLLBACK, None, sent)
        results = self._sync(deadline)
        for prepared, result in zip(sent, results, strict=False):
            if prepared and result.status == ExecStatus.COMMAND_OK:
                self._names[prepared[0]] = prepared[1]
        failure = next((r for r in results if r.status == ExecStatus.FATAL_ERROR), None)
        if failure is not None:  # the server skipped the rest, the rollback included
            wire.send_query_params(_ROLLBACK, None)
            self._sync(deadline)
        elif self._is_direct is None:
            # A pooler makes up the process id that it gives a client at login.
            self._is_direct = results[1].get_value(0, 0) == b"%d" % wire.backend_pid
        self.usable = True
        return results[position] if failure is None else failure

    def _keep_settings(self, milliseconds: int, deadline: float) -> None:
        """Set them for the session. If that fails, nothing changes and each query sets them."""
        self._wire.send_query_params(self._configure_session, [b"%d" % milliseconds])
        if all(each.status == ExecStatus.TUPLES_OK for each in self._sync(deadline)):
            self._session_ms = milliseconds

    def _send(self, statement: bytes, values: Any, sent: list[tuple[bytes, bytes] | None]) -> None:
        if not self._is_direct:
            self._wire.send_query_params(statement, values)
        else:
            if (name := self._names.get(statement)) is None:
                # Named by its text, so that a name can never stand for another query.
                name = b"playbook_" + hashlib.sha256(statement).hexdigest()[:40].encode()
                self._wire.send_prepare(name, statement)
                sent.append((statement, name))
            self._wire.send_query_prepared(name, values)
        sent.append(None)

    def _sync(self, deadline: float) -> list[PGresult]:
        wire = self._wire
        results: list[PGresult] = []
        wire.pipeline_sync()
        while wire.flush():
            self._wait(deadline, writing=True)
        while True:
            while wire.is_busy():
                self._wait(deadline, writing=False)
            if (result := wire.get_result()) is None:
                if wire.status != psycopg.pq.ConnStatus.OK:
                    raise psycopg.OperationalError("the server closed it")
            elif result.status == ExecStatus.PIPELINE_SYNC:
                return results
            else:
                results.append(result)

    def _wait(self, deadline: float, *, writing: bool) -> None:
        socket, seconds = self._wire.socket, min(max(deadline - monotonic(), 0), _LONGEST_MS / 1e3)
        if hasattr(select, "poll"):  # select() fails on a descriptor over 1023
            poller = select.poll()
            poller.register(socket, select.POLLIN | (select.POLLOUT if writing else 0))
            ready = bool(poller.poll(int(seconds * 1000)))
        else:
            ready = any(select.select([socket], [socket] if writing else [], [], seconds))
        if not ready:
            raise TimeoutError
        self._wire.consume_input()

    def _failure(self, result: PGresult, timeout: float, elapsed: float) -> EvidenceError:
        state = result.error_field(DiagnosticField.SQLSTATE)
        if state == _CANCELLED and elapsed >= timeout:
            return timed_out(timeout)
        message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        cause = one_line(message.decode(errors="replace"))
        # A table's columns changed under a prepared statement.
        if result.error_field(DiagnosticField.SOURCE_FUNCTION) == b"RevalidateCachedQuery":
            self.usable = False
            return StaleError(cause)
        return refused(explained(cause))


def explained(cause: str) -> str:
    """Return the server's complaint, with the way out if that is one of our settings."""
    if "affected by row-level security" not in cause:
        return cause
    return f"{cause}; give the role BYPASSRLS, or if the policy is meant, set `row_security = true`"


def _local_settings(options: Options) -> str:
    """Return SQL that sets them for one transaction, since a pooler may share the connection."""
    settings = {
        "TimeZone": str(options.local_zone or "UTC"),
        "DateStyle": "ISO",
        "IntervalStyle": "postgres",
        "standard_conforming_strings": "on",
        "extra_float_digits": "3",
        # When it is off, a query fails if a policy might hide any of its rows.
        "row_security": "on" if options.row_security else "off",
    }
    calls = (f"pg_catalog.set_config('{k}', {quote_text(v)}, true)" for k, v in settings.items())
    return f"SELECT {', '.join(calls)}"


@lru_cache(_MOST_STATEMENTS)
def _capped(text: str, limit: int) -> bytes:
    # As a subquery it can only be one SELECT, and the server stops at the cap.
    code = mask(text).rstrip("; \t\r\n")
    if ";" in code or not re.match(r"[\s(]*(select|with|values|table)\b", code, re.IGNORECASE):
        raise EvidenceError(NOT_ONE_SELECT)
    return f"SELECT * FROM ({text[: len(code)]}\n) AS evidence LIMIT {limit}".encode()
