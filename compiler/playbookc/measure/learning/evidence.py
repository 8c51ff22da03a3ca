"""Fetches the evidence of many cases, each once, exactly as a run would see it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from playbook_compiler.case_table import input_columns
from playbook_compiler.sqlgen import Inexpressible, evidence_sql, queries_that_can_run
from playbook_runtime.adapters.databases.vetting import numeric_extremes
from playbook_runtime.audit.masking import columns_read
from playbook_runtime.decider import gather_and_rule
from playbook_runtime.errors import is_interruption
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import ENDS, Expr, walk
from playbook_runtime.expressions.untyped import compared_columns
from playbook_runtime.plan import Plan
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.case import Case
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.run.rules import RuleBook
from playbook_runtime.run.stores import Store, TupleStore
from playbookc.engines.engine import CASES, Engine, OnlyByRuns, StatementEngine
from playbookc.inputs.batches import batched
from playbookc.inputs.concurrency import ordered_map
from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.backtest.future import Findings, Leak, examine
from playbookc.measure.backtest.percase import QUERY_TIMEOUT, Evidence, reads_decisions
from playbookc.measure.backtest.staging import BacktestCase, Cases
from playbookc.measure.backtest.statement import fit_queries
from playbookc.measure.backtest.weights import Columns

_FIRST_BATCH = 1000
_CELLS_IN_A_BATCH = 2_000_000
_KEPT_CELLS = 3_000_000  # of cases that had to be run, in case they are needed again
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


@dataclass
class Source:
    """Where cases and their evidence come from."""

    engine: Engine
    cases: Cases
    max_rows: int
    progress: Progress
    has_now: bool  # that cases with no clock of their own were given one
    ordered: frozenset[str]  # the queries whose rows the playbook reads in the order they came
    _kept: dict[object, dict[int, CaseWithEvidence]] = field(default_factory=dict)
    _kept_cells: int = 0

    @cached_property
    def hindsight(self) -> Findings:
        queries = [query for query in self.cases.plan.queries if query.baseline]
        return examine(self.engine, self.cases, queries, self.max_rows, self.progress)

    @property
    def leaks(self) -> list[Leak]:
        return self.hindsight.leaks

    def leak_of(self, owner: str, column: str | None = None) -> Leak | None:
        """Return the leak that taints a column or an input, or else a query's very rows."""
        for leak in (each for each in self.leaks if each.query == owner):
            if leak.tainted is None or (column and column.lower() in map(str.lower, leak.tainted)):
                return leak
        return None

    def leak_in(self, expression: Expr) -> Leak | None:
        """Return a leak that an expression reads."""
        read = [*columns_read([expression]), *((query, None) for query in expression.reads)]
        return next(filter(None, (self.leak_of(*each) for each in sorted(read, key=str))), None)

    def gather(
        self, plan: Plan, order: str, end: int, step: str, nodes: Sequence[Expr] = ()
    ) -> Iterator[list[CaseWithEvidence]]:
        """Yield batches of the first cases by `place`, with what `plan` and `nodes` read."""
        ordered = (self.ordered | read_in_order(nodes)) & {query.id for query in plan.queries}
        gatherer, done = Gatherer(self.engine, self.cases, plan, self.max_rows, bool(ordered)), 0
        for batch in gatherer.gather(order, end):
            self.progress(step, done := done + len(batch), end)
            yield batch

    def run(
        self, plan: Plan, keys: str, step: str, nodes: Sequence[Expr] = ()
    ) -> Iterator[CaseWithEvidence]:
        """Yield the cases whose keys a query selects, in any order. Only so many are kept."""
        scratch = self.cases.scratch
        is_ordered = bool(self.ordered | read_in_order(nodes))
        kind = tuple(x.columns for x in plan.queries), plan.rules, is_ordered
        kept = self._kept.setdefault(kind, {})
        wanted = [key for (key,) in scratch.run(f"FROM ({keys}) ORDER BY 1")]
        yield from (kept[key] for key in wanted if key in kept)
        if not (missing := [key for key in wanted if key not in kept]):
            return
        rows = scratch.source({"place": "BIGINT", "pb_key": "BIGINT"}, enumerate(missing))
        scratch.run(f"CREATE TABLE {(order := scratch.name('order'))} AS FROM {rows}")
        for batch in self.gather(plan, order, len(missing), step, nodes):
            self._kept_cells += sum(case.cells() for case in batch)
            if self._kept_cells <= _KEPT_CELLS:
                kept.update({case.key: case for case in batch})
            yield from batch

    def column(self, option: str, name: str) -> dict[int, str | None]:
        """Return a column of the cases, by each case's key."""
        columns = Columns(self.engine, self.cases, self.max_rows, self.progress)
        return dict(self.cases.scratch.run(f"FROM {columns.cells(option, name).table}"))


def read_in_order(nodes: Sequence[Expr]) -> frozenset[str]:
    """Return the queries whose order of rows can matter to these expressions."""
    return frozenset(x.value for x in walk(*nodes) if x.op == "previous" or x.op in ENDS)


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
        stored = [query for query in queries_that_can_run(plan) if query.needs_evidence]
        self._ahead = (
            batched(engine.store, plan, QUERY_TIMEOUT, max_rows, stored) if stored else None
        )
        self._singly = self._fetcher(self._ahead or engine.store)
        self._from_batch = self._fetcher(self._batch)
        self._selects = None if ordered else self._write_selects()
        self._unchecked = _CHECKED

    def gather(self, order: str, end: int) -> Iterator[list[CaseWithEvidence]]:
        """Yield batches of the cases whose `place` in the table `order` is below `end`."""
        start, size = 0, _FIRST_BATCH
        while start < end:
            last = min(end, start + size)
            batch = self._some(
                f"SELECT pb_key FROM {order} WHERE place >= {start} AND place < {last}"
            )
            yield batch
            each = sum(case.cells() for case in batch) / len(batch)
            start, size = last, max(100, int(_CELLS_IN_A_BATCH / each))
            if self._plan.queries and not self._selects:
                size = min(size, _FIRST_BATCH)  # to show progress

    def _some(self, keys: str) -> list[CaseWithEvidence]:
        plain = list(self._without_evidence(keys))
        if plain:
            keys += f" AND pb_key NOT IN (SELECT pb_key {self._cases.for_sql})"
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
        checked = self._as_written([x for x in given if x.key in joined][: self._unchecked])
        self._unchecked -= len(checked)
        if any(self._contents(case) != self._contents(joined[case.key]) for case in checked):
            self._selects, joined = None, {}  # as when a LIMIT falls among tied rows
        rest = self._as_written([x for x in given if x.key not in joined])
        return [*plain, *joined.values(), *rest]

    def _without_evidence(self, keys: str) -> Iterator[CaseWithEvidence]:
        """If there is nothing to fetch or to decide, yield the cases that are staged whole."""
        plan, cases = self._plan, self._cases
        if plan.queries or plan.rules or any(x.type.endswith("[]") for x in plan.inputs):
            return
        names, columns = [x.name for x in plan.inputs], input_columns(plan)
        times = [x.name for x in plan.inputs if x.type == "datetime"]
        select = f"SELECT {', '.join(['pb_key', 'pb_now', 'expected', *columns])} {cases.for_sql}"
        nothing: dict[str, Any] = {}
        for key, now, label, *cells in cases.scratch.run(f"{select} AND pb_key IN ({keys})"):
            inputs = dict(zip(names, cells, strict=True))
            for name in times:
                inputs[name] = inputs[name] and inputs[name].replace(tzinfo=UTC)
            now = now.replace(tzinfo=UTC)
            yield CaseWithEvidence(key, inputs, now, label, nothing, nothing, None, None)

    def _as_written(self, given: list[BacktestCase]) -> list[CaseWithEvidence]:
        ready = iter(given)
        if self._ahead:
            ready = self._ahead.ahead(ready, lambda case: (case.inputs, case.now))
        return list(ordered_map(lambda x: self._run(x, self._singly), ready, self._engine.jobs))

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
            if is_interruption(error):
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
