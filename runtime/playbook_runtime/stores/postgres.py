"""Evidence from a PostgreSQL server."""

import math
import re
import select
import threading
from time import monotonic
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.secrets import redact
from playbook_runtime.stores.lexing import mask
from playbook_runtime.stores.sql import Result, SqlStore, one_line, refused, timed_out

try:
    import psycopg
    from psycopg.adapt import PyFormat, Transformer
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import DiagnosticField, ExecStatus
    from psycopg.pq.abc import PGresult
except ImportError:
    raise EvidenceError(
        'PostgreSQL needs the `postgres` extra; in a clone, run `pip install ".[postgres]"`'
    ) from None

_DEFAULTS = {"connect_timeout": "5", "fallback_application_name": "playbookc"}
_SETTINGS = (
    "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres'; "
    "SET standard_conforming_strings = on; SET default_transaction_read_only = on"
)
_BEGIN = b"BEGIN READ ONLY"
_SET_TIMEOUT = b"SELECT pg_catalog.set_config('statement_timeout', $1, true)"
_ROLLBACK = b"ROLLBACK"
_GRACE = 1.0  # seconds that a server gets to report its own time-out
_QUICK = 0.001  # seconds
_LONGEST_MS = 2**31 - 1
_MOST_STATEMENTS = 1000
_CANCELLED = b"57014"


class PostgresStore(SqlStore):
    """Serves evidence from PostgreSQL, over at most `max_connections` connections."""

    dialect = "postgres"

    def __init__(self, url: str, *, max_connections: int = 10) -> None:
        super().__init__(redact(url))
        self._options = parse_url(url)
        self._turns = threading.Semaphore(max_connections)
        self._idle.append(self._connect())
        self._typical_seconds = 2 * _QUICK

    @property
    def is_quick(self) -> bool:
        """Whether queries have lately taken too little time to be worth running side by side."""
        return self._typical_seconds < _QUICK

    def _connect(self) -> "_Session":
        try:
            return _Session(psycopg.connect(autocommit=True, **self._options))
        except (psycopg.Error, ValueError) as error:
            cause = redact(one_line(str(error).split("\n")[0].rpartition("failed: ")[2]))
        # Raised out here, because the driver's error holds the connection and so its password.
        raise EvidenceError(f"cannot connect to `{self.name}`: {cause}")

    def _run(self, text: str, values: list[Any], timeout: float, limit: int) -> Result:
        if not self._turns.acquire(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX)):
            raise EvidenceError(f"{timed_out(timeout)} waiting for a free connection")
        started = monotonic()
        try:
            try:
                return super()._run(text, values, timeout, limit)
            except _StaleError:
                self._close_idle()  # whatever spoilt one connection spoilt the others too
            return super()._run(text, values, timeout, limit)
        finally:
            self._turns.release()
            self._typical_seconds += (monotonic() - started - self._typical_seconds) / 8


class _StaleError(EvidenceError):
    """The connection dropped or its plans are out of date, so a new one may succeed."""


class _Session:
    """Sends a query and its read-only transaction as one pipeline, in one round trip.

    The rollback undoes any `set_config`. This is written on psycopg's libpq layer because its
    cursors forget prepared statements at each rollback, and wait for a silent server for ever.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._wire = connection.pgconn
        self._names: dict[tuple[str, int], bytes] = {}
        self.usable = True
        try:
            connection.execute(_SETTINGS)
            for statement, name in ((_BEGIN, b"b"), (_SET_TIMEOUT, b"t"), (_ROLLBACK, b"r")):
                self._wire.prepare(name, statement)
            self._wire.enter_pipeline_mode()
        except BaseException:
            connection.close()
            raise
        self._adapter = Transformer(connection)

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Result:
        started = monotonic()
        try:
            dumped = self._adapter.dump_sequence(values, [PyFormat.TEXT] * len(values))
            result = self._exchange(text, dumped, timeout, limit)
            if result.status == ExecStatus.FATAL_ERROR:
                raise self._failure(result, timeout, monotonic() - started)
            self._adapter.set_pgresult(result)
            names = [(result.fname(i) or b"").decode() for i in range(result.nfields)]
            return names, self._adapter.load_rows(0, result.ntuples, tuple)
        except TimeoutError:
            raise timed_out(timeout) from None
        except (psycopg.OperationalError, OSError) as error:
            raise _StaleError(f"lost the connection: {one_line(error)}") from None
        except (psycopg.Error, ValueError, ArithmeticError) as error:
            raise EvidenceError(one_line(error)) from None

    def close(self) -> None:
        self._connection.close()

    def _exchange(self, text: str, values: Any, timeout: float, limit: int) -> PGresult:
        wire, deadline = self._wire, monotonic() + timeout + _GRACE
        milliseconds = max(1, math.ceil(min(timeout * 1000, _LONGEST_MS)))
        self.usable = False
        if len(self._names) > _MOST_STATEMENTS:
            raise _StaleError("too many prepared statements")
        wire.send_query_prepared(b"b", None)
        wire.send_query_prepared(b"t", [b"%d" % milliseconds])
        name = self._names.get((text, limit))
        if fresh := name is None:
            name = b"q%d" % len(self._names)
            wire.send_prepare(name, _capped(text, limit).encode())
        assert name is not None
        wire.send_query_prepared(name, values)
        wire.send_query_prepared(b"r", None)
        results = self._sync(deadline)
        if fresh and results[2].status == ExecStatus.COMMAND_OK:
            self._names[text, limit] = name
        failure = next((r for r in results if r.status == ExecStatus.FATAL_ERROR), None)
        if failure is not None:  # the server skipped the rest, the rollback included
            wire.send_query_params(_ROLLBACK, None)
            self._sync(deadline)
        self.usable = True
        return results[-2] if failure is None else failure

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
            poller.register(socket, select.POLLIN | select.POLLOUT * writing)
            ready = bool(poller.poll(int(seconds * 1000)))
        else:
            ready = any(select.select([socket], [socket] * writing, [], seconds))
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
            return _StaleError(cause)
        return refused(cause)


def _capped(text: str, limit: int) -> str:
    # As a subquery it can only be one SELECT, and the server stops at the cap.
    code = mask(text).rstrip("; \t\r\n")
    if ";" in code or not re.match(r"[\s(]*(select|with|values|table)\b", code, re.IGNORECASE):
        raise EvidenceError("the database is read-only; write one SELECT")
    return f"SELECT * FROM ({text[: len(code)]}\n) AS evidence LIMIT {limit}"


def parse_url(url: str) -> dict[str, Any]:
    """Return libpq's options for a URL, or raise EvidenceError without its password."""
    # libpq quotes what it cannot parse, and takes the tail of an unescaped password for a host.
    scheme, _, rest = url.partition("://")
    authority, _, tail = rest.partition("/")
    clear = (
        authority.count("@") <= 1
        and "@" not in tail.partition("?")[0]
        and not re.search(r"\?\w+=.*@", authority)
    )
    try:
        options = conninfo_to_dict(f"{scheme.lower()}://{rest}") if clear else None
    except (psycopg.Error, ValueError):
        options = None
    if options is None or not re.fullmatch(r"[0-9,]*", str(options.get("port", ""))):
        raise EvidenceError(
            f"`{redact(url)}` is not a valid URL; write postgresql://USER:PASSWORD@HOST:PORT/NAME "
            "and percent-encode any of `@ / % & =` or a space in the password"
        )
    return _DEFAULTS | options | {"client_encoding": "utf8"}
