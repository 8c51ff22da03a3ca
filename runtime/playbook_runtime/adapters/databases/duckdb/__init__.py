"""DuckDB: a database file, or a folder of data files."""

import json
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.adapters.sql.binding import CASTS, Casts, numbered
from playbook_runtime.adapters.sql.lexing import quote_text
from playbook_runtime.errors import needs_extra
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.backtest import Engine
    from playbook_runtime.adapters.databases.store import SqlStore

_CASTS = Casts(
    CASTS | {"datetime": "timestamp", "number": "float8"}, ("integer", "bigint", "hugeint"), None
)


class DuckDb(Driver):
    """The driver."""

    dialect = "duckdb"
    schemes = ("duckdb",)
    _is_file = _reads_folders = _makes_scratch = True

    def _claims(self, location: str, start: bytes) -> bool:
        return start[8:12] == b"DUCK"

    def _binder(self, sql: Sql) -> Binder:
        return numbered(sql, _CASTS, self.adapt)

    def _open(self, location: str, options: Options) -> "SqlStore":
        if find_spec("duckdb") is None:
            raise needs_extra("DuckDB and data files need", "duckdb")
        from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore

        return DuckDbStore(location, options)

    def _open_backtest(self, location: str, options: Options) -> "Engine":
        from playbook_runtime.adapters.databases.duckdb.backtest import DuckDbEngine

        return DuckDbEngine(location, options)

    def _create_scratch(self, path: str) -> Any:
        from playbook_runtime.adapters.files.engine import connect

        # Small blocks, since each column takes at least one.
        attach = f"ATTACH {quote_text(path)} AS scratch (BLOCK_SIZE 16384)"
        return connect().execute(f"{attach}; USE scratch; BEGIN")

    def _scratch_cell(self, value: Any, sql_type: str) -> Any:
        return json.dumps(value) if sql_type.startswith("JSON") else value


DRIVER = DuckDb()
