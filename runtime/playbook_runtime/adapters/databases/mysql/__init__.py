"""MySQL and MariaDB."""

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.mysql.values import binder


class MySql(Driver):
    """The driver."""

    dialect = "mysql"
    schemes = ("mysql", "mariadb")
    _binder = staticmethod(binder)


DRIVER = MySql()
