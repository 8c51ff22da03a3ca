"""DuckDB: a database file, or a folder of data files."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.errors import needs_extra
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql
from playbook_runtime.sql.binding import CASTS, Casts, numbered

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.store import SqlStore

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

    def _open(self, location: str, options: Options) -> "SqlStore":
        if find_spec("duckdb") is None:
            raise needs_extra("DuckDB and data files need", "duckdb")
        from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore

        return DuckDbStore(location, options)


DRIVER = DuckDb()
