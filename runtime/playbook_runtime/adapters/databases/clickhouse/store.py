"""Evidence from ClickHouse, through clickhouse-connect."""

import logging
import os
import re
from contextlib import nullcontext
from importlib.util import find_spec
from time import monotonic
from typing import Any
from urllib.parse import unquote

from playbook_runtime import forks
from playbook_runtime.adapters.databases.clickhouse import DRIVER
from playbook_runtime.adapters.databases.clickhouse.values import (
    PARAMETER,
    kind_of,
    mender,
    names_no_zone,
)
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options, is_utc
from playbook_runtime.adapters.databases.server import (
    CONNECT_SECONDS,
    GRACE,
    LONGEST,
    ServerStore,
    StaleError,
    is_local,
    read_address,
)
from playbook_runtime.adapters.databases.store import CHECK_SECONDS
from playbook_runtime.adapters.databases.vetting import Columns
from playbook_runtime.errors import EvidenceError, needs_extra, visible
from playbook_runtime.plan import Facts
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.lexing import select_of_tables
from playbook_runtime.sql.results import mended, one_line, refused, timed_out

try:
    import clickhouse_connect
    from clickhouse_connect.driver.exceptions import Error, OperationalError
    from clickhouse_connect.driver.httputil import get_pool_manager
    from clickhouse_connect.driver.models import SettingDef
    from urllib3 import Timeout
except ImportError:
    raise needs_extra("ClickHouse needs", "clickhouse") from None

# It logs the errors that it raises, which would print them twice.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())

SETTINGS = {
    "session_timezone": "UTC",
    # Without these two, a missing row or the `max` of no rows is 0, '' or 1970, and not null.
    "join_use_nulls": "1",
    "aggregate_functions_null_for_empty": "1",
    "empty_result_for_aggregation_by_empty_set": "0",
    "final": "1",  # or a ReplacingMergeTree gives the rows that it has replaced, too
    # A user's profile may have any of these, with which an answer can be partial or old.
    "skip_unavailable_shards": "0",
    "use_query_cache": "0",
    "fallback_to_stale_replicas_for_distributed_queries": "0",
}
_LISTED_SETTINGS = "SELECT name, value, readonly FROM system.settings"
_CERTIFICATES = ("ca_cert", "client_cert", "client_cert_key")
_TIMED_OUT = (159, 160)  # the second is for a query that the server foresees will be too slow
_chdb_processes: set[int] = set()  # this one and its forebears, if they have started chdb


class ClickHouseStore(ServerStore):
    """Serves evidence from a ClickHouse server or a chdb folder."""

    def __init__(self, url: str, options: Options = NO_OPTIONS) -> None:
        self.in_process = url.lower().startswith("chdb:")
        self.connect_options = _folder_options(url) if self.in_process else _server_options(url)
        # ClickHouse stores every time as an instant, so `time_zone` does not apply.
        super().__init__(url, DRIVER, options._replace(time_zone=None))

    def new_client(self) -> Any:
        """Return a client that has `SETTINGS`, and is not yet read-only. The caller closes it."""
        if self.in_process:
            _chdb_processes.add(os.getpid())
            if len(_chdb_processes) > 1:  # it would wait for ever for its parent's threads
                raise EvidenceError("chdb cannot cross a fork; open it only after the fork")
        client = clickhouse_connect.get_client(
            **self.connect_options, **self._route, tz_mode="aware"
        )
        try:
            # The library has read these, but a `limit` in the user's profile cuts its list short.
            listed = client.query(_LISTED_SETTINGS, settings={"limit": 0}).result_rows
            known = client.server_settings = {row[0]: SettingDef(*row) for row in listed}
            client.set_client_setting("limit", 0)
            # With `break` or `any`, a query that reaches a limit gives part of its answer.
            limits = {name: "throw" for name in known if "_overflow_mode" in name}
            for name, value in (SETTINGS | limits).items():
                if name not in known:
                    raise EvidenceError(f"it has no setting `{name}`; use ClickHouse 23.6 or later")
                if known[name].value != value:
                    _require_changeable(known, name)
                    client.set_client_setting(name, value)
            _require_changeable(known, "max_execution_time")
        except BaseException:
            client.close()
            raise
        return client

    def close(self) -> None:
        super().close()
        if pool := self._route.get("pool_mgr"):
            pool.clear()

    def _start_in_process(self) -> None:
        """Keep our own sockets: shared ones would cross a fork. Use a proxy only for remote TLS."""
        super()._start_in_process()
        options = self.connect_options
        self._route: dict[str, Any] = {} if self.in_process else {"dedicated_pool": True}
        is_near = options["interface"] == "https" and is_local(options["host"].strip("[]"))
        if is_near or options["interface"] == "http":
            certificates: dict[str, Any] = {name: options.get(name) for name in _CERTIFICATES}
            self._route = {"pool_mgr": get_pool_manager(**certificates, maxsize=16)}

    def vet_names(self, facts: Facts, columns: Columns) -> None:
        for use in facts.uses:
            name = use.origin.column.written
            if use.kind == "hidden" and (not use.origin.tables or columns.find(use.origin)):
                raise EvidenceError(
                    f"ClickHouse takes `{name}` for the alias of that name wherever it stands, "
                    "and not for the column; rename the alias, or put the table before the column"
                )
            # A column that names no zone has the server's, whatever the session's is.
            zone = self._own_zone if use.kind == "calendar" else None
            if zone and any(each.kind == "local" for each in columns.find(use.origin)):
                raise EvidenceError(
                    f"the day and the hour of `{name}` would be those of the server's zone, "
                    f"{zone}; write `toTimeZone({name}, 'UTC')` in its place"
                )

    def _read_own_zone(self) -> str | None:
        [(name,)] = self.run_sql("SELECT serverTimezone()", [], CHECK_SECONDS, 1)[1]
        return None if is_utc(name) else str(name)

    def _new_connection(self) -> "_ClickHouseConnection":
        return _ClickHouseConnection(self.new_client(), self.in_process)

    def _why_not_connected(self, error: Exception) -> str:
        return explain(error)


class _ClickHouseConnection:
    def __init__(self, client: Any, in_process: bool) -> None:
        self._client = client
        self._in_process = in_process
        # A user who is read-only already may not change that setting.
        self._guard = {"readonly": 1} if client.server_settings["readonly"].value == "0" else {}
        self._names: dict[str, Any] = {}  # of each statement's columns, once it has had no rows
        self.usable = True

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        select = select_of_tables(text, DRIVER.dialect, "file")  # `readonly` lets `file` through
        if not limit:
            described = self._query(f"DESCRIBE ({select}\n)", values, timeout)
            return ("name", "kind"), [
                (name, "local" if names_no_zone(declared) else kind_of(declared))
                for name, declared, *_ in described.result_rows
            ]
        result = self._query(f"SELECT * FROM ({select}\n) LIMIT {limit}", values, timeout)
        if result.column_names:
            menders = [mender(each.name) for each in result.column_types]
            return result.column_names, mended(result.result_rows, menders)
        if text not in self._names:  # an answer with no rows names no columns
            self._names[text] = tuple(name for name, _ in self.run(text, values, timeout, 0)[1])
        return self._names[text], []

    def close(self) -> None:
        self._client.close()

    def _query(self, text: str, values: list[Any], timeout: float) -> Any:
        seconds, started = min(max(timeout, 0.001), LONGEST), monotonic()
        parameters = {PARAMETER.format(i): v for i, v in enumerate(values, 1) if v is not None}
        nulls = (PARAMETER.format(i) for i, v in enumerate(values, 1) if v is None)
        parameters |= {name: None for name in nulls if f"{{{name}:" in text}
        settings = {"max_execution_time": f"{seconds:.3f}", **self._guard}
        if not self._in_process:
            self._client.timeout = Timeout(connect=CONNECT_SECONDS, read=seconds + GRACE)
        try:
            with forks.database_call if self._in_process else nullcontext():
                result = self._client.query(text, parameters, settings)
                result.result_rows  # noqa: B018 - it reads the rest of the answer, which may fail
            return result
        except Exception as error:  # it lets through those of urllib3, and of its own decoding
            code = getattr(error, "code", None)
            if code in _TIMED_OUT or monotonic() - started > seconds + GRACE:
                raise timed_out(timeout) from None
            if code is None and isinstance(error, OperationalError):
                self.usable = False
                raise StaleError(f"lost the connection: {explain(error)}") from None
            self.usable = isinstance(error, Error)
            raise refused(explain(error)) from None


def explain(error: Exception) -> str:
    """Return the cause in one of clickhouse-connect's errors, as a line."""
    text = str(error).rpartition("DB::Exception: ")[2]
    return one_line(
        re.split(r"\.? In scope |: [Ww]hile executing | \(version | \(for url ", text)[0]
    )


def _require_changeable(settings: dict[str, Any], name: str) -> None:
    if settings[name].readonly:
        raise EvidenceError(
            f"this user may not change the setting `{name}`; give the user `readonly = 2`, "
            "which allows settings but no writes"
        )


def _server_options(url: str) -> dict[str, Any]:
    address = read_address(url, "HOST:PORT/NAME", _CERTIFICATES)
    if address.options and address.scheme != "clickhouses":
        raise EvidenceError(
            f"clickhouse:// has no TLS, so `{min(address.options)}` would be ignored and the "
            "password sent in the clear; write clickhouses://, whose port is usually 8443"
        )
    if address.port in (9000, 9440):
        raise EvidenceError(
            f"port {address.port} is for ClickHouse's own protocol; give its HTTP port, "
            "which is usually 8123 for clickhouse:// and 8443 for clickhouses://"
        )
    return address.options | {
        "interface": "https" if address.scheme == "clickhouses" else "http",
        "host": f"[{address.host}]" if ":" in address.host else address.host,
        "port": address.port,
        "username": address.user,
        "password": address.password or os.environ.get("CLICKHOUSE_PASSWORD", ""),
        "database": address.path[0] if address.path else None,
        "client_name": "playbookc",
        "connect_timeout": CONNECT_SECONDS,
        "send_receive_timeout": 2 * CONNECT_SECONDS,
        "query_retries": 0,
        "autogenerate_session_id": False,
    }


def _folder_options(url: str) -> dict[str, Any]:
    found = re.fullmatch(r"(?i)chdb://(/[^?]+)(?:\?database=([^&]+))?", url)
    if not found:
        raise EvidenceError("write chdb:///path/to/folder, and perhaps `?database=NAME` after it")
    # As `sqlite:///a` is a relative path, so is this, if that is where the folder is.
    paths = [path for path in (found[1], found[1][1:]) if os.path.isdir(f"{path}/metadata")]
    if not paths:  # chdb would make an empty database there
        raise EvidenceError(f"cannot open `{visible(url)}`: there is no chdb database there")
    if len({os.path.realpath(path) for path in paths}) > 1:
        raise EvidenceError(f"`{visible(url)}` could be two folders; write chdb:///./{paths[1]}")
    if not find_spec("chdb"):
        raise needs_extra("A chdb folder needs", "chdb")
    return {"interface": "chdb", "path": paths[0], "database": found[2] and unquote(found[2])}
