"""Fetches the evidence of the next few cases together, where the database can."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

from playbook_runtime import InputError, Store
from playbook_runtime.adapters.databases import duckdb
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.plan import Plan, Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.run.stores import Tuples, TupleStore

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore

_T = TypeVar("_T")
# Gives a case's inputs and its clock, or None if it needs no evidence.
Subject = Callable[[_T], tuple[Mapping[str, Any], datetime] | None]

_FEWEST, _FIRST, _MOST = 12, 256, 4096  # cases in a batch
_MOST_ROWS = 100_000  # of one query in one batch
_WORTH_SAYING = 1000  # cases, which cost about a second
_MOST_MISSES = 3  # batches in a row that served no case, after which a query gets no more


class Batched(TupleStore):
    """A store that serves what `ahead` has fetched, and asks the database for anything else."""

    inline = True

    def __init__(
        self, store: "DuckDbStore", plan: Plan, queries: Sequence[Query], limits: Any
    ) -> None:
        self._store, self._inputs, self._limits = store, plan.inputs, limits
        self._misses = {query: 0 for query in queries if store.can_serve(query)}
        # This batch and the one before, whose last cases may still be running on other threads.
        self._fetched: list[dict[object, Tuples]] = [{}, {}]
        self._alone = Counter[str]()

    def can_serve(self, query: Query) -> bool:
        return self._store.can_serve(query)

    def preload(self, queries: Iterable[Query]) -> None:
        self._store.preload(queries)

    def fetch_tuples(self, request: EvidenceRequest) -> Tuples:
        key, (earlier, latest) = _key(request), self._fetched
        if (found := latest.get(key) or earlier.get(key)) is None:
            self._alone[request.query.id] += 1
        return found or self._store.fetch_tuples(request)

    def advice(self) -> Iterator[str]:
        """Name each query that was slow because many cases could not be in a batch."""
        for query in self._misses:
            if (cases := self._alone[query.id]) >= _WORTH_SAYING:
                yield (
                    f"`{query.id}` ran alone for {cases:,} cases, which is slower than a batch; "
                    'an ORDER BY with no ties often mends that. See "Batches" in docs/databases.md'
                )

    def ahead(self, cases: Iterable[_T], subject: Subject[_T]) -> Iterator[_T]:
        """Yield the cases, each once its batch has been fetched."""
        cases, size = iter(cases), _FIRST
        while True:
            some: list[_T] = []
            try:
                some += islice(cases, size)
            except Exception:  # the cases before a fault in their file are still decided
                yield from some
                raise
            if not some:
                return
            most_rows = self._fetch([each for each in map(subject, some) if each is not None])
            yield from some
            fits = len(some) * _MOST_ROWS // (2 * most_rows + 1)
            size = max(_FEWEST, min(4 * size, fits, _MOST))

    def _fetch(self, subjects: list[tuple[Mapping[str, Any], datetime]]) -> int:
        """Fetch a batch, and return about how many rows its largest query has."""
        from playbookc.engines.duckdb.batches import fetch_many

        cases, fetched, most_rows = [], dict[object, Tuples](), 0
        for given, now in subjects:
            try:
                inputs = validate_inputs(self._inputs, given)
            except InputError:
                continue  # its run says why
            cases.append(({field.parameter: inputs[field.name] for field in self._inputs}, now))
        for query, misses in self._misses.items():
            if misses < _MOST_MISSES and len(cases) >= _FEWEST:
                requests = [EvidenceRequest(query, *case, *self._limits) for case in cases]
                distinct = {_key(request): request for request in requests}
                answers = fetch_many(self._store, list(distinct.values()), _MOST_ROWS)
                served = {key: x for key, x in zip(distinct, answers, strict=True) if x is not None}
                self._misses[query] = 0 if served else misses + 1
                rows = sum(len(rows) for _, rows in served.values())
                most_rows = max(most_rows, rows * len(distinct) // max(1, len(served)))
                fetched |= served
        self._fetched = [self._fetched[1], fetched]
        return most_rows


def batched(
    store: Store,
    plan: Plan,
    timeout: float,
    max_rows: int,
    queries: Sequence[Query] | None = None,
) -> Batched | None:
    """Return a store that can fetch these queries ahead, by default all that need no model."""
    if not (isinstance(store, SqlStore) and has_batches(store)):
        return None
    if queries is None:
        in_dives = {query for dive in plan.deep_dives for query in dive.queries}
        queries = [query for query in plan.queries if query.baseline or query.id in in_dives]
    return Batched(cast("DuckDbStore", store), plan, queries, (timeout, max_rows))


def fetch_together(store: Store, requests: Sequence[EvidenceRequest]) -> list[Tuples | None]:
    """Return the answer to each request of one query, or None if it must be fetched alone."""
    if not (isinstance(store, SqlStore) and has_batches(store)) or len(requests) < _FEWEST:
        return [None] * len(requests)
    from playbookc.engines.duckdb.batches import fetch_many

    return fetch_many(cast("DuckDbStore", store), requests, _MOST_ROWS)


def has_batches(store: SqlStore) -> bool:
    """Only DuckDB gains by them. A batch binds its times in UTC, so they must be kept in that."""
    return store.driver is duckdb.DRIVER and store.options.local_zone is None


def _key(request: EvidenceRequest) -> object:
    """Return all that a query's rows depend on."""
    query, parameters, now, _, _ = request
    return query.id, *[
        parameters.get(x.name) if x.source == "parameter" else now for x in query.slots
    ]
