"""A folder's tables: which a query reads, loading only those, and stopping at their faults."""

import errno
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import duckdb

from playbook_runtime.adapters.databases.vetting import Stored
from playbook_runtime.adapters.files.listing import Listing
from playbook_runtime.adapters.files.options import ColumnTypes, options_for, setting, type_setting
from playbook_runtime.adapters.files.tables import Loaded, load_table, locate
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Query
from playbook_runtime.sql.lexing import quote_text
from playbook_runtime.sql.names import usable_name

Ask = Callable[[str], list[Any]]  # runs a statement

# These are the machine's troubles and not the file's, so the next query must try again.
_PASSING = (errno.ENOSPC, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO, errno.ESTALE)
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


class FolderTables:
    """The tables that have been loaded from a folder, and the faults of the others."""

    def __init__(self, listing: Listing, types: ColumnTypes) -> None:
        self.listing, self._types = listing, types
        self.loaded: dict[str, Loaded] = {}
        self.faults: dict[str, str] = {}  # of whole files, by table
        self.spare: set[str] = set()  # usable names that nothing has asked for yet
        self._names: frozenset[str] = frozenset()
        self._kinds: dict[tuple[str, str], str] = {}

    def load(self, connection: duckdb.DuckDBPyConnection, reads: Reads) -> list[str]:
        """Load what these reads lack, and return those tables. A file's fault is only noted."""
        asked, self._names = reads.names & self.spare, self._names | reads.names
        tables = set(tables_in(self.listing, reads)) - self.loaded.keys() - self.faults.keys()
        tables |= {table for table, each in self.loaded.items() if asked & {*each.names.values()}}
        for table in sorted(tables):
            try:
                path = self.listing.file_of(table)
                options, types = options_for(path, self.listing.settings), self._types.get(table)
                name = self.listing.tables.get(table, table)
                self.loaded[table] = load_table(connection, path, name, types, options, self._names)
            except EvidenceError as error:
                cause = error.__cause__
                if (
                    getattr(cause, "errno", 0) in _PASSING
                    or type(cause) is duckdb.OutOfMemoryException
                ):
                    raise
                self.faults[table] = str(error)
        named = (pair for each in self.loaded.values() for pair in each.names.items())
        self.spare = {usable for own, usable in named if usable != own} - self._names
        for table in tables & self.loaded.keys():
            described = connection.execute(f"DESCRIBE {self.loaded[table].source}").fetchall()
            self._kinds |= {(table, name.lower()): kind for name, kind, *_ in described}
        return sorted(tables & self.loaded.keys())

    def require_sound(self, query: Query, behind_stars: bool = False) -> None:
        """Raise EvidenceError if a query reads a file or a column that has a fault."""
        reads, facts = query_reads(query), query.facts
        for table in sorted(reads.tables):
            if facts and table in self.faults:  # with none, it may only be a word of the SQL
                raise EvidenceError(self.faults[table])
            loaded = self.loaded.get(table)
            # A query that names one of its cells knows that the row is a header.
            if (
                loaded
                and loaded.doubt
                and not self._names & {*loaded.names, *loaded.names.values()}
            ):
                raise EvidenceError(loaded.doubt)
        if facts:
            for column, tables in facts.columns:
                if not any((table.plain, column.plain) in self._kinds for table in tables):
                    for loaded in filter(None, (self.loaded.get(table.plain) for table in tables)):
                        for own, fault in loaded.faults.items():
                            spellings = {own, loaded.names[own]}
                            is_wanted = not query.columns or spellings & reads.names
                            if column.plain in spellings or (
                                behind_stars and column.plain == "*" and is_wanted
                            ):
                                raise EvidenceError(fault)

    def place(self, stored: Stored, cell: str, ask: Ask) -> str:
        """Say where a cell is in its file."""
        loaded, column = self.loaded[stored.table.plain], stored.column
        first = (
            f"SELECT min(rowid) FROM {loaded.source} WHERE ({column.written}) = {quote_text(cell)}"
        )
        where = locate(loaded.path, ask(first)[0][0], loaded.options)
        return f"`{loaded.path.name}`, {where}: column `{column.plain}`"

    def explain(self, sql: str, complaint: str) -> str:
        """Return an engine's complaint, or its cause if that lies in a file."""
        faults = (why for each in self.loaded.values() for why in each.faults.values())
        if fault := next((why for why in faults if why[:200] in complaint), None):
            return fault
        if table := missing_table(complaint):
            return self.faults.get(table.lower()) or self.listing.why_missing(table)
        reads = likely_reads(sql)
        for table in sorted(reads.tables & self.loaded.keys()):
            path, names = self.loaded[table].path, self.loaded[table].names
            if "Referenced column" in complaint and not reads.names & {*names, *names.values()}:
                advice = setting(path, "columns = [...]", "header_line = N")
                return f"{complaint}; if `{path.name}` does not start with its header, {advice}"
        if not re.search("(?i)timestamp|interval|date", complaint):
            return complaint
        for (table, column), kind in self._kinds.items():
            if table not in reads.tables or column not in reads.names:
                continue
            loaded = self.loaded[table]
            if kind == '"NULL"':
                advice = type_setting(loaded.path, column, "datetime")
                complaint += f"; column `{column}` is empty, so if it is for times, {advice}"
            elif kind in ("BIGINT", "DOUBLE") and kind in complaint:
                advice = type_setting(loaded.path, column, "epoch", "excel_date")
                complaint += f"; column `{column}` holds numbers, so if they are times, {advice}"
        return complaint


def tables_in(listing: Listing, reads: Reads) -> list[str]:
    """Return those of a folder's tables that are read."""
    every = listing.tables if EVERY_TABLE in reads.tables else ()
    return [table for table in listing.files if table in reads.tables or table in every]


def missing_table(complaint: str) -> str | None:
    """Return the table that DuckDB says it lacks, if that is its complaint."""
    found = re.search(r'Catalog Error: Table with name "?(.+?)"? does not exist', complaint)
    return found[1] if found else None
