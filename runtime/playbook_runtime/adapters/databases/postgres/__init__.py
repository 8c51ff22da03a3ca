"""PostgreSQL, directly or through a pooler."""

from datetime import UTC, datetime
from typing import Any

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql
from playbook_runtime.sql.binding import CASTS, Casts, numbered

CASTS_FOR_SLOTS = Casts(
    CASTS | {"datetime": "timestamptz", "number": "numeric", "string": "text"},
    ("integer", "bigint", "numeric"),
    "numeric",
)


class Postgres(Driver):
    """The driver."""

    dialect = "postgres"
    schemes = ("postgresql", "postgres")

    def adapt(self, value: Any) -> Any:
        is_naive = isinstance(value, datetime) and value.tzinfo is None
        return value.replace(tzinfo=UTC) if is_naive else value

    def _binder(self, sql: Sql) -> Binder:
        return numbered(sql, CASTS_FOR_SLOTS, self.adapt)


DRIVER = Postgres()
