"""How the engines that `init` reads differ in their work on columns."""

from typing import NamedTuple

from playbook_compiler.dialect_names import dialect_named


class ColumnSql(NamedTuple):
    """The templates are for `str.format`."""

    reads_nested: bool = False  # the values inside a struct or JSON can be inputs
    needs_table: bool = False  # it takes a bare name for an alias, if there is one
    greatest_flag: str = "MAX({0})"
    greatest_text: str = "MAX({0})"


_BY_DIALECT = {
    "clickhouse": ColumnSql(needs_table=True),
    "duckdb": ColumnSql(reads_nested=True),
    "postgres": ColumnSql(greatest_flag="BOOL_OR({0})", greatest_text="MAX(CAST({0} AS TEXT))"),
}


def column_sql(dialect: str) -> ColumnSql:
    """Return the ways of a store's dialect."""
    return _BY_DIALECT.get(dialect_named(dialect) or dialect, ColumnSql())
