"""DuckDB: a database file, or a folder of data files."""

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql
from playbook_runtime.sql.binding import CASTS, Casts, numbered

_CASTS = Casts(
    CASTS | {"datetime": "timestamp", "number": "float8"}, ("integer", "bigint", "hugeint"), None
)


class DuckDb(Driver):
    """The driver."""

    dialect = "duckdb"
    schemes = ("duckdb",)
    _is_file = True

    def _claims(self, location: str, start: bytes) -> bool:
        return start[8:12] == b"DUCK"

    def _binder(self, sql: Sql) -> Binder:
        return numbered(sql, _CASTS, self.adapt)


DRIVER = DuckDb()
