"""The base of every database's driver. docs/databases.md shows how to write one."""

from typing import Any, ClassVar

from playbook_runtime.errors import EvidenceError
from playbook_runtime.parameters import Binder, positional, without_zone
from playbook_runtime.plan import Sql


class Driver:
    """One kind of database. A subclass needs `dialect`, `schemes` and `connect`.

    Its module should import the database's library only inside methods, so that naming the driver
    costs nothing. Members that start with `_` are not promised to other packages.
    """

    dialect: ClassVar[str]  # a query's `dialect` header can name it if the compiler knows it
    schemes: ClassVar[tuple[str, ...]]  # of its URLs, such as `mysql`
    placeholder: ClassVar[str] = "?"  # or `%s`

    _is_file: ClassVar[bool] = False  # its URLs are like `scheme:///path`

    def connect(self, location: str) -> Any:
        """Return a new DB-API connection to a URL. It should be read-only, and in UTC."""
        raise EvidenceError(f"{type(self).__name__} needs a `connect` method")

    def adapt(self, value: Any) -> Any:
        """Return a date, a time or a duration as the library takes it. Times are in UTC."""
        return without_zone(value)

    def _claims(self, location: str, start: bytes) -> bool:
        """Say whether a location that is no URL is ours, given its file's first bytes, if any."""
        return False

    def _binder(self, sql: Sql) -> Binder:
        return positional(sql, self.placeholder, self.adapt)
