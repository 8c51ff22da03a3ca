"""Spells a database's own names as SQL, with quotes only where they are needed."""

import re
from functools import cache

from sqlglot import Dialect, exp

from playbook_compiler.dialect_names import DIALECTS, dialect_named
from playbookc.engines.inspector import Table

# Words that SQLite, PostgreSQL, ClickHouse or Snowflake reserve, and that sqlglot does not list.
_ALSO_RESERVED = (
    "at autoincrement commit connection current deferrable escape final global increment isnull "
    "issue minus nothing notnull organization prewhere qualify sample settings start transaction"
)


@cache
def _reserved() -> set[str]:
    """Return the words that any engine reserves, so that the SQL can be moved to another."""
    lists = (Dialect.get_or_raise(name).generator_class.RESERVED_KEYWORDS for name in DIALECTS)
    return set(_ALSO_RESERVED.split()).union(*lists) - {"text", "date", "time", "timestamp"}


def sql_name(name: str, dialect: str) -> str:
    """Return a name as an identifier."""
    rules = Dialect.get_or_raise(dialect_named(dialect))
    is_plain = re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) and not rules.case_sensitive(name)
    token = rules.tokenizer_class.KEYWORDS.get(name.upper())
    is_keyword = token is not None and token not in rules.parser_class.ID_VAR_TOKENS
    quoted = not is_plain or is_keyword or name.lower() in _reserved()
    return exp.Identifier(this=name, quoted=quoted).sql(rules)


def table_sql(table: Table, dialect: str) -> str:
    """Return a table's name as a query would have it."""
    return ".".join(sql_name(part, dialect) for part in (table.schema, table.name) if part)


def create_table(table: Table, dialect: str) -> str:
    """Return the statement that stands for a table or a view in schema.sql."""
    columns = [f"  {sql_name(name, dialect)} {kind}".rstrip() for name, kind in table.columns]
    return f"CREATE TABLE {table_sql(table, dialect)} (\n" + ",\n".join(columns) + "\n);\n"
