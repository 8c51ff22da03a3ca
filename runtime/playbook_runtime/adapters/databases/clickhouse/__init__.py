"""ClickHouse: a server, over HTTP, or a chdb folder, in this process."""

from typing import TYPE_CHECKING

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.store import SqlStore


class ClickHouse(Driver):
    """The driver."""

    dialect = "clickhouse"
    schemes = ("clickhouse", "clickhouses", "chdb")

    def _binder(self, sql: Sql) -> Binder:
        from playbook_runtime.adapters.databases.clickhouse.values import binder

        return binder(sql)

    def _open(self, location: str, options: Options) -> "SqlStore":
        from playbook_runtime.adapters.databases.clickhouse.store import ClickHouseStore

        return ClickHouseStore(location, options)


DRIVER = ClickHouse()
