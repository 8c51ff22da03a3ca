"""Evidence from Snowflake, through its own connector."""

import math
import os
import re
from contextlib import closing, suppress
from functools import lru_cache
from time import monotonic
from typing import Any

from playbook_runtime import forks
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options, is_utc
from playbook_runtime.adapters.databases.server import (
    CONNECT_SECONDS,
    LONGEST,
    ServerStore,
    StaleError,
    read_address,
)
from playbook_runtime.adapters.databases.snowflake import DRIVER
from playbook_runtime.adapters.databases.snowflake.values import from_variant
from playbook_runtime.errors import EvidenceError, needs_extra
from playbook_runtime.run.stores import Tuples
from playbook_runtime.secrets import redact
from playbook_runtime.sql.lexing import NOT_ONE_SELECT, limited, mask, one_select
from playbook_runtime.sql.results import mended, one_line, refused, timed_out

try:
    import snowflake.connector
    from snowflake.connector import errors
except ImportError:
    raise needs_extra("Snowflake needs", "snowflake") from None

_OPTIONS = (
    "warehouse", "role", "authenticator", "private_key_file", "token_file_path", "host", "port",
    "protocol", "workload_identity_provider",
)  # fmt: skip
_SESSION = {
    "AUTOCOMMIT": True,
    "MULTI_STATEMENT_COUNT": 1,
    "ROWS_PER_RESULTSET": 0,  # an account's own cap would cut an answer short in silence
    "ABORT_DETACHED_QUERY": True,
    "CLIENT_TELEMETRY_ENABLED": False,
}
_LOGIN_SECONDS = 10
# Snowflake has no read-only session. These are the ways to make a change from within a SELECT.
_WRITES = re.compile(
    r"(?i)->>|(?<![\w$.:])(delete|update|drop|create|alter|grant|as\s+procedure)(?![\w$])"
    r"|\bsystem\$(?!typeof\b|wait\b)|\.\s*nextval\b|\bgetnextval\b"
)
_TIMED_OUT = 630
_EXPIRED = (390104, 390111, 390112, 390114)  # the session is gone, or its token is too old
# By the connector's codes for types.
_NUMBER, _JSON = 0, (5, 9, 10)
_KINDS = {
    1: "float", 2: "text", 3: "date", 4: "timestamp", 6: "timestamp", 7: "timestamp",
    8: "local", 10: "list", 13: "boolean",
}  # fmt: skip


class SnowflakeStore(ServerStore):
    """Serves evidence from Snowflake."""

    orders_text_as_numbers = True

    def __init__(self, url: str, options: Options = NO_OPTIONS) -> None:
        self.connect_options = _options(url)
        # Or each login would first ask the clouds' metadata addresses where it is running.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        super().__init__(url, DRIVER, options)

    def _read_own_zone(self) -> str | None:
        """Ask in a session that names no zone, and so has the user's or the account's."""
        try:
            with forks.database_call, closing(self._login(_SESSION)) as connection:
                cursor = connection.cursor()
                cursor.execute("SHOW PARAMETERS LIKE 'TIMEZONE'", timeout=_LOGIN_SECONDS)
                name = str(cursor.fetchone()[1])
            return None if is_utc(name) else name
        except Exception as error:  # it lets through those of its HTTP and Arrow libraries
            cause = redact(_cause(error))
        raise EvidenceError(f"cannot tell the account's zone, so set `time_zone`: {cause}")

    def _login(self, settings: dict[str, Any]) -> Any:
        return snowflake.connector.connect(**self.connect_options, session_parameters={**settings})

    def _new_connection(self) -> "_SnowflakeConnection":
        return _SnowflakeConnection(self._login({**_SESSION, "TIMEZONE": str(self._zone or "UTC")}))

    def _why_not_connected(self, error: Exception) -> str:
        return _cause(error)


class _SnowflakeConnection:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.usable = True

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        statement, started = _capped(text, limit), monotonic()
        seconds = math.ceil(min(max(timeout, 1), LONGEST))  # it counts only whole ones
        try:
            with closing(self._connection.cursor()) as cursor:
                if not limit:
                    columns = cursor.describe(statement, values, timeout=seconds)
                    return ("name", "kind"), [(each.name, _kind(each)) for each in columns]
                # The server's limit holds if this process dies. The connector's covers queueing.
                stop = {"STATEMENT_TIMEOUT_IN_SECONDS": str(seconds)}
                cursor.execute(statement, values, timeout=seconds, _statement_params=stop)
                rows, columns = cursor.fetchall(), cursor.description
            if monotonic() - started < timeout:
                menders = [from_variant if each.type_code in _JSON else None for each in columns]
                return [_name(each.name) for each in columns], mended(rows, menders)
        except Exception as error:  # it lets through those of its HTTP and Arrow libraries
            code = getattr(error, "errno", None)
            self.usable = isinstance(error, errors.ProgrammingError) and code not in _EXPIRED
            if code != _TIMED_OUT and monotonic() - started < timeout:
                raise (refused if self.usable else StaleError)(_cause(error)) from None
        raise timed_out(timeout)

    def close(self) -> None:
        with suppress(Exception):  # it may have dropped
            self._connection.close(retry=False)


@lru_cache(1000)
def _capped(text: str, limit: int) -> str:
    select = one_select(text, DRIVER.dialect)
    if found := _WRITES.search(mask(select, DRIVER.dialect)):
        raise EvidenceError(f"{NOT_ONE_SELECT}, with no `{found[0]}`")
    return limited(select, limit, DRIVER.dialect)


def _name(name: str) -> str:
    """Undo the capitals that Snowflake gives a name that is not in quotes."""
    return name.lower() if name.isupper() else name


def _kind(column: Any) -> str:
    if column.type_code == _NUMBER:
        return "decimal" if column.scale else "integer"
    return _KINDS.get(column.type_code, "other")


def _cause(error: Exception) -> str:
    return one_line(re.sub(r"^(\d+( \(\w+\))?: |[0-9a-f-]{36}: )+", "", str(error)))


def _options(url: str) -> dict[str, Any]:
    address = read_address(url, "ACCOUNT/DATABASE/SCHEMA", _OPTIONS)
    given: dict[str, Any] = {
        "account": address.host.removesuffix(".snowflakecomputing.com"),
        "user": address.user,
        "password": address.password or os.environ.get("SNOWFLAKE_PASSWORD"),
        "private_key_file_pwd": os.environ.get("PRIVATE_KEY_PASSPHRASE"),
        "port": address.port,
        **dict(zip(("database", "schema"), address.path, strict=False)),
        **address.options,
    }
    if "workload_identity_provider" in given:
        given.setdefault("authenticator", "WORKLOAD_IDENTITY")
    # Version 4 would try a dead server for ever. To version 5, this is a limit on every query.
    if snowflake.connector.__version__.startswith("4."):
        given["network_timeout"] = CONNECT_SECONDS
    else:
        given["retry_max_attempts"] = 3
    return {name: value for name, value in given.items() if value} | {
        "paramstyle": "numeric",  # with the default, the connector would paste values into the SQL
        "application": "playbookc",
        "platform_detection_timeout_seconds": 0,
        "login_timeout": _LOGIN_SECONDS,
        "enable_server_session_keep_alive_auto_detection": False,
    }
