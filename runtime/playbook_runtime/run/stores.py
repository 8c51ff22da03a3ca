"""What a run may ask of an evidence store."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest, EvidenceStore
from playbook_runtime.values import Row

Tuples = tuple[Sequence[str], Sequence[Sequence[Any]]]  # column names, and rows


class Store(ABC):
    """A source of rows, safe to call from several threads. Only `fetch` has no default."""

    # It keeps to `request.timeout` by itself and gains nothing from threads. Other stores are
    # called on worker threads, side by side, and abandoned when time is up.
    inline = False
    omits_nulls = False  # a column that a row leaves out is null
    # It stands in for the audit store as the source of `of: decisions`, if a runner has none.
    serves_decisions = False

    @abstractmethod
    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        """Return the query's rows. Any exception fails this query alone."""

    def can_serve(self, query: Query) -> bool:
        """Say whether it can run a query. One that it cannot is not offered to the model."""
        return True

    def admit(self, queries: Iterable[Query]) -> None:
        """Raise EvidenceError if a runner should not start with these queries."""
        return

    def preload(self, queries: Iterable[Query]) -> None:
        """Load any files that these queries read, or raise EvidenceError for a fault in them."""
        return

    @property
    def is_quick(self) -> bool:
        """Whether queries have lately taken too little time to be worth running side by side."""
        return False

    def recorded_ids(self) -> Collection[str]:
        """Return the queries that it holds rows for by name, so that a misspelt one is noticed."""
        return ()


class TupleStore(Store):
    """A store whose rows are tuples, which saves a run from making a dict of each."""

    @abstractmethod
    def fetch_tuples(self, request: EvidenceRequest) -> Tuples:
        """Return the column names, and up to `max_rows + 1` rows so that an overflow shows."""

    def unopened(self) -> dict[str | None, EvidenceError]:
        """Return why each source that it started without could not be opened."""
        return {}

    def fetch(self, request: EvidenceRequest) -> list[dict[str, Any]]:
        names, rows = self.fetch_tuples(request)
        return [dict(zip(names, row, strict=True)) for row in rows]


class PlainStore(Store):
    """Gives the defaults to an object that has only `fetch`."""

    def __init__(self, source: EvidenceStore) -> None:
        self._source = source

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        return self._source.fetch(request)


class NoEvidence(Store):
    """The store of a playbook that needs none."""

    inline = True

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        raise EvidenceError("there is no evidence store")
