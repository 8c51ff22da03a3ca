"""What ClickHouse says of its tables, and of a role's rights."""

import re
from contextlib import closing

from clickhouse_connect.driver.exceptions import Error

from playbook_runtime.adapters.databases.clickhouse.store import ClickHouseStore, explain
from playbook_runtime.errors import EvidenceError
from playbookc.engines.inspector import READING_FILES, WRITING, ServerInspector, Table

_COLUMNS = """SELECT nullIf(database, currentDatabase()), table, name, type FROM system.columns
    WHERE lower(database) NOT IN ('system', 'information_schema')
    AND NOT startsWith(table, '.inner') AND default_kind != 'EPHEMERAL'
    ORDER BY database, table, position"""


class ClickHouseInspector(ServerInspector[ClickHouseStore]):
    """Reads the server's own list of columns."""

    views_sql = (
        "SELECT name, as_select FROM system.tables WHERE engine = 'View' AND database = "
        "currentDatabase()"
    )

    def tables(self) -> list[Table]:
        return self._listed(_COLUMNS)

    def excess_rights(self) -> list[str]:
        if self.store.in_process:  # it has no users
            return []
        with closing(self.store.new_client()) as client:
            if client.server_settings["readonly"].value != "0":
                return []
            try:
                lines = "\n".join(row[0] for row in client.query("SHOW GRANTS FINAL").result_rows)
            except Error as error:
                raise EvidenceError(explain(error)) from None
        rights = {WRITING: "ALL|INSERT|ALTER|DROP|TRUNCATE", READING_FILES: "ALL|FILE|SOURCES"}
        return [
            x for x, names in rights.items() if re.search(rf"(?m)^GRANT .*\b({names})\b", lines)
        ]
