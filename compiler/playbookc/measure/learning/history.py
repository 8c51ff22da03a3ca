"""The labelled cases that a search holds in memory, and the counts of rules over all cases."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass

from playbook_compiler.sqlgen import queries_that_can_run
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.interpreter import Truth
from playbook_runtime.expressions.tree import TRUE, Expr, join
from playbook_runtime.plan import Plan
from playbookc.engines.engine import Engine
from playbookc.measure.backtest.cautions import case_warnings
from playbookc.measure.backtest.columns import values_for_cases
from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.backtest.percase import reads_decisions, run_in_turn
from playbookc.measure.backtest.staging import Cases
from playbookc.measure.backtest.weights import Columns
from playbookc.measure.learning.evidence import CaseWithEvidence, Gatherer
from playbookc.reports.figures import counted
from playbookc.reports.rule_search import Counts

FEWEST_LABELS = 20  # of each kind
MOST_CELLS = 10_000_000  # about 1 GiB
# Of a case: which conditions hold, whether it has the wanted label, and whether it is reached.
_Seen = tuple[tuple[bool, ...], bool | None, bool]


@dataclass
class Source:
    """Where cases and their evidence come from."""

    engine: Engine
    cases: Cases
    max_rows: int
    progress: Progress
    has_now: bool  # that cases with no clock of their own were given one
    is_ordered: bool  # that an expression reads a query's rows in the order in which they came

    def gatherer(self, plan: Plan) -> Gatherer:
        return Gatherer(self.engine, self.cases, plan, self.max_rows, self.is_ordered)

    def column(self, option: str, name: str) -> dict[int, str | None]:
        """Return a column of the cases, by each case's key."""
        columns = Columns(self.engine, self.cases, self.max_rows, self.progress)
        return dict(self.cases.scratch.run(f"FROM {columns.cells(option, name).table}"))


class History:
    """`cases` are those to learn from: labelled, whole, and not decided by an earlier rule.

    In a sample, each case of another label stands for `weight` times as many as a wanted one.
    """

    def __init__(self, source: Source, label: str, most: int, rivals: int) -> None:
        """`rivals` is how many of the playbook's live rules come first."""
        self.source, self.label, self._rivals = source, label, rivals
        self.problems: set[str] = set()  # of the cases that `count` has seen
        cases = source.cases
        self._order = cases.scratch.name("order")
        tally = dict(
            cases.scratch.run(f"SELECT expected, count(*) {cases.valid} GROUP BY ALL ORDER BY 1")
        )
        self.total: int = sum(tally.values())
        self.wanted: int = tally.get(label, 0)
        self.labelled: int = self.total - tally.get(None, 0)
        queries = queries_that_can_run(cases.plan)
        self.warnings = self._refused() + case_warnings(cases, queries, source.has_now)
        others = self.labelled - self.wanted
        if not self.labelled:
            raise PlaybookError(
                "no case has an `expected_label`, so there is nothing to learn from"
            )
        found = ", ".join(f"{n:,} {shorten(x)}" for x, n in list(tally.items())[:6] if x)
        _require(label, self.wanted, others, f"the cases have {found}")
        if reads_decisions(queries):  # a case that is not in the sample is still part of the past
            for done, _ in enumerate(run_in_turn(source.engine, cases, source.max_rows), 1):
                source.progress("Deciding", done, self.total)
        self.held = self._sample(others, most)
        held_wanted = sum(case.expected == label for case in self.held)
        held_others = len(self.held) - held_wanted
        self.is_sample = len(self.held) < self.labelled
        self.weight = others * held_wanted / (self.wanted * held_others or 1)
        reached = [case for case in self.held if self.reaches(case)]
        self.cases = [case for case in reached if case.problem is None]
        said = f"earlier rules decide {counted(len(self.held) - len(reached), 'case')}"
        if problems := Counter(case.problem for case in reached if case.problem):
            said = (
                f"{counted(problems.total(), 'case')} with failed evidence cannot be learned from; "
                f"most often: {problems.most_common(1)[0][0]}"
            )
            self.warnings.append(said)
        left = sum(case.expected == label for case in self.cases)
        others_left = len(self.cases) - left
        _require(label, left, others_left, f"{left:,} and {others_left:,} are left, as {said}")

    @property
    def has_clock(self) -> bool:
        """Whether the cases say when they happened."""
        return self.source.cases.has_clock and (
            self.source.cases.count_without_clock() < self.total
        )

    def reaches(self, case: CaseWithEvidence) -> bool:
        """Say whether no earlier rule decides a case."""
        return case.rule is None or case.rule >= self._rivals

    def count(self, plan: Plan, conditions: Sequence[Expr]) -> list[Counts]:
        """Count each condition's hits in every case, as a backtest of `plan` does."""
        evaluate = compile_values(conditions)
        read = frozenset().union(*[each.reads for each in conditions])

        def seen(case: CaseWithEvidence) -> _Seen:
            if case.problem:
                self.problems.add(case.problem)
            if read.isdisjoint(case.unavailable):
                holds = tuple(map(bool, evaluate(case.rows, case.inputs, case.now)))
            else:
                truth = case.interpreter().truth
                holds = tuple(truth(each) is Truth.TRUE for each in conditions)
            return holds, self._is_right(case.expected), self.reaches(case)

        held = {case.key: seen(case) for case in self.held}
        tally = Counter(held.values())
        if len(held) < self.total:
            # New rules may have given a column its type, but the SQL is as the engine needs it.
            served = self.source.cases.plan
            pairs = zip(served.queries, plan.queries, strict=True)
            plan = served._replace(queries=tuple(a._replace(columns=b.columns) for a, b in pairs))
            at_once, order = self._count_at_once(plan, conditions, held)
            tally += at_once
            for batch in self._batches(plan, "Counting", order, tally.total(), self.total):
                tally.update(map(seen, batch))
        found = []
        for position in range(len(conditions)):
            hits = [(right, new, n) for (holds, right, new), n in tally.items() if holds[position]]
            found.append(
                Counts(
                    hits=sum(n for *_, n in hits),
                    right=sum(n for right, _, n in hits if right),
                    wrong=sum(n for right, _, n in hits if right is False),
                    new_hits=sum(n for _, new, n in hits if new),
                    new_right=sum(n for right, new, n in hits if new and right),
                    new_wrong=sum(n for right, new, n in hits if new and right is False),
                )
            )
        return found

    def _is_right(self, expected: str | None) -> bool | None:
        return None if expected is None else expected == self.label

    def _count_at_once(
        self, plan: Plan, conditions: Sequence[Expr], held: dict[int, _Seen]
    ) -> tuple[Counter[_Seen], str]:
        """Count by one statement, which spares fetching each case's history.

        Return its tally of the cases that are not held, and an order that has those left last.
        The held cases check it: if it differs on one, every case is left to a run.
        """
        source, tally = self.source, Counter[_Seen]()
        if plan.deep_dives or not any(query.history for query in plan.queries):
            return tally, self._order
        cases = copy(source.cases)
        cases.plan, scratch = plan, cases.scratch
        rivals = join("or", [rule.condition for rule in plan.rules[: self._rivals]])
        # Every query is read, so that a case on which any fails is run, and its problem is told.
        reads = [Expr("any", "boolean", (TRUE,), q.id) for q in plan.queries if q.baseline]
        source.progress("Counting", 0, None)
        try:
            table = values_for_cases(
                source.engine, cases, [rivals, *conditions, *reads], source.max_rows
            )
        except PlaybookError:  # one bad row fails a statement, and runs then say whose it is
            return tally, self._order
        columns = ", ".join(f"pb_value_{at}" for at in range(len(conditions) + 1))
        rows = f"FROM {table} JOIN {cases.table} USING (pb_key) JOIN {self._order} USING (pb_key)"
        for key, count, expected, is_decided, *holds in scratch.run(
            f"SELECT CASE WHEN place < {len(held)} THEN pb_key END, count(*), expected, {columns} "
            f"{rows} GROUP BY ALL"
        ):
            found = tuple(map(bool, holds)), self._is_right(expected), not is_decided
            if key is None:
                tally[found] += count
            elif held[key] != found:
                return Counter(), self._order
        scratch.run(
            f"CREATE TABLE {(order := scratch.name('order'))} AS SELECT pb_key, "
            f"{self.total} - row_number() OVER (ORDER BY place) AS place "
            f"FROM {self._order} ANTI JOIN {table} USING (pb_key) WHERE place >= {len(held)}"
        )
        return tally, order

    def _sample(self, others: int, most: int) -> list[CaseWithEvidence]:
        """Order the cases so that any first part is a fair sample, with a rare label kept whole."""
        cases = self.source.cases
        wanted = min(self.wanted, max(most // 2, most - others))
        cases.scratch.run(
            f"""
            CREATE TABLE {self._order} AS
            SELECT pb_key, row_number() OVER (ORDER BY share NULLS LAST, pb_key) - 1 AS place
            FROM (
                SELECT pb_key, row_number() OVER (
                        PARTITION BY expected = $1 ORDER BY md5(pb_key::TEXT))
                    / CASE expected = $1 WHEN true THEN $2 WHEN false THEN $3 END AS share
                {cases.valid})
            """,
            self.label,
            wanted,
            min(others, most - wanted),
        )
        held, cells = [], 0
        end = min(most, self.labelled)
        for batch in self._batches(cases.plan, "Fetching evidence", self._order, 0, end):
            held += batch
            if (cells := cells + sum(case.cells() for case in batch)) > MOST_CELLS:
                break
        return sorted(held, key=lambda case: case.key)

    def _batches(
        self, plan: Plan, step: str, order: str, start: int, end: int
    ) -> Iterator[list[CaseWithEvidence]]:
        done = 0
        for batch in self.source.gatherer(plan).gather(order, start, end):
            self.source.progress(step, done := done + len(batch), end - start)
            yield batch

    def _refused(self) -> list[str]:
        cases = self.source.cases
        refused = f"FROM {cases.table} WHERE problem IS NOT NULL"
        [(count, key, problem)] = cases.scratch.run(
            f"SELECT count(*), min(pb_key), arg_min(problem, pb_key) {refused}"
        )
        self.refused: int = count
        if not count:
            return []
        said = f"{counted(count, 'case')} cannot be read, such as case {key + 1}: {problem}"
        if not self.total:
            raise PlaybookError(said)
        return [said]


def _require(label: str, wanted: int, others: int, found: str) -> None:
    if min(wanted, others) < FEWEST_LABELS:
        raise PlaybookError(
            f"too few labels: it takes {FEWEST_LABELS} cases of {shorten(label)} and "
            f"{FEWEST_LABELS} of other labels, but {found}"
        )
