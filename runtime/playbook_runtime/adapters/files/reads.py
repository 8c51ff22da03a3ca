"""The tables and columns that a statement reads, so that only their files are loaded."""

import re
from functools import lru_cache
from typing import NamedTuple

from playbook_runtime.adapters.files.names import usable_name
from playbook_runtime.plan import Query

EVERY_TABLE = "*"
_CATALOG = re.compile(r"information_schema\.|pg_catalog\.|sqlite_master|duckdb_(tables|columns)")
_NAME = r'(?:"([^"]+)"|`([^`]+)`|(\w+))'


class Reads(NamedTuple):
    """Names in small letters: of tables, and of whatever may be a column."""

    tables: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()

    def joined(self, *others: "Reads") -> "Reads":
        """Return what this and the others read."""
        tables = self.tables.union(*(each.tables for each in others))
        return Reads(tables, self.names.union(*(each.names for each in others)))


@lru_cache(4096)
def query_reads(query: Query) -> Reads:
    """Return what a query reads. Its declared columns may stand behind a `*`."""
    text = "?".join(query.sql.fragments).lower() if query.sql else ""
    reads = likely_reads(text)
    if facts := query.facts:
        tables = {table.plain for table in facts.tables} | (reads.tables & {EVERY_TABLE})
        reads = Reads(frozenset(tables), frozenset(each.column.plain for each in facts.columns))
    results = {column.name.lower() for column in query.columns} - _names("", text)
    return reads._replace(names=reads.names | results)


def likely_reads(sql: str) -> Reads:
    """Go by the words of SQL that has no facts. A table that this misses is loaded on demand."""
    text = sql.lower()
    tables = _names(r"\b(?:from|join)\s+(?:\w+\.)*", text)
    if _CATALOG.search(text):
        tables.add(EVERY_TABLE)
    names = _names("", text)
    # In `lower("User Name") AS user_name ... GROUP BY user_name`, it must keep that meaning.
    names -= {usable_name(n) for n in names if usable_name(n) != n} & _names(r"\bas\s+", text)
    return Reads(frozenset(tables), frozenset(names))


def _names(before: str, text: str) -> set[str]:
    return {"".join(groups) for groups in re.findall(before + _NAME, text)}
