"""What Snowflake says of its tables."""

from playbook_runtime.adapters.databases.snowflake.store import SnowflakeStore
from playbook_runtime.errors import EvidenceError
from playbookc.engines.inspector import ServerInspector, Table

_COLUMNS = """SELECT NULLIF(table_schema, CURRENT_SCHEMA()), table_name, column_name,
        CASE WHEN data_type = 'NUMBER'
        THEN 'NUMBER(' || numeric_precision || ', ' || numeric_scale || ')' ELSE data_type END
    FROM information_schema.columns WHERE table_schema NOT ILIKE '%information_schema'
    ORDER BY table_schema, table_name, ordinal_position"""


class SnowflakeInspector(ServerInspector[SnowflakeStore]):
    """Reads the server's own list of columns."""

    views_sql = (
        "SELECT table_name, view_definition FROM information_schema.views WHERE table_schema = "
        "CURRENT_SCHEMA()"
    )

    def tables(self) -> list[Table]:
        if "database" not in self.store.connect_options:
            raise EvidenceError(
                f"`{self.store.name}` names no database; end it with /DATABASE/SCHEMA"
            )
        return self._listed(_COLUMNS)
