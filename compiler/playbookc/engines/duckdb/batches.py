"""Chooses the cases that go into a batch, runs it, and checks it against a case run alone."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from playbook_runtime.adapters.databases.duckdb.database import Database
from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore
from playbook_runtime.adapters.databases.folder_tables import query_reads
from playbook_runtime.adapters.databases.local import LocalStore
from playbook_runtime.errors import EvidenceError
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples
from playbookc.engines.duckdb.batch_sql import Batch, plan_batch
from playbookc.engines.duckdb.inspector import described

# For each version of the data: how a query's text is run for many cases, if it can be.
_PLANNED = WeakKeyDictionary[Database, dict[str, Batch | None]]()


def fetch_many(
    store: DuckDbStore, requests: Sequence[EvidenceRequest], most: int
) -> list[Tuples | None]:
    """Return each request's answer, or None if it must run alone. All are of one query.

    Together they get at most `most` rows.
    """
    found: list[Tuples | None] = [None] * len(requests)
    with suppress(EvidenceError):  # each case then fails, or does not, by itself
        prepared = store.prepare(requests[0].query)
        bound = [prepared.bind(each.parameters, each.now) for each in requests]
        # The text differs with the width of a whole number.
        text = Counter(text for text, _ in bound).most_common(1)[0][0]
        alike = [at for at, each in enumerate(bound) if each[0] == text]
        if (batch := _batch_of(store, requests[alike[0]], text)) is None:
            return found
        alike = [at for at in alike if batch.takes(requests[at], bound[at][1])]
        guards = store.guards(requests[alike[0]]) if alike else []
        alike = [at for at in alike if not any(x.refusal(requests[at].parameters) for x in guards)]
        answers = _run_batch(store, batch, [(requests[at], bound[at][1]) for at in alike], most)
        for at, answer in zip(alike, answers, strict=False):
            found[at] = answer
    return found


def _batch_of(store: DuckDbStore, request: EvidenceRequest, text: str) -> Batch | None:
    def ask(sql: str, values: list[Any]) -> Sequence[Any]:
        return LocalStore.run_sql(store, sql, values, request.timeout, 2**31)[1]

    store.load_tables(query_reads(request.query))
    planned = _PLANNED.setdefault(store.current_database(), {})
    if text not in planned:
        names = [name for name, *_ in described(store, request)]
        planned[text] = plan_batch(ask, request, text, names)
    return planned[text]


def _run_batch(
    store: DuckDbStore, batch: Batch, cases: list[tuple[EvidenceRequest, list[Any]]], most: int
) -> list[Tuples | None]:
    """Return the answers of the first few cases, which is all of them unless rows run out."""
    if not cases:
        return []
    *_, timeout, max_rows = cases[0][0]
    text, values = batch.statement([values for _, values in cases], max_rows + 1)
    rows = LocalStore.run_sql(store, text, values, timeout, most + 1)[1]
    answers = batch.split(rows, rows[-1][0] if len(rows) > most else len(cases), max_rows + 1)
    sure = {at: rows for at, rows in enumerate(answers) if rows is not None}
    if not sure:
        return []
    # One case is also run alone. That makes the checks of any run, and shows the names.
    fullest = max(sure, key=lambda at: len(sure[at]))
    names, alone = store.fetch_tuples(cases[fullest][0])
    if repr(list(alone)) != repr(sure[fullest]):
        return []
    extremes = store.prepare(cases[0][0].query).extremes
    return [
        None
        if rows is None or any(type(row[at]) is str for at in extremes for row in rows)
        else (names, rows)
        for rows in answers
    ]
