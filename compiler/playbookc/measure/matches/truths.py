"""Works out where conditions hold, a part at a time, so that an edit costs only what it changed.

Like a backtest's statement, it says which cases it cannot vouch for, and those are left to a run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

from playbook_compiler.case_table import HITS, KEY, UNSURE
from playbook_compiler.sqlgen import Inexpressible
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.interpreter import Truth
from playbook_runtime.expressions.tree import Expr, may_be_unknown, walk
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.run.doubts import Doubts
from playbook_runtime.run.shadows import View
from playbook_runtime.text.folding import fold
from playbookc.engines.engine import OnlyByRuns, StatementEngine
from playbookc.measure.backtest.statement import run_statement, write_statement
from playbookc.measure.learning.evidence import CaseWithEvidence, Gatherer, Source, read_in_order
from playbookc.measure.learning.sets import members, set_at

_HELD_CELLS = 4_000_000  # about 400 MiB; rows beyond that are fetched again for each change
_CELLS_OF_A_CASE = 20
_SPARE_PARTS = 200  # that are remembered though no rule has them now, as for an undo
_FEW_RUNS = 200
_Batch = list[CaseWithEvidence]


class Known(NamedTuple):
    """Sets of cases, by key. `holds` says nothing of those that are `unsure`."""

    holds: int
    unsure: int


class Truths:
    """Remembers each part that `and`, `or` and `not` join, and the rows that SQL could not test."""

    def __init__(self, source: Source) -> None:
        self._source, cases = source, source.cases
        [(self.size,)] = cases.scratch.run(f"SELECT count(*) FROM {cases.table}")
        self.valid = self.select(cases.valid)
        self._known: dict[tuple[object, Expr], Known] = {}  # the least recently used first
        self._held: dict[object, tuple[int, list[_Batch]]] = {}  # with their cells

    def select(self, rows: str, *values: object) -> int:
        """Return the set of the keys of a `FROM` clause."""
        [(bits,)] = self._source.cases.scratch.run(f"SELECT {self._bits()} {rows}", *values)
        return _from_bits(bits)

    def keys_of(self, among: int) -> str:
        """Return a query that selects the keys of a set."""
        cases = self._source.cases
        if among == self.valid:
            return f"SELECT pb_key {cases.valid}"
        if 0 < among.bit_count() <= _FEW_RUNS:
            return f"SELECT unnest({list(members(among))}) AS pb_key"
        return f"FROM {cases.scratch.source({KEY: 'BIGINT'}, ((x,) for x in members(among)))}"

    def hold_inputs(self, plan: Plan) -> None:
        """Fetch the cases' own values ahead of need, if they fit in memory."""
        if not self._cases_fit():
            return
        for batch in self._batches(_narrowed(plan, frozenset()), False):
            for value in (value for case in batch for value in case.inputs.values()):
                if isinstance(value, str) and " " in value:
                    fold(value)  # which is remembered, so that the first word test is quick too

    def of(self, plan: Plan, conditions: Sequence[Expr]) -> list[Known]:
        """Return where each of some conditions of a playbook holds."""
        groups = defaultdict[frozenset[str], dict[Expr, None]](dict)
        for part in (part for each in conditions for part in _parts(each, plan)):
            groups[part.reads][part] = None
        found: dict[Expr, Known] = {}
        for reads, parts in groups.items():
            narrow = _narrowed(plan, reads)
            evidence = _evidence_of(narrow)
            if new := [x for x in parts if (evidence, x) not in self._known]:
                fresh = self._work_out(narrow, new)
                self._known |= {(evidence, x): each for x, each in zip(new, fresh, strict=True)}
            for part in parts:
                found[part] = self._known[evidence, part] = self._known.pop((evidence, part))
        return [self._joined(each, found) for each in conditions]

    def forget_old(self, plan_size: int) -> None:
        """Drop all but the parts that were used last, of which a playbook has so many."""
        for key in list(self._known)[: -(plan_size + _SPARE_PARTS)]:
            del self._known[key]

    def _joined(self, node: Expr, found: dict[Expr, Known]) -> Known:
        if node in found:
            return found[node]
        if node.op == "const":
            return Known(self.valid if node.value else 0, 0)
        holds, unsure = zip(*[self._joined(arg, found) for arg in node.args], strict=True)
        if node.op == "not":
            return Known(self.valid & ~holds[0], unsure[0])
        return Known(reduce(and_ if node.op == "and" else or_, holds), reduce(or_, unsure))

    def _work_out(self, plan: Plan, parts: list[Expr]) -> list[Known]:
        ordered = bool(read_in_order([*parts, *plan.gates()]))
        is_at_hand = (_evidence_of(plan), ordered) in self._held
        found = None
        if not is_at_hand and (plan.queries or not self._cases_fit()):
            found = self._by_statement(plan, parts)
        if found and found[0].unsure.bit_count() <= _FEW_RUNS:
            return found
        if not found or (self._cases_fit() and not any(query.history for query in plan.queries)):
            return self._by_rows(plan, parts, self._batches(plan, ordered), self.valid)
        # The rows of all would not fit, so only the cases that SQL left open are fetched.
        rest = found[0].unsure
        ran = self._by_rows(plan, parts, self._fetch(plan, ordered, rest), rest)
        return [Known(a.holds | b.holds, b.unsure) for a, b in zip(found, ran, strict=True)]

    def _by_statement(self, plan: Plan, parts: list[Expr]) -> list[Known] | None:
        source, engine = self._source, self._source.engine
        if not isinstance(engine, StatementEngine):
            return None
        source.progress("Matching", 0, None)
        tested = plan._replace(rules=_as_rules(parts))
        try:
            if (sql := write_statement(engine, source.cases, tested, source.max_rows)) is None:
                return None
            rows = f"FROM {run_statement(engine, source.cases, sql)} WHERE {UNSURE} = 0"
        except (Inexpressible, OnlyByRuns):
            return None
        unsure = self.valid & ~self.select(rows)
        each = f"SELECT {KEY}, unnest(string_split(rtrim({HITS}, ','), ',')) AS part {rows}"
        select = f"SELECT part::INTEGER, {self._bits()} FROM ({each} AND {HITS} <> '') GROUP BY 1"
        holds = {at: _from_bits(bits) for at, bits in source.cases.scratch.run(select)}
        return [Known(holds.get(at, 0), unsure) for at in range(len(parts))]

    def _by_rows(
        self, plan: Plan, parts: list[Expr], batches: Iterable[_Batch], among: int
    ) -> list[Known]:
        view, doubts = View(plan, parts), Doubts(plan, _as_rules(parts))
        evaluate = compile_values(parts)
        bare = frozenset().union(*[each.bare for each in parts])
        is_plain = view.is_plain and not (plan.deep_dives or any(map(may_be_unknown, walk(*parts))))
        unsure, holds, done = list[int](), [0] * len(parts), 0

        def carefully(case: CaseWithEvidence) -> list[bool]:
            seen = view.of(case.interpreter())
            truths = [seen.truth(each) for each in parts]
            if case.problem or Truth.UNDECIDED in truths or any(doubts.about_each(seen)):
                unsure.append(case.key)
            return [each is Truth.TRUE for each in truths]

        for batch in batches:
            answers = [
                evaluate(case.rows, case.inputs, case.now)
                if is_plain and not case.unavailable and (not bare or all(map(case.rows.get, bare)))
                else carefully(case)
                for case in batch
            ]
            for at in range(len(parts)):
                keys = (case.key for case, row in zip(batch, answers, strict=True) if row[at])
                holds[at] |= set_at(keys, self.size)
            self._source.progress("Matching", done := done + len(batch), among.bit_count())
        in_doubt = set_at(unsure, self.size)
        return [Known(each, in_doubt) for each in holds]

    def _batches(self, plan: Plan, ordered: bool) -> Iterator[_Batch]:
        """Yield every valid case with a playbook's evidence, and keep them if there is room."""
        name = _evidence_of(plan), ordered
        if name in self._held:
            yield from self._held[name][1]
            return
        kept, cells = list[_Batch](), 0
        for batch in self._fetch(plan, ordered, self.valid):
            cells += sum(case.cells() for case in batch)
            kept = [*kept, batch] if cells <= _HELD_CELLS else []
            yield batch
        if kept:
            while cells + sum(size for size, _ in self._held.values()) > _HELD_CELLS:
                del self._held[next(iter(self._held))]
            self._held[name] = cells, kept

    def _fetch(self, plan: Plan, ordered: bool, among: int) -> Iterator[_Batch]:
        source, scratch = self._source, self._source.cases.scratch
        scratch.run(
            "CREATE OR REPLACE TABLE to_fetch AS SELECT pb_key, "
            f"row_number() OVER (ORDER BY pb_key) - 1 AS place FROM ({self.keys_of(among)})"
        )
        gatherer = Gatherer(source.engine, source.cases, plan, source.max_rows, ordered)
        return gatherer.gather("to_fetch", among.bit_count())

    def _cases_fit(self) -> bool:
        return bool(self.size * _CELLS_OF_A_CASE <= _HELD_CELLS)

    def _bits(self) -> str:
        return f"bitstring_agg({KEY}::BIGINT, 0, {self.size})::VARCHAR"


def _from_bits(bits: str | None) -> int:
    return int((bits or "0")[::-1], 2)


def _as_rules(parts: Iterable[Expr]) -> tuple[Rule, ...]:
    return tuple(Rule(str(at), part, "", "") for at, part in enumerate(parts))


def _waits(plan: Plan, reads: frozenset[str]) -> bool:
    """Say whether any of these queries runs only in a deep dive."""
    return any(not query.baseline for query in plan.queries if query.id in reads)


def _parts(node: Expr, plan: Plan) -> Iterator[Expr]:
    # While a query has not run, neither a test of it nor the opposite holds, so that stays whole.
    if node.op in ("and", "or", "not") and not _waits(plan, node.reads):
        for arg in node.args:
            yield from _parts(arg, plan)
    elif node.op != "const":
        yield node


def _narrowed(plan: Plan, reads: frozenset[str]) -> Plan:
    """Return a playbook with no rules, which fetches only what it takes to read these queries."""
    plan = plan._replace(rules=(), shadow_rules=(), tags=(), notices=(), scores=(), unmatched="ask")
    if _waits(plan, reads):
        return plan
    queries = tuple(query for query in plan.queries if query.id in reads)
    return plan._replace(queries=queries, deep_dives=(), policy=plan.policy._replace(dive_if=None))


def _evidence_of(plan: Plan) -> object:
    """Return all that can change a case's rows while the cases stay loaded."""
    columns = tuple((query.id, query.columns) for query in plan.queries)
    return columns, plan.deep_dives, plan.policy.dive_if, plan.policy.max_queries
