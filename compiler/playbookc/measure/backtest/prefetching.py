"""Fetches most of the self-check's evidence at once, on an engine that is slow to start a query."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from typing import Any

from playbook_compiler.case_table import all_tried
from playbook_compiler.sqlgen import evidence_sql, queries_needed
from playbook_runtime.plan import InputField
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.run.shadows import own_columns
from playbook_runtime.run.stores import Tuples, TupleStore
from playbookc.engines.engine import CASES, StatementEngine
from playbookc.measure.backtest.staging import Cases
from playbookc.measure.backtest.statement import explaining, fit_queries


class _Prefetched(TupleStore):
    inline = True

    def __init__(self, store: TupleStore, fields: Sequence[InputField]) -> None:
        self._store, self._fields = store, fields
        self.found: dict[object, Tuples] = {}

    def fetch_tuples(self, request: EvidenceRequest) -> Tuples:
        values = [request.parameters[x.parameter] for x in self._fields]
        key = request.query.id, request.now, *values
        return self.found.get(key) or self._store.fetch_tuples(request)


def with_prefetched(engine: StatementEngine, cases: Cases, sample: str) -> StatementEngine:
    """Return an engine whose store has the rows of the cases in the table `sample` at hand.

    They come from a plain join, which checks the statement's passes and rules. The first few
    cases still run each query as it is written, which checks the join.
    """
    if engine.checked_singly is None:
        return engine
    keys = f"SELECT pb_key FROM {sample} ORDER BY hash(pb_key) OFFSET {engine.checked_singly}"
    plan, part = cases.plan, copy(cases)
    fields = [x for x in plan.inputs if not x.fields]  # no query takes a list of objects
    store = _Prefetched(engine.store, fields)
    part.table = f"(FROM {cases.table} WHERE pb_key IN ({keys}))"
    undeclared = own_columns(plan, [rule.condition for rule in all_tried(plan)])
    needed = [
        q for q in queries_needed(plan) if q.baseline and q.columns and q.id not in undeclared
    ]
    if not needed or (fitted := fit_queries(engine, part, plan, needed)) is None:
        return engine
    given = [(x, validate_inputs(plan.inputs, x.inputs)) for x in cases.read(keys)]
    with explaining(engine, "the self-check failed to fetch its rows: {}"), engine.holding(part):
        for query in (q for q in fitted[0].queries if any(q.id == x.id for x in needed)):
            rows = engine.rows_of(evidence_sql(fitted[0], query, engine.dialect, CASES))
            assert rows is not None, "an engine with `checked_singly` has `rows_of`"
            by_case = defaultdict[int, list[Sequence[Any]]](list)
            for case_key, *row in rows:
                by_case[case_key].append(row)
            for case, inputs in given:
                key = query.id, case.now, *[inputs[x.name] for x in fields]
                names = [column.name for column in query.columns]
                store.found[key] = names, by_case[case.key]
    served = copy(engine)
    served.store = store
    return served
