"""What MySQL or MariaDB says of its tables, and of a role's rights."""

import re
from contextlib import closing

import pymysql

from playbook_runtime.adapters.databases.mysql.store import MySqlConnection, MySqlStore, cause_of
from playbook_runtime.errors import EvidenceError
from playbookc.engines.inspector import READING_FILES, WRITING, ServerInspector, Table

_COLUMNS = """SELECT NULL, table_name, column_name, column_type FROM information_schema.columns
    WHERE table_schema = DATABASE() ORDER BY CAST(table_name AS BINARY), ordinal_position"""
_WRITES = r"ALL PRIVILEGES|INSERT|UPDATE|DELETE|DROP|ALTER|CREATE(?! TEMP| VIEW)"


class MySqlInspector(ServerInspector[MySqlStore]):
    """Reads the server's own list of columns."""

    def tables(self) -> list[Table]:
        if not self.store.connect_options["database"]:
            raise EvidenceError(f"`{self.store.name}` names no database; end it with /NAME")
        return self._listed(_COLUMNS)

    def excess_rights(self) -> list[str]:
        grants = re.findall(r"(?m)^GRANT (.*?) ON (\S+) TO", self._grants())
        found = [WRITING] if any(re.search(rf"(^|, )({_WRITES})", x) for x, _ in grants) else []
        if any(re.search(r"ALL PRIVILEGES|\bFILE\b", x) and on == "*.*" for x, on in grants):
            found.append(READING_FILES)
        return found

    def _grants(self) -> str:
        """Return the user's grants, one a line. A store's `run_sql` would take only a SELECT."""
        with closing(self.store.connect()) as connection:
            assert isinstance(connection, MySqlConnection)
            try:
                return "\n".join(line for (line,) in connection.ask("SHOW GRANTS", 10**6)[1])
            except pymysql.Error as error:
                raise EvidenceError(cause_of(error)) from None
