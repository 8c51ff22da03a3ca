"""ClickHouse: a server, over HTTP, or a chdb folder, in this process."""

from playbook_runtime.adapters.databases.clickhouse.values import binder
from playbook_runtime.adapters.databases.driver import Driver


class ClickHouse(Driver):
    """The driver."""

    dialect = "clickhouse"
    schemes = ("clickhouse", "clickhouses", "chdb")
    _binder = staticmethod(binder)


DRIVER = ClickHouse()
