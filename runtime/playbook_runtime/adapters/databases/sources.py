"""Evidence from several databases, each serving the queries whose `source` header names it."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from playbook_runtime.adapters.databases.drivers import open_store
from playbook_runtime.adapters.databases.options import Options, time_zone_of
from playbook_runtime.adapters.databases.pool import Pool
from playbook_runtime.adapters.databases.store import SqlStore, admit
from playbook_runtime.errors import EvidenceError
from playbook_runtime.files import StrPath
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples, TupleStore

if TYPE_CHECKING:
    from playbook_runtime.adapters.files.options import ColumnTypes


def open_sources(
    sources: Mapping[str, StrPath],
    default: StrPath | None = None,
    *,
    column_types: "ColumnTypes | None" = None,
    files: Mapping[str, object] | None = None,
    time_zone: str | Mapping[str, str] | None = None,
    row_security: bool = False,
) -> "Sources":
    """Open databases by name. `default` serves the queries that name none.

    One that is down fails only its own queries, and is tried again for each of them. The
    options are those of `open_evidence`, but `time_zone` may give each source its own, by name,
    with `database` for the default.
    """
    locations: dict[str | None, StrPath] = {name.lower(): x for name, x in sources.items()}
    if default:
        locations[None] = default
    options = {
        name: Options(column_types, time_zone_of(name, time_zone), row_security, files)
        for name in locations
    }
    return Sources(locations, options)


class Sources(Pool, TupleStore):
    """It is never `inline`, so that a silent database cannot hold up the others."""

    def __init__(
        self, locations: dict[str | None, StrPath], options: dict[str | None, Options]
    ) -> None:
        self._locations = locations
        self._options = options
        self._stores: dict[str | None, SqlStore] = {}
        self._unopened: dict[str | None, EvidenceError] = {}
        super().__init__()
        for name in locations:  # now, so that a slow start is not counted against a query
            try:
                self._stores[name] = open_store(locations[name], options[name])
            except EvidenceError as error:
                self._unopened[name] = error

    def unopened(self) -> dict[str | None, EvidenceError]:
        return self._unopened

    def admit(self, queries: Iterable[Query]) -> None:
        admit(queries, lambda source: source in self._locations)

    def can_serve(self, query: Query) -> bool:
        """Say whether the query's database is named, and, if it is up, can run its SQL."""
        store = self._stores.get(query.source)
        return store.can_serve(query) if store else query.source in self._locations

    def preload(self, queries: Iterable[Query]) -> None:
        """Have each folder load the files that its queries read. A fault fails only those."""
        wanted = list(queries)
        for name, store in list(self._stores.items()):
            with suppress(EvidenceError):
                store.preload([query for query in wanted if query.source == name])

    def fetch_tuples(self, request: EvidenceRequest) -> Tuples:
        """Return a query's rows from its own database."""
        return self.store_of(request.query.source).fetch_tuples(request)

    def close(self) -> None:
        super().close()
        for store in list(self._stores.values()):
            store.close()

    def _start_in_process(self) -> None:
        super()._start_in_process()
        self._opening = {name: threading.Lock() for name in self._locations}

    def store_of(self, name: str | None) -> SqlStore:
        """Return a source's database, or raise EvidenceError."""
        if (store := self._stores.get(name)) is not None:
            return store
        called = f"the source `{name}`" if name else "the default database"
        if self._closed or name not in self._locations:
            raise EvidenceError(f"{called} is {'closed' if self._closed else 'not given'}")
        # Waiting here would pile up a thread for each case, for as long as the database is down.
        if not self._opening[name].acquire(timeout=1):
            raise EvidenceError(f"{called} is not answering")
        try:
            if name not in self._stores:
                self._stores[name] = open_store(self._locations[name], self._options[name])
            return self._stores[name]
        except EvidenceError as error:
            raise EvidenceError(f"{called} is down: {error}") from None
        finally:
            self._opening[name].release()
