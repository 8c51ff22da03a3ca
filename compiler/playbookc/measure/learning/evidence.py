"""Fetches the evidence of many cases, each once, exactly as a run would see it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import datetime
from typing import Any, NamedTuple

from playbook_compiler.sqlgen import Inexpressible, evidence_sql, queries_that_can_run
from playbook_runtime.adapters.databases.vetting import numeric_extremes
from playbook_runtime.decider import gather_and_rule
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.untyped import compared_columns
from playbook_runtime.plan import Plan
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.case import Case
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.run.rules import RuleBook
from playbook_runtime.run.stores import Store, TupleStore
from playbookc.engines.engine import CASES, Engine, OnlyByRuns, StatementEngine
from playbookc.inputs.concurrency import ordered_map
from playbookc.measure.backtest.percase import QUERY_TIMEOUT, Evidence, reads_decisions
from playbookc.measure.backtest.staging import BacktestCase, Cases
from playbookc.measure.backtest.statement import fit_queries

_FIRST_BATCH = 1000
_CELLS_IN_A_BATCH = 2_000_000
_CHECKED = 30  # cases that are fetched both ways
_Fetched = dict[str, dict[int, list[Sequence[Any]]]]  # by query, and then by case
_Serving = tuple[Store, Fetcher]


class CaseWithEvidence(NamedTuple):
    """A case with its evidence. `rule` is the position of the live rule that decides it."""

    key: int
    inputs: dict[str, Any]
    now: datetime
    expected: str | None
    rows: dict[str, list[dict[str, Any]]]
    unavailable: dict[str, Truth]
    problem: str | None
    rule: int | None

    def interpreter(self) -> Interpreter:
        return Interpreter(self.rows, self.inputs, self.now, self.unavailable)

    def cells(self) -> int:
        """Count the values that it holds."""
        return 20 + sum(len(rows) * (len(rows[0]) + 3) for rows in self.rows.values() if rows)


class _Batch(TupleStore):
    """A store that serves one case after another from rows that were fetched for all."""

    inline = True

    def __init__(self, plan: Plan) -> None:
        self.key, self.fetched = 0, _Fetched()
        self._names = {query.id: [each.name for each in query.columns] for query in plan.queries}

    def fetch_tuples(self, request: EvidenceRequest) -> tuple[list[str], list[Sequence[Any]]]:
        return self._names[request.query.id], self.fetched[request.query.id].get(self.key, [])


class Gatherer:
    """Joins each query to a batch of cases where the engine allows, or else asks case by case."""

    def __init__(self, engine: Engine, cases: Cases, plan: Plan, max_rows: int, ordered: bool):
        """`ordered` says that the order of a query's rows matters, which a join does not keep."""
        plan = plan._replace(policy=plan.policy._replace(max_duration_ms=None))
        self._engine, self._cases, self._plan, self._max_rows = engine, cases, plan, max_rows
        self._rules = RuleBook(plan)
        self._positions = {rule.id: position for position, rule in enumerate(plan.rules)}
        self._compared = compared_columns(plan.expressions())
        self._baseline = [query.id for query in plan.queries if query.baseline]
        self._batch = _Batch(plan)
        self._singly, self._from_batch = self._fetcher(engine.store), self._fetcher(self._batch)
        self._selects = None if ordered else self._write_selects()
        self._unchecked = _CHECKED

    def gather(self, order: str, start: int, end: int) -> Iterator[list[CaseWithEvidence]]:
        """Yield batches of the cases whose `place` in the table `order` is in a range."""
        size = _FIRST_BATCH
        while start < end:
            last = min(end, start + size)
            batch = self._some(
                f"SELECT pb_key FROM {order} WHERE place >= {start} AND place < {last}"
            )
            yield batch
            each = sum(case.cells() for case in batch) / len(batch)
            start, size = last, max(100, int(_CELLS_IN_A_BATCH / each))
            size = size if self._selects else min(size, _FIRST_BATCH)  # to show progress

    def _some(self, keys: str) -> list[CaseWithEvidence]:
        given = list(self._cases.read(keys))
        joined: dict[int, CaseWithEvidence] = {}
        if self._selects is not None:
            part = copy(self._cases)
            part.table = f"(FROM {part.table} WHERE pb_key IN ({keys}))"
            if self._fetch_batch(part, self._selects):
                taken = {key for (key,) in part.scratch.run(f"SELECT pb_key {part.for_sql}")}
                for case in (each for each in given if each.key in taken):
                    self._batch.key = case.key
                    joined[case.key] = self._run(case, self._from_batch)
                self._batch.fetched = {}
        for case in [each for each in given if each.key in joined][: self._unchecked]:
            self._unchecked -= 1
            if self._contents(self._run(case, self._singly)) != self._contents(joined[case.key]):
                self._selects, joined = None, {}  # as when a LIMIT falls among tied rows
                break
        rest = (case for case in given if case.key not in joined)
        singly = ordered_map(lambda case: self._run(case, self._singly), rest, self._engine.jobs)
        return [*joined.values(), *singly]

    def _fetch_batch(self, part: Cases, selects: dict[str, str]) -> bool:
        engine = self._engine
        assert isinstance(engine, StatementEngine)
        errors: tuple[type[Exception], ...] = (*engine.errors, ArithmeticError, ValueError)
        try:
            with engine.holding(part):
                for query_id, select in selects.items():
                    if (rows := engine.rows_of(select)) is None:
                        return False
                    by_case = self._batch.fetched[query_id] = defaultdict(list)
                    for row in rows:
                        by_case[row[0]].append(row[1:])
        except errors as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            return False  # one bad row fails a join, and runs then say whose it is
        return True

    def _write_selects(self) -> dict[str, str] | None:
        engine = self._engine
        needed = [query for query in queries_that_can_run(self._plan) if query.needs_evidence]
        if not (needed and isinstance(engine, StatementEngine)) or not all(
            q.origin == "database" and q.columns for q in needed
        ):
            return None
        try:
            fitted = fit_queries(engine, self._cases, self._plan, needed)
            if fitted is None or engine.rows_of("SELECT 1") is None:
                return None
            plan, kinds = fitted
            # Only a run refuses the least or greatest of some texts.
            if any(
                kinds[q.id].get(n, "other") == "other" for q in needed for n in numeric_extremes(q)
            ):
                return None
            return {
                q.id: evidence_sql(plan, q, engine.dialect, CASES)
                for q in queries_that_can_run(plan)
                if q.needs_evidence
            }
        except (Inexpressible, OnlyByRuns):
            return None

    def _fetcher(self, store: Store) -> _Serving:
        queries = list(self._plan.queries)
        if reads_decisions(queries):
            store = Evidence(store, queries, self._cases.decisions)
        return store, Fetcher(queries, store, QUERY_TIMEOUT, self._max_rows)

    def _run(self, given: BacktestCase, serving: _Serving) -> CaseWithEvidence:
        store, fetcher = serving
        if isinstance(store, Evidence):
            store.turn_to(given)
        inputs, now = validate_inputs(self._plan.inputs, given.inputs), given.now
        case = Case(self._plan, fetcher, inputs, now, None, self._compared)
        rule = gather_and_rule(case, self._baseline, self._rules).rule
        problem = next((f"`{query}`: {error}" for query, error in case.errors.items()), None)
        position = self._positions[rule.id] if rule else None
        label = given.expected_label
        return CaseWithEvidence(
            given.key, inputs, now, label, case.rows, case.unavailable, problem, position
        )

    def _contents(self, case: CaseWithEvidence) -> object:
        return {
            query.id: Counter(
                repr([row[x.name] for x in query.columns]) for row in case.rows[query.id]
            )
            for query in self._plan.queries
            if query.id in case.rows
        }
