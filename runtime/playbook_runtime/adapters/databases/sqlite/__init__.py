"""SQLite: a database file."""

from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.parameters import without_zone

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.audit.store import SqlAudit
    from playbook_runtime.adapters.databases.store import SqlStore


class Sqlite(Driver):
    """The driver."""

    dialect = "sqlite"
    schemes = ("sqlite",)
    _is_file = _keeps_audits = True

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

    def _open_audit(self, location: str, create: bool, timeout: float) -> "SqlAudit":
        from playbook_runtime.adapters.databases.sqlite.audit import SqliteAudit

        return SqliteAudit(location, create, timeout)


DRIVER = Sqlite()
