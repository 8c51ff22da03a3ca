"""ClickHouse: a server, over HTTP, or a chdb folder, in this process."""

from typing import TYPE_CHECKING

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.backtest import Engine
    from playbook_runtime.adapters.databases.store import SqlStore


class ClickHouse(Driver):
    """The driver."""

    dialect = "clickhouse"
    schemes = ("clickhouse", "clickhouses", "chdb")
    _has_only_moments = True

    def _binder(self, sql: Sql) -> Binder:
        from playbook_runtime.adapters.databases.clickhouse.values import binder

        return binder(sql)

    def _open(self, location: str, options: Options) -> "SqlStore":
        from playbook_runtime.adapters.databases.clickhouse.store import ClickHouseStore

        return ClickHouseStore(location, options)

    def _open_backtest(self, location: str, options: Options) -> "Engine":
        from playbook_runtime.adapters.databases.clickhouse.backtest import ClickHouseEngine

        return ClickHouseEngine(location, options)


DRIVER = ClickHouse()
