"""SQLite: a database file."""

from datetime import date, datetime, time, timedelta
from pathlib import PurePath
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


def uri_of(path: PurePath) -> str:
    """Return an absolute path's URI. SQLite refuses a host, so a Windows share goes in the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def code_of(error: Exception) -> int:
    """Return an error's primary result code, such as `SQLITE_BUSY`, or 0 if it has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
