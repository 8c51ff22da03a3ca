"""Runs queries on a store within their limits, so that a fault fails that query alone."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from types import CoroutineType
from typing import Any

from playbook_runtime.errors import (
    SURELY_MEANT,
    EvidenceError,
    closest,
    describe_exception,
    shorten,
)
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest, EvidenceStore
from playbook_runtime.run.rows import OVER_THE_LIMIT, RowConverter
from playbook_runtime.run.stores import PlainStore, Store, TupleStore
from playbook_runtime.tracing import Attributes, traced

Outcome = list[dict[str, Any]] | EvidenceError

_NOT_ASYNC = (
    "a store's `fetch` should be a plain `def`, not `async def`; it runs on a thread, where it "
    "can wait with `asyncio.run_coroutine_threadsafe(coroutine, loop).result(request.timeout)`"
)
_ASYNC_FLAGS = 0x80 | 0x200  # CO_COROUTINE and CO_ASYNC_GENERATOR; `inspect` is slow to import


def as_store(evidence: EvidenceStore) -> Store:
    """Return what a user gave as a Store, or raise TypeError if it cannot be one."""
    if not hasattr(evidence, "fetch"):
        raise TypeError("`evidence` should be a store, like `open_evidence(location)`")
    code = getattr(evidence.fetch, "__code__", None)
    if code and code.co_flags & _ASYNC_FLAGS:
        raise TypeError(_NOT_ASYNC)
    return evidence if isinstance(evidence, Store) else PlainStore(evidence)


class Fetcher:
    """A store, with the limits and conversions of one playbook's queries."""

    def __init__(
        self, queries: Sequence[Query], store: Store, timeout: float, max_rows: int
    ) -> None:
        self._store = store
        self._timeout = timeout
        self._max_rows = max_rows
        self._fetch_tuples = store.fetch_tuples if isinstance(store, TupleStore) else None
        self._queries = {query.id: query for query in queries}
        self._converters = {query.id: RowConverter(query, store.omits_nulls) for query in queries}
        self._misspelt = _misspelt(store.recorded_ids(), self._queries)
        self._run = traced("playbook.query", self._outcome, _describe)

    def can_serve(self, query: Query) -> bool:
        """Say whether the store knows how to run `query`."""
        return self._store.can_serve(query)

    def fetch(
        self, ids: Sequence[str], parameters: Mapping[str, Any], now: datetime, deadline: float
    ) -> list[Outcome]:
        """Run queries, side by side if the store gains by it, ending by a monotonic deadline."""

        # A database that has been answering at once would only be slowed by threads.
        if self._store.inline or (deadline == math.inf and self._store.is_quick):
            run, request = self._run, self._request
            return [run(request(query_id, parameters, now, deadline)) for query_id in ids]

        from playbook_runtime import workers

        started = time.monotonic()
        requests = [self._request(query_id, parameters, now, deadline) for query_id in ids]
        running = [(each, workers.start(partial(self._run, each))) for each in requests]
        outcomes: list[Outcome] = []
        for each, future in running:
            try:
                outcomes.append(future.result(max(0, started + each.timeout - time.monotonic())))
            except TimeoutError:
                outcomes.append(EvidenceError(f"timed out after {max(0, each.timeout):.3g} s"))
        return outcomes

    def _request(
        self, query_id: str, parameters: Mapping[str, Any], now: datetime, deadline: float
    ) -> EvidenceRequest:
        timeout = self._timeout
        if deadline != math.inf:
            timeout = min(timeout, deadline - time.monotonic())
        return EvidenceRequest(self._queries[query_id], parameters, now, timeout, self._max_rows)

    def _outcome(self, request: EvidenceRequest) -> Outcome:
        if request.timeout <= 0:
            return EvidenceError("timed out: the run's `max_duration_ms` was used up")
        if self._misspelt and (typed := self._misspelt.get(request.query.id)):
            return EvidenceError(f"is not in the recorded evidence, but {shorten(typed)} is")
        converter, most = self._converters[request.query.id], self._max_rows
        try:
            if self._fetch_tuples is not None:
                names, tuples = self._fetch_tuples(request)
                if len(tuples) <= most:
                    return converter.from_tuples(names, tuples)
            else:
                rows = self._store.fetch(request)
                if type(rows) is not list:
                    if isinstance(rows, Mapping | str | bytes):  # an empty one is not "no rows"
                        raise EvidenceError(f"the store gave a {type(rows).__name__}, not rows")
                    if isinstance(rows, CoroutineType):  # a wrapper hid the `async def`
                        rows.close()
                        raise EvidenceError(_NOT_ASYNC)
                    rows = list(islice(rows, most + 1))
                if len(rows) <= most:
                    return converter.from_mappings(rows)
        except Exception as error:
            return EvidenceError(describe_exception(error))
        return EvidenceError(f"{OVER_THE_LIMIT} {most:,} rows")


def _describe(outcome: Outcome, request: EvidenceRequest) -> Attributes:
    return {"query": request.query.id, "rows": len(outcome) if isinstance(outcome, list) else None}


def _misspelt(recorded: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Map each query that was left out to the unknown name that seems to stand for it."""
    strays = [str(name) for name in recorded if name not in known]
    absent = [query for query in known if query not in recorded] if strays else []
    return {query: typed for query in absent if (typed := closest(query, strays, SURELY_MEANT))}
