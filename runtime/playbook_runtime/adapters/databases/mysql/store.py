"""Evidence from MySQL or MariaDB, through PyMySQL."""

import json
import math
import re
from contextlib import suppress
from datetime import UTC, tzinfo
from time import monotonic
from typing import Any

from playbook_runtime.adapters.databases.mysql import DRIVER
from playbook_runtime.adapters.databases.mysql.connecting import (
    VERIFYING,
    is_zone,
    read_url,
    session_zone,
)
from playbook_runtime.adapters.databases.mysql.values import literal
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.adapters.databases.server import GRACE, LONGEST, ServerStore, StaleError
from playbook_runtime.adapters.databases.store import CHECK_SECONDS
from playbook_runtime.errors import EvidenceError, needs_extra, shorten
from playbook_runtime.numbers import from_single
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.lexing import limited, select_of_tables
from playbook_runtime.sql.results import (
    RefusedError,
    from_json,
    mended,
    one_line,
    refused,
    timed_out,
)

try:
    import pymysql
    from pymysql.constants import COMMAND, FIELD_TYPE
    from pymysql.converters import conversions, convert_date, convert_datetime
    from pymysql.protocol import FieldDescriptorPacket
except ImportError:
    raise needs_extra("MySQL and MariaDB need", "mysql") from None

# The rest of the server's `sql_mode` is dropped, as it changes what quotes, NOT and '' mean.
_MODE = "PIPES_AS_CONCAT,NO_UNSIGNED_SUBTRACTION"
_SET_UP = (
    "SET SESSION sql_auto_is_null = 0, group_concat_max_len = 16777216, "
    "div_precision_increment = 16, sql_mode = "
    f"IF(FIND_IN_SET('ONLY_FULL_GROUP_BY', @@sql_mode), '{_MODE},ONLY_FULL_GROUP_BY', '{_MODE}')",
    # A transaction that is only started as read-only would let DROP TABLE through.
    "SET SESSION TRANSACTION READ ONLY",
)
_TIMED_OUT = (1969, 3024)  # MariaDB's code, and MySQL's
_WRONG_TYPE = 1292
_DROPPED = (0, 1053, 1927, 2006, 2013, 2014, 2055, 4031)
_HARMLESS = (1287, 1681, 3090, 3719, 3720, 3778)  # warnings of syntax that is going out of use
_KINDS = {
    "integer": ("TINY", "SHORT", "INT24", "LONG", "LONGLONG", "YEAR", "BIT"),
    "float": ("FLOAT", "DOUBLE"),
    "decimal": ("DECIMAL", "NEWDECIMAL"),
    "text": ("VARCHAR", "VAR_STRING", "STRING", "TINY_BLOB", "BLOB", "MEDIUM_BLOB", "LONG_BLOB"),
    "date": ("DATE", "NEWDATE"),
    "timestamp": ("TIMESTAMP",),
    "local": ("DATETIME",),
}
# A FLOAT is sent with six digits, so 12345.67 is 12345.7. A BIT is a byte, but its `max` is digits.
_WIDENED = {FIELD_TYPE.FLOAT: " + 0e0", FIELD_TYPE.BIT: " + 0"}
_KIND_OF = {getattr(FIELD_TYPE, name): kind for kind, names in _KINDS.items() for name in names}


class MySqlStore(ServerStore):
    """Serves evidence from MySQL or MariaDB."""

    orders_text_as_numbers = takes_words_for_numbers = True

    def __init__(self, url: str, options: Options = NO_OPTIONS) -> None:
        self.connect_options, self._verifies_unasked = read_url(url)
        super().__init__(url, DRIVER, options)

    def _read_own_zone(self) -> str | None:
        own = "@@global.time_zone"
        name = f"IF({own} = 'SYSTEM', @@system_time_zone, {own})"
        [row] = self.run_sql(f"SELECT {name}, {is_zone(own, UTC)}", [], CHECK_SECONDS, 1)[1]
        return None if row[1] else str(row[0])

    def _new_connection(self) -> "MySqlConnection":
        return MySqlConnection(self.connect_options, self._zone)

    def _why_not_connected(self, error: Exception) -> str:
        # What follows `password:` would be hidden as if it were one.
        cause = re.sub(r" \(using password: \w+\)", "", cause_of(error))
        return f"{cause}; {VERIFYING}" if self._verifies_unasked and "SSL" in cause else cause


class MySqlConnection:
    """A read-only session, which fails where the server would only warn."""

    def __init__(self, options: dict[str, Any], zone: tzinfo | None) -> None:
        self._connection: Any = pymysql.connect(**options, conv=_READERS)
        self._cursor = self._connection.cursor(pymysql.cursors.SSCursor)  # it holds no spare rows
        self._is_mariadb = "mariadb" in self._connection.get_server_info().lower()
        self._limits: tuple[float, int] | None = None
        self._holds_json: dict[tuple[str, str], bool] = {}  # by statement and column
        self.usable = True
        try:
            self._cursor.execute(f"SET SESSION time_zone = '{session_zone(zone, self._cursor)}'")
            for statement in _SET_UP:
                self._cursor.execute(statement)
            # By default, MySQL and MariaDB stop a recursive query at 1,000 rounds.
            rounds = "max_recursive_iterations" if self._is_mariadb else "cte_max_recursion_depth"
            self._cursor.execute(f"SET SESSION {rounds} = 4294967295")
        except BaseException:
            self.close()
            raise

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        seconds, started = min(max(timeout, 0.001), LONGEST), monotonic()
        try:
            select = select_of_tables(text, DRIVER.dialect, "load_file")
            literals = tuple(map(literal, values))
            self._set_limits(seconds, limit)
            if not limit:
                columns = self._plan(select % literals)
                return ("name", "kind"), [(each[0], _kind(each)) for each in columns]
            columns, rows = self.ask(select % literals, limit)
            if rows and any(each[1] in _WIDENED for each in columns):
                rows = self._ask_widened(limited(select, limit, "mysql") % literals, columns, limit)
            names = [each[0] for each in columns]
            if self._is_mariadb:
                for index, name in enumerate(names):
                    is_known = (text, name) in self._holds_json
                    if not is_known and any(_may_be_json(row[index]) for row in rows):
                        self._find_json(text, limited(select, limit, "mysql") % literals, name)
                menders = [from_json if self._holds_json.get((text, x)) else None for x in names]
                rows = mended(rows, menders)
            if monotonic() - started >= seconds:  # some functions, when stopped, give a value
                raise timed_out(timeout)
            return names, rows
        except pymysql.Error as error:
            code = error.args[0] if error.args else 0
            self.usable = code not in _DROPPED and self._connection.open
            if code in _TIMED_OUT or monotonic() - started >= seconds:
                raise timed_out(timeout) from None
            if not self.usable:
                raise StaleError(f"lost the connection: {cause_of(error)}") from None
            raise refused(cause_of(error)) from None
        except ValueError as error:
            raise EvidenceError(one_line(error)) from None

    def close(self) -> None:
        # Left active, the rest of an answer would be read when the cursor is freed.
        if (result := self._connection._result) is not None:
            result.unbuffered_active = False
        with suppress(pymysql.Error):
            self._connection.close()

    def ask(self, statement: str, limit: int) -> tuple[Any, Any]:
        cursor, self.usable = self._cursor, False
        cursor.execute(statement)
        columns, rows = cursor.description, cursor.fetchmany(limit)
        for _ in cursor.fetchall_unbuffered():  # the query's own LIMIT outranks the session's
            pass
        self.usable = True
        if cursor.warning_count:
            self._refuse_guesses()
        return columns, rows

    def _plan(self, select: str) -> list[Any]:
        """Prepare a statement, for its columns. With LIMIT 0, its subqueries could still run."""
        wire, self.usable = self._connection, False
        wire._execute_command(COMMAND.COM_STMT_PREPARE, select)  # PyMySQL has no public way
        handle, width, marks = wire._read_packet().read_struct("<xIHH")
        if marks:
            raise EvidenceError("`?` is not an input; write parameters as `:name`")
        columns = [wire._read_packet(FieldDescriptorPacket).description() for _ in range(width)]
        wire._read_packet()  # which ends the list
        wire._execute_command(COMMAND.COM_STMT_CLOSE, handle.to_bytes(4, "little"))
        self.usable = True
        return columns

    def _ask_widened(self, select: str, columns: Any, limit: int) -> Any:
        """Ask again, for the columns that the server's text would misstate, as wider numbers."""
        quoted = [_quoted(each[0]) for each in columns]
        wide = [
            name + _WIDENED.get(each[1], "") for name, each in zip(quoted, columns, strict=True)
        ]
        _, rows = self.ask(f"SELECT {', '.join(wide)} FROM ({select}\n) AS e", limit)
        return mended(rows, [from_single if c[1] == FIELD_TYPE.FLOAT else None for c in columns])

    def _find_json(self, text: str, select: str, name: str) -> None:
        """MariaDB sends JSON as plain text, but does not quote it again inside more JSON."""
        column = _quoted(name)
        test = f"JSON_ARRAY({column}) <> JSON_ARRAY(CAST({column} AS CHAR))"
        where = f"{column} IS NOT NULL LIMIT 1"
        _, rows = self.ask(f"SELECT {test} FROM ({select}\n) AS e WHERE {where}", 1)
        if not rows:
            raise StaleError("the rows changed while they were read")
        self._holds_json[text, name] = bool(rows[0][0])

    def _set_limits(self, seconds: float, limit: int) -> None:
        if (seconds, limit) != self._limits:
            self._connection._read_timeout = seconds + GRACE  # it has no public way to change this
            stop = f"max_execution_time = {math.ceil(seconds * 1000)}"
            if self._is_mariadb:
                stop = f"max_statement_time = {seconds:.6f}"
            self._cursor.execute(f"SET SESSION sql_select_limit = {limit}, {stop}")
            self._limits = seconds, limit

    def _refuse_guesses(self) -> None:
        """Fail where the server only warns, as when it takes 'abc' for 0 or cuts a text short."""
        for level, code, message in self._connection.show_warnings():
            if level != "Note" and code not in _HARMLESS:
                problem = f"the server had to guess: {one_line(message)}"
                if code == _WRONG_TYPE:
                    problem += "; compare text with text, and numbers with numbers"
                raise RefusedError(problem)


def _may_be_json(cell: Any) -> bool:
    return isinstance(cell, str) and re.fullmatch(r'(?s)\s*(".*"|null)\s*', cell) is not None


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _kind(column: tuple[Any, ...]) -> str:
    code, width = column[1], column[3]
    if code in (FIELD_TYPE.TINY, FIELD_TYPE.BIT) and width == 1:
        return "boolean"
    if _KIND_OF.get(code) == "decimal" and not column[5]:  # it has no places
        return "integer"
    return _KIND_OF.get(code, "other")


def cause_of(error: Exception) -> str:
    """Return the library's error as one line for the user."""
    text = str(error.args[-1] if error.args else "") or "the server closed it"
    return one_line(re.sub(r"You have an error in your SQL syntax;.* to use", "syntax error", text))


def _moment(text: str) -> Any:
    if text.startswith("0000-00-00"):  # MySQL's old way to say that there is no date
        return None
    value = convert_datetime(text) if len(text) > 10 else convert_date(text)
    if isinstance(value, str):
        raise ValueError(f"the result holds {shorten(text)}, which is no date")
    return value


_READERS: dict[Any, Any] = conversions | {
    FIELD_TYPE.DATE: _moment,
    FIELD_TYPE.DATETIME: _moment,
    FIELD_TYPE.TIMESTAMP: _moment,
    FIELD_TYPE.JSON: json.loads,
}
