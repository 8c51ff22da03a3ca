"""SQLite: a database file."""

from datetime import date, datetime, time, timedelta
from typing import Any

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.parameters import without_zone


class Sqlite(Driver):
    """The driver."""

    dialect = "sqlite"
    schemes = ("sqlite",)
    _is_file = True

    def adapt(self, value: Any) -> Any:
        if isinstance(value, datetime):
            return without_zone(value).isoformat(" ")
        if isinstance(value, date | time):
            return value.isoformat()
        return value.total_seconds() if isinstance(value, timedelta) else value

    def _claims(self, location: str, start: bytes) -> bool:
        return start == b"SQLite format 3\0"


DRIVER = Sqlite()
