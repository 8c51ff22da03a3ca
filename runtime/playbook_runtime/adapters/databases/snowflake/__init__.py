"""Snowflake."""

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.snowflake.values import binder


class Snowflake(Driver):
    """The driver."""

    dialect = "snowflake"
    schemes = ("snowflake",)
    _binder = staticmethod(binder)


DRIVER = Snowflake()
