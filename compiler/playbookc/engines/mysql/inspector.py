"""What MySQL or MariaDB says of its tables, and of a role's rights."""

import re
from collections.abc import Sequence
from contextlib import closing

import pymysql

from playbook_runtime.adapters.databases.mysql.store import MySqlConnection, MySqlStore, cause_of
from playbook_runtime.adapters.databases.store import CHECK_SECONDS
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Name
from playbookc.engines.inspector import READING_FILES, WRITING, ServerInspector, Table, as_indexes

_COLUMNS = """SELECT NULL, table_name, column_name, column_type FROM information_schema.columns
    WHERE table_schema = DATABASE() ORDER BY CAST(table_name AS BINARY), ordinal_position"""
_NAMED = "table_schema = COALESCE(%s, DATABASE()) AND table_name = %s"
_INDEXES = f"""SELECT index_name, column_name, seq_in_index FROM information_schema.statistics
    WHERE {_NAMED} UNION ALL SELECT NULL, NULL, 0 FROM information_schema.tables
    WHERE {_NAMED} AND table_type <> 'VIEW' ORDER BY 1, 3"""
_LONG_TEXTS = f"""SELECT LOWER(column_name) FROM information_schema.columns
    WHERE {_NAMED} AND (data_type LIKE '%%text' OR character_maximum_length > 255)"""
_WRITES = r"ALL PRIVILEGES|INSERT|UPDATE|DELETE|DROP|ALTER|CREATE(?! TEMP| VIEW)"


class MySqlInspector(ServerInspector[MySqlStore]):
    """Reads the server's own list of columns."""

    views_sql = (
        "SELECT table_name, view_definition FROM information_schema.views WHERE table_schema = "
        "DATABASE()"
    )

    def tables(self) -> list[Table]:
        if not self.store.connect_options["database"]:
            raise EvidenceError(f"`{self.store.name}` names no database; end it with /NAME")
        return self._listed(_COLUMNS)

    def indexes(self, table: Name) -> list[list[str]] | None:
        return as_indexes(self.store.run_sql(_INDEXES, _parts(table) * 2, CHECK_SECONDS, 10**6)[1])

    def create_index(self, name: str, table: Name, columns: Sequence[Name]) -> str:
        """An index can hold only the start of a long text."""
        long = {
            x for (x,) in self.store.run_sql(_LONG_TEXTS, _parts(table), CHECK_SECONDS, 10**6)[1]
        }
        cut = [x._replace(written=f"{x.written}(191)") if x.plain in long else x for x in columns]
        return super().create_index(name, table, cut).replace('"', "`")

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


def _parts(table: Name) -> list[str | None]:
    """Return a table's database, if it names one, and its own name."""
    *database, name = (part.strip('`"') for part in table.written.split("."))
    return [database[-1] if database else None, name]
