"""What PostgreSQL says of its tables, of a query's columns, and of a role's rights."""

import psycopg

from playbook_runtime.adapters.databases.postgres.store import PostgresStore, explained
from playbook_runtime.adapters.databases.store import CHECK_SECONDS
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Name
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.lexing import quote_name, quote_text
from playbook_runtime.sql.results import one_line
from playbookc.engines.inspector import (
    READING_FILES,
    WRITING,
    Inspector,
    Table,
    as_indexes,
    as_tables,
)
from playbookc.engines.postgres.engine import PostgresEngine

# A domain stands for its base type. A partition is read through its parent.
_COLUMNS = """
    SELECT CASE WHEN NOT pg_catalog.pg_table_is_visible(c.oid) THEN n.nspname::text END,
        c.relname::text, a.attname::text,
        CASE t.typtype WHEN 'd' THEN pg_catalog.format_type(t.typbasetype, t.typtypmod)
            ELSE pg_catalog.format_type(a.atttypid, a.atttypmod) END,
        ARRAY(SELECT enumlabel::text FROM pg_catalog.pg_enum
            WHERE enumtypid = t.oid ORDER BY enumsortorder)
    FROM pg_catalog.pg_class AS c
    JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
    JOIN pg_catalog.pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    JOIN pg_catalog.pg_type AS t ON t.oid = a.atttypid
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
        AND pg_catalog.has_schema_privilege(n.oid, 'USAGE')
        AND pg_catalog.has_column_privilege(c.oid, a.attnum, 'SELECT')
    ORDER BY 1 NULLS FIRST, 2, a.attnum
"""
_INDEXES = """SELECT i.indexrelid::bigint, a.attname::text FROM pg_catalog.pg_class AS c
    LEFT JOIN pg_catalog.pg_index AS i ON i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL
    LEFT JOIN pg_catalog.generate_series(0, i.indnkeyatts - 1) AS place ON true
    LEFT JOIN pg_catalog.pg_attribute AS a ON a.attrelid = c.oid AND a.attnum = i.indkey[place]
    WHERE c.oid = pg_catalog.to_regclass($1::text) AND c.relkind IN ('r', 'p', 'm')
    ORDER BY 1, place"""
_RIGHTS = """SELECT
    EXISTS (SELECT FROM pg_catalog.pg_class AS c
        JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
        WHERE relkind IN ('r', 'p', 'f') AND nspname !~ '^pg_' AND relname !~ '^playbook_audit_'
        AND (pg_catalog.has_table_privilege(c.oid, 'DELETE, TRUNCATE')
            OR pg_catalog.has_any_column_privilege(c.oid, 'INSERT, UPDATE'))),
    pg_catalog.has_function_privilege('pg_catalog.pg_read_file(text)', 'EXECUTE')
        OR pg_catalog.has_function_privilege('pg_catalog.pg_read_binary_file(text)', 'EXECUTE')
        OR pg_catalog.has_function_privilege('pg_catalog.lo_import(text)', 'EXECUTE')
        OR pg_catalog.pg_has_role('pg_read_server_files', 'MEMBER')
        OR pg_catalog.pg_has_role('pg_execute_server_program', 'MEMBER')"""


class PostgresInspector(Inspector[PostgresStore]):
    """Reads the server's catalog. An enum becomes text with a list of values."""

    views_sql = (
        "SELECT viewname, definition FROM pg_views WHERE schemaname NOT IN ('pg_catalog', "
        "'information_schema') UNION ALL SELECT matviewname, definition FROM pg_matviews"
    )

    def tables(self) -> list[Table]:
        rows = self.store.run_sql(_COLUMNS, [], 60, 10**7)[1]
        return as_tables((*row[:2], *_column(*row[2:])) for row in rows)

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        with PostgresEngine(self.store.url, self.store.options) as engine:
            try:
                return engine.describe(request)
            except psycopg.Error as error:
                raise EvidenceError(explained(one_line(error).removeprefix("ERROR: "))) from None

    def indexes(self, table: Name) -> list[list[str]] | None:
        return as_indexes(self.store.run_sql(_INDEXES, [table.written], CHECK_SECONDS, 10**6)[1])

    def excess_rights(self) -> list[str]:
        [answers] = self.store.run_sql(_RIGHTS, [], CHECK_SECONDS, 1)[1]
        return [right for right, has in zip((WRITING, READING_FILES), answers, strict=True) if has]


def _column(name: str, kind: str, values: list[str]) -> tuple[str, str]:
    listed = ", ".join(map(quote_text, values))
    return name, f"text CHECK ({quote_name(name)} IN ({listed}))" if values else kind
