"""SQLite: a database file."""

import json
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.parameters import without_zone

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.audit.store import SqlAudit
    from playbook_runtime.adapters.databases.backtest import Engine
    from playbook_runtime.adapters.databases.store import SqlStore


class Sqlite(Driver):
    """The driver."""

    dialect = "sqlite"
    schemes = ("sqlite",)
    _is_file = _keeps_audits = _makes_scratch = True

    def adapt(self, value: Any) -> Any:
        if isinstance(value, datetime):
            return without_zone(value).isoformat(" ")
        if isinstance(value, date | time):
            return value.isoformat()
        return value.total_seconds() if isinstance(value, timedelta) else value

    def _claims(self, location: str, start: bytes) -> bool:
        return start == b"SQLite format 3\0"

    def _open(self, location: str, options: Options) -> "SqlStore":
        from playbook_runtime.adapters.databases.sqlite.store import SqliteStore

        return SqliteStore(location, options)

    def _open_backtest(self, location: str, options: Options) -> "Engine":
        from playbook_runtime.adapters.databases.sqlite.backtest import SqliteEngine

        return SqliteEngine(location, options)

    def _open_audit(self, location: str, create: bool, timeout: float) -> "SqlAudit":
        from playbook_runtime.adapters.databases.sqlite.audit import SqliteAudit

        return SqliteAudit(location, create, timeout)

    def _create_scratch(self, path: str) -> Any:
        import sqlite3

        return sqlite3.connect(path)

    def _scratch_cell(self, value: Any, sql_type: str) -> Any:
        return json.dumps(value)


DRIVER = Sqlite()
