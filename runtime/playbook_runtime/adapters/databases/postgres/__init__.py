"""PostgreSQL, directly or through a pooler."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.parameters import Binder
from playbook_runtime.plan import Sql
from playbook_runtime.sql.binding import CASTS, Casts, numbered

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.audit.store import SqlAudit
    from playbook_runtime.adapters.databases.store import SqlStore

CASTS_FOR_SLOTS = Casts(
    CASTS | {"datetime": "timestamptz", "number": "numeric", "string": "text"},
    ("integer", "bigint", "numeric"),
    "numeric",
)


class Postgres(Driver):
    """The driver."""

    dialect = "postgres"
    schemes = ("postgresql", "postgres")
    _keeps_audits = True

    def adapt(self, value: Any) -> Any:
        is_naive = isinstance(value, datetime) and value.tzinfo is None
        return value.replace(tzinfo=UTC) if is_naive else value

    def _binder(self, sql: Sql) -> Binder:
        return numbered(sql, CASTS_FOR_SLOTS, self.adapt)

    def _open(self, location: str, options: Options) -> "SqlStore":
        from playbook_runtime.adapters.databases.postgres.store import PostgresStore

        return PostgresStore(location, options)

    def _open_audit(self, location: str, create: bool, timeout: float) -> "SqlAudit":
        from playbook_runtime.adapters.databases.postgres.audit import PostgresAudit

        return PostgresAudit(location, create, timeout)


DRIVER = Postgres()
