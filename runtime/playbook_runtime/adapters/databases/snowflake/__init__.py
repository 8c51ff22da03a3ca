"""Snowflake."""

from typing import TYPE_CHECKING

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.store import SqlStore


class Snowflake(Driver):
    """The driver."""

    dialect = "snowflake"
    schemes = ("snowflake",)

    def _binder(self, sql: Sql) -> Binder:
        from playbook_runtime.adapters.databases.snowflake.values import binder

        return binder(sql)

    def _open(self, location: str, options: Options) -> "SqlStore":
        from playbook_runtime.adapters.databases.snowflake.store import SnowflakeStore

        return SnowflakeStore(location, options)


DRIVER = Snowflake()
