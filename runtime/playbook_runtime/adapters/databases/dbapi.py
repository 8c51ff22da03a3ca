"""Evidence from any database whose library follows Python's DB-API."""

from contextlib import closing, suppress
from functools import partial
from typing import Any

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.adapters.databases.server import connected
from playbook_runtime.adapters.databases.store import Connection, SqlStore
from playbook_runtime.errors import EvidenceError
from playbook_runtime.parameters import Binder, positional
from playbook_runtime.plan import Sql
from playbook_runtime.protocols import DEFAULT_TIMEOUT
from playbook_runtime.run.stores import Tuples
from playbook_runtime.secrets import redact
from playbook_runtime.sql.results import one_line, refused


class DbApiStore(SqlStore):
    """It cannot stop a query, so a run calls it on a thread and walks away when time is up."""

    def __init__(self, url: str, driver: Driver, options: Options) -> None:
        super().__init__(redact(url), driver, options)
        if self._zone:
            raise EvidenceError(f"the driver for {driver.dialect} takes no `time_zone` but UTC")
        self._binder = self._bind
        self._open = partial(driver.connect, url)
        self._give_back(self.connect())

    def _bind(self, sql: Sql) -> Binder:
        placeholder, percent = self.driver.placeholder, "%"
        if "%" in placeholder and "%" in "".join(sql.fragments):
            # Some libraries read `%%` as one sign, some only when there are values, and some never.
            values = [1] if sql.slots else []
            probe = ", ".join(["SELECT '%%'", *[placeholder] * len(values)])
            if self.run_sql(probe, values, DEFAULT_TIMEOUT, 1)[1][0][0] == "%":
                percent = "%%"
        return positional(sql, placeholder, self.driver.adapt, percent)

    def connect(self) -> Connection:
        return connected(self.name, lambda: _DbApiConnection(self._open()))

    def run_sql(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        self._require_open()
        if (idle := self._take()) is not None:
            # The connection may have dropped while it was idle. A read is safe to try again.
            with suppress(EvidenceError):
                return self._use(idle, text, values, timeout, limit)
        return self._use(self.connect(), text, values, timeout, limit)


class _DbApiConnection:
    usable = False  # after an error, its state is not known

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        try:
            with closing(self._connection.cursor()) as cursor:
                cursor.execute(text, values)
                result = [column[0] for column in cursor.description], list(cursor.fetchmany(limit))
            self._connection.rollback()  # so that the next query sees new rows, and nothing is kept
        except Exception as error:
            raise refused(redact(one_line(error))) from None
        return result

    def close(self) -> None:
        with suppress(Exception):  # it may have dropped
            self._connection.close()
