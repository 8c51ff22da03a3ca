"""Evidence from a DuckDB file, or from a folder of data files."""

import os
import re
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from playbook_runtime.errors import EvidenceError, needs_extra

try:
    import duckdb
except ImportError:
    raise needs_extra("DuckDB and data files need", "duckdb") from None

from playbook_runtime import forks, workers
from playbook_runtime.adapters.databases.duckdb import DRIVER
from playbook_runtime.adapters.databases.duckdb.database import (
    Database,
    DuckDbConnection,
    MissingTableError,
    Stamps,
)
from playbook_runtime.adapters.databases.folder_tables import (
    EVERY_TABLE,
    FolderTables,
    Reads,
    query_reads,
    tables_in,
)
from playbook_runtime.adapters.databases.local import LocalStore, RetryError, stamp_of
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.adapters.databases.store import CHECK_SECONDS
from playbook_runtime.adapters.databases.vetting import Columns, Guard, Stored
from playbook_runtime.adapters.files.engine import connect
from playbook_runtime.adapters.files.listing import Listing
from playbook_runtime.adapters.files.options import checked_files, checked_types
from playbook_runtime.files import StrPath
from playbook_runtime.plan import Facts, Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.lexing import quote_name, quote_text
from playbook_runtime.sql.results import one_line

_MOST_CELLS = 500_000  # distinct ones of a column, that are checked
_QUIET_SECONDS = 0.05  # how long a folder must stay the same before it is read again
_LONG_SECONDS = 3600
EVERYTHING = Reads(frozenset({EVERY_TABLE}))
_STORED_KINDS = {
    "text": "VARCHAR",
    "integer": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+, ?0\)",
    "fraction": r"DECIMAL\(.*\)|DOUBLE|FLOAT",
}


class DuckDbStore(LocalStore):
    """Serves evidence from a DuckDB file, or from a folder with a table for each data file.

    A folder's file is loaded once a query reads it. Users' SQL must not reach files, and that lock
    cannot be undone, so each further table means a new database. `preload` asks for many at once.
    """

    def __init__(self, path: StrPath, options: Options = NO_OPTIONS) -> None:
        super().__init__(path, DRIVER, options)
        self._types = checked_types(options.column_types)
        self._files = checked_files(options.files)
        if not os.path.exists(path):
            raise EvidenceError(f"cannot open `{self.name}`: there is no such file or folder")
        self.is_folder = os.path.isdir(path)
        self._listed: tuple[list[str], Listing] | None = None
        self._wanted = Reads()  # by all queries so far
        self._spare: set[str] | None = None  # None until the first load
        try:
            self._first_stamps = self._stamps(EVERYTHING)
            if self.is_folder:
                self._listing().require_tables()
            else:
                self._load(self._wanted, self._first_stamps)
        except OSError as error:
            cause = str(error.strerror).lower()
            raise EvidenceError(f"cannot open `{self.name}`: {cause}") from None

    def preload(self, queries: Iterable[Query]) -> None:
        """Load the files that these queries read, or raise EvidenceError for a fault in them."""
        served = [query for query in queries if self.is_folder and self.can_serve(query)]
        if served and (tables := self.tables_for(Reads().joined(*map(query_reads, served)))):
            for query in served:
                tables.require_sound(query)

    def fetch_tuples(self, request: EvidenceRequest) -> Tuples:
        if not self.is_folder:
            return super().fetch_tuples(request)
        self.load_tables(query_reads(request.query))
        if request.query.facts is None and (tables := self.current_database().tables):
            tables.require_sound(request.query)
        return super().fetch_tuples(request)

    def kinds(self, select: str) -> list[tuple[str, str]]:
        return stored_kinds(self._ask(f"DESCRIBE {select}", 2**31))

    def cells(self, stored: Stored, few: bool) -> list[Any]:
        if few:
            return super().cells(stored, few)
        select = f"SELECT DISTINCT {stored.column.written} FROM {stored.table.written}"
        return [row[0] for row in self._ask(f"{select} LIMIT {_MOST_CELLS}", _MOST_CELLS)]

    def place(self, stored: Stored, cell: Any) -> str:
        tables = self.current_database().tables
        if tables is None or stored.table.plain not in tables.loaded:
            return super().place(stored, cell)
        return tables.place(stored, cell, lambda sql: [*self.run_sql(sql, [], CHECK_SECONDS, 1)[1]])

    def _vet(self, request: EvidenceRequest, facts: Facts, columns: Columns) -> list[Guard]:
        if tables := self.tables_for(query_reads(request.query)):
            tables.require_sound(request.query)
        return super()._vet(request, facts, columns)

    def close(self) -> None:
        super().close()
        self._replace(None)

    def _start_in_process(self) -> None:
        super()._start_in_process()
        self._lock = threading.Lock()
        self._loading = threading.Lock()
        self._database: Database | None = None
        self._reloading: Future[None] | None = None

    def run_sql(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        try:
            return super().run_sql(text, values, timeout, limit)
        except MissingTableError as error:
            if error.table in self._wanted.tables:
                raise
            # It is read in a way that the compiler does not know, such as `query_table('logins')`.
            self.load_tables(Reads(frozenset({error.table})))
        return self.run_sql(text, values, timeout, limit)

    def tables_for(self, reads: Reads) -> FolderTables | None:
        self.load_tables(reads)
        return self.current_database().tables

    def current_database(self) -> Database:
        try:
            return self._version(monotonic() + _LONG_SECONDS)
        except OSError as error:
            raise self._unreadable(error) from None

    def load_tables(self, reads: Reads) -> None:
        """Load whatever is read for the first time. That takes nothing from a query's time-out."""
        if not self.is_folder or (self._has(reads) and reads.names <= self._wanted.names):
            return
        forks.catch_up()
        self._require_open()
        with self._loading, forks.database_call:
            wanted = self._wanted.joined(reads)
            try:
                if not self._has(reads):
                    self._load(wanted, self._stamps(wanted))
            except OSError as error:
                raise self._unreadable(error) from None
            self._wanted = wanted

    def _has(self, reads: Reads) -> bool:
        spare = self._spare
        return spare is not None and reads.tables <= self._wanted.tables and not reads.names & spare

    def _listing(self) -> Listing:
        names, listed = os.listdir(self.path), self._listed
        if listed is None or listed[0] != names:
            # Messages name the folder as it was given, unless that has come to mean another.
            folder = self.name if Path(self.name).absolute() == self.path else self.path
            listed = self._listed = names, Listing(folder, names, self._files)
        return listed[1]

    def _stamps(self, reads: Reads) -> Stamps:
        if not self.is_folder:
            return stamp_of(self.path)
        stamps, listing = {}, self._listing()
        for name in (name for table in tables_in(listing, reads) for name in listing.files[table]):
            with suppress(FileNotFoundError):  # loading names a link that leads nowhere
                stamps[name] = stamp_of(os.path.join(self.path, name))
        return stamps

    def _version(self, deadline: float) -> Database:
        while True:
            database = self._database
            if database and (not self.options.follows_changes or self._is_fresh(database)):
                return database
            self._require_open()
            if (seconds := deadline - monotonic()) <= 0:
                raise RetryError(f"`{self.name}` is still being written or loaded")
            # On a thread, so that a long load outlives this query's time-out and serves later ones.
            with self._lock:
                if self._reloading is None or self._reloading.done():
                    self._reloading = workers.start(self._reload)
                reloading = self._reloading
            with suppress(TimeoutError):
                reloading.result(min(seconds, threading.TIMEOUT_MAX))

    def _is_fresh(self, database: Database) -> bool:
        return database.stamps == self._stamps(database.reads)

    def connect(self, version: Database) -> DuckDbConnection:
        return DuckDbConnection(version)

    def _reload(self) -> None:
        """Load the files as they are. If they change meanwhile, `_version` asks again."""
        with self._loading:
            wanted, database = self._wanted, self._database
            if database and self._is_fresh(database):
                return
            stamps = self._stamps(wanted)
            self._replace(None)
            if self.is_folder:
                # Half of a text file looks like a whole one, so only its growing gives it away.
                sleep(_QUIET_SECONDS)
            try:
                if self._stamps(wanted) == stamps:
                    self._load(wanted, stamps)
            except EvidenceError:
                if self._stamps(wanted) == stamps:
                    raise

    def _load(self, reads: Reads, stamps: Stamps) -> None:
        if not self.options.follows_changes and not _among(stamps, self._first_stamps):
            raise EvidenceError(f"`{self.name}` has changed since it was opened")
        with forks.database_call:
            connection, tables = connect(self.options.time_zone if self._zone else None), None
            try:
                if self.is_folder:
                    self._listed = None  # the working folder may have changed
                    tables = FolderTables(self._listing(), self._types)
                    tables.load(connection, reads)
                catalog = "memory" if self.is_folder else _attach(connection, self.path)
                connection.execute(
                    "SET allowed_configs = ['memory_limit']; "  # for a backtest; a query cannot SET
                    "SET enable_external_access = false; SET lock_configuration = true"
                )
            except BaseException as error:
                connection.close()
                if isinstance(error, duckdb.Error):
                    raise EvidenceError(f"cannot open `{self.name}`: {one_line(error)}") from None
                raise
            self._replace(Database(connection, catalog, self.path, stamps, reads, tables))
            self._spare = tables.spare if tables else set()

    def _replace(self, new: Database | None) -> None:
        with forks.database_call:
            with self._lock:
                old, self._database = self._database, new
                self.stored_columns = Columns(self)
            self._close_idle()
            if old:
                old.release()
            if new and self._closed:
                self._replace(None)


def stored_kinds(described: Iterable[Sequence[Any]]) -> list[tuple[str, str]]:
    """Return each column's name, and its kind for the checks on stored values."""
    return [
        (name, next((k for k, p in _STORED_KINDS.items() if re.fullmatch(p, type)), "other"))
        for name, type, *_ in described
    ]


def _among(stamps: Stamps, others: Stamps) -> bool:
    if isinstance(stamps, dict) and isinstance(others, dict):
        return stamps.items() <= others.items()
    return stamps == others


def _attach(connection: duckdb.DuckDBPyConnection, path: Path) -> str:
    # Attached rather than opened: DuckDB shares an opened file's settings across the process.
    stem = path.name.lstrip(".").split(".")[0]
    catalog = f"{stem}_db" if stem.lower() in ("", "main", "memory", "system", "temp") else stem
    file, name = quote_text(str(path)), quote_name(catalog)
    connection.execute(f"ATTACH {file} AS {name} (TYPE duckdb, READ_ONLY)")
    return catalog
