"""MySQL and MariaDB."""

from typing import TYPE_CHECKING

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.store import SqlStore


class MySql(Driver):
    """The driver."""

    dialect = "mysql"
    schemes = ("mysql", "mariadb")

    def _binder(self, sql: Sql) -> Binder:
        from playbook_runtime.adapters.databases.mysql.values import binder

        return binder(sql)

    def _open(self, location: str, options: Options) -> "SqlStore":
        from playbook_runtime.adapters.databases.mysql.store import MySqlStore

        return MySqlStore(location, options)


DRIVER = MySql()
