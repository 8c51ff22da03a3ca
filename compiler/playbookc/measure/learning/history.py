"""The labelled cases that a search holds in memory, and the counts of rules over all cases."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from playbook_compiler.sqlgen import queries_that_can_run
from playbook_runtime.audit.masking import NOT_STORED, hides_anything
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.tree import FALSE, Expr, join
from playbook_runtime.plan import Plan
from playbookc.measure.backtest.cautions import case_warnings
from playbookc.measure.backtest.percase import reads_decisions, run_in_turn
from playbookc.measure.learning.early import end_of_early_cases
from playbookc.measure.learning.evidence import CaseWithEvidence, Source
from playbookc.measure.learning.totals import Totals, evaluator
from playbookc.reports.figures import counted
from playbookc.reports.rule_search import Counts

FEWEST_LABELS = 20  # of each kind
MOST_CELLS = 10_000_000  # about 1 GiB
_EXAMPLES = 200
_AT_A_TIME = 20  # values that are worked out together
# Of a case: which conditions hold, whether it has the wanted label, and whether it is reached.
_Seen = tuple[tuple[bool, ...], bool | None, bool]


class History:
    """`cases` are those to learn from: labelled, whole, and not decided by an earlier rule.

    In a sample, each case of another label stands for `weight` times as many as a wanted one.
    They lack the rows of `histories`, which only a few `examples` have, so ask for `values`.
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
        self.histories = frozenset(x.id for x in queries if x.history)
        self._plan = self._without_leaks()
        self.since = end_of_early_cases(source, label)
        # Cases with no label, and early ones, are counted but not searched.
        self._is_spare = "expected IS NULL"
        if self.since:
            self._is_spare += f" OR pb_now < TIMESTAMP '{self.since.replace(tzinfo=None)}'"
        [(wanted, others)] = cases.scratch.run(
            "SELECT count(*) FILTER (expected = $1), count(*) FILTER (expected <> $1) "
            f"{cases.valid} AND NOT ({self._is_spare})",
            label,
        )
        self.early: int = self.labelled - wanted - others
        self.held = self._sample(min(most, wanted + others))
        self.examples = self._examples() if self.histories else []
        self._totals = Totals(source, self.examples, self.warnings)
        if self.histories:
            self._apply_rules()
        held_wanted = sum(case.expected == label for case in self.held)
        held_others = len(self.held) - held_wanted
        self.is_sample = len(self.held) < wanted + others
        self.weight = others * held_wanted / (wanted * held_others or 1)
        reached = [case for case in self.held if self.reaches(case)]
        self.cases = [case for case in reached if case.problem is None]
        said = f"earlier rules decide {counted(len(self.held) - len(reached), 'case')}"
        if problems := Counter(case.problem for case in reached if case.problem):
            problem = problems.most_common(1)[0][0]
            if hides_anything(cases.plan):  # an error may quote a hidden value
                problem = f"{problem.partition(': ')[0]}: {NOT_STORED}"
            said = (
                f"{counted(problems.total(), 'case')} with failed evidence cannot be learned from; "
                f"most often: {problem}"
            )
            self.warnings.append(said)
        left = sum(case.expected == label for case in self.cases)
        others_left = len(self.cases) - left
        _require(label, left, others_left, f"{left:,} and {others_left:,} are left, as {said}")
        self._keys = self._select(self.cases)

    @property
    def has_clock(self) -> bool:
        """Whether the cases say when they happened."""
        return self.source.cases.has_clock and (
            self.source.cases.count_without_clock() < self.total
        )

    def reaches(self, case: CaseWithEvidence) -> bool:
        """Say whether no earlier rule decides a case."""
        return case.rule is None or case.rule >= self._rivals

    def unless_early(self, condition: Expr) -> Expr:
        """Return a condition that holds as this one does, but for no early case."""
        if self.since is None:
            return condition
        sides = Expr("now", "datetime"), Expr("const", "datetime", value=self.since)
        return join("and", [condition, Expr("test", "boolean", (Expr("ge", "boolean", sides),))])

    def values(self, nodes: Sequence[Expr]) -> Iterator[Sequence[Any]]:
        """Yield each node's values in `cases`. One that reads a history has a type of `TYPES`."""
        totals = self._totals.columns([x for x in nodes if x.reads & self.histories], self._keys)
        others = self._from_rows([x for x in nodes if not x.reads & self.histories])
        for node in nodes:
            yield next(totals if node.reads & self.histories else others)
        next(totals, None)  # which tidies up

    def _from_rows(self, nodes: Sequence[Expr]) -> Iterator[Sequence[Any]]:
        for start in range(0, len(nodes), _AT_A_TIME):
            evaluate = compile_values(nodes[start : start + _AT_A_TIME])
            yield from zip(*[evaluate(x.rows, x.inputs, x.now) for x in self.cases], strict=True)

    def count(self, plan: Plan, conditions: Sequence[Expr]) -> list[Counts]:
        """Count each condition's hits in every case, as a backtest of `plan` does."""
        cases, evaluate = self.source.cases, evaluator(conditions)
        # New rules may have given a column its type, but the SQL is as the engine needs it.
        pairs = zip(cases.plan.queries, plan.queries, strict=True)
        plan = cases.plan._replace(queries=tuple(a._replace(columns=b.columns) for a, b in pairs))
        whole = self.held if self._plan.rules == plan.rules and not self.histories else []
        keys = f"SELECT pb_key FROM {self._order}"
        table = self._totals.table(plan, [self._is_decided(plan), *conditions], keys)
        columns = ", ".join(f"pb_value_{at} = 1" for at in range(len(conditions) + 1))
        tally = Counter[_Seen]()
        for count, expected, is_decided, *holds in cases.scratch.run(
            f"SELECT count(*), expected, {columns} FROM {table} JOIN {cases.table} USING (pb_key) "
            "GROUP BY ALL"
        ):
            tally[tuple(holds), self._is_right(expected), not is_decided] += count
        rest = f"{keys} ANTI JOIN {table} USING (pb_key) WHERE place >= {len(whole)}"
        for case in chain(whole, self.source.run(plan, rest, "Counting", conditions)):
            if case.problem:
                self.problems.add(case.problem)
            held = tuple(map(bool, evaluate(case)))
            tally[held, self._is_right(case.expected), self.reaches(case)] += 1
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

    def _is_decided(self, plan: Plan) -> Expr:
        return join("or", [rule.condition for rule in plan.rules[: self._rivals]])

    def _without_leaks(self) -> Plan:
        """Turn off the rules that see the future: the cases that they leave would tell of it."""
        plan, rules = self.source.cases.plan, []
        self.warnings += [leak.message for leak in self.source.leaks]
        self.warnings += self.source.hindsight.warnings
        for position, rule in enumerate(plan.rules):
            if position < self._rivals and (leak := self.source.leak_in(rule.condition)):
                self.warnings.append(
                    f"the live rule `{rule.id}` sees the future through `{leak.query}`, so the "
                    "search takes no notice of it; the counts of new hits still do"
                )
                rules.append(rule._replace(condition=FALSE))
            else:
                rules.append(rule)
        return plan._replace(rules=tuple(rules))

    def _sample(self, most: int) -> list[CaseWithEvidence]:
        """Hold as many cases as fit, with no history. The label and the others take turns."""
        cases, plan = self.source.cases, self._plan
        cases.scratch.run(
            f"""
            CREATE TABLE {self._order} AS
            SELECT pb_key, row_number() OVER (ORDER BY is_spare, turn, pb_key) - 1 AS place
            FROM (
                SELECT pb_key, {self._is_spare} AS is_spare, row_number() OVER (
                    PARTITION BY is_spare, expected = $1 ORDER BY md5(pb_key::TEXT)) AS turn
                {cases.valid})
            """,
            self.label,
        )
        if self.histories:
            others = tuple(x for x in plan.queries if x.baseline and not x.history)
            plan = plan._replace(queries=others, rules=(), tags=(), shadow_rules=(), deep_dives=())
        held, cells = [], 0
        for batch in self.source.gather(plan, self._order, most, "Fetching evidence"):
            held += batch
            if (cells := cells + sum(case.cells() for case in batch)) > MOST_CELLS:
                break
        return sorted(held, key=lambda case: case.key)

    def _examples(self) -> list[CaseWithEvidence]:
        """Run a few of the held cases with their histories."""
        keys = self._select(self.held[:: len(self.held) // _EXAMPLES + 1])
        return list(self.source.run(self._plan, keys, "Fetching histories"))

    def _apply_rules(self) -> None:
        """Give each held case the `rule` and the `problem` that it has with its histories."""
        plan, scratch = self._plan, self.source.cases.scratch
        keys = f"SELECT pb_key FROM {self._order} WHERE place < {len(self.held)}"
        # Every history is read, so that a case on which any fails is run, and its problem is told.
        reads = [Expr("any", "boolean", (FALSE,), x) for x in sorted(self.histories)]
        table = self._totals.table(plan, [self._is_decided(plan), *reads], keys)
        decided = scratch.run(f"SELECT pb_key FROM {table} WHERE pb_value_0 = 1")
        changes: dict[int, dict[str, Any]] = {key: {"rule": 0} for (key,) in decided}
        rest = f"{keys} AND pb_key NOT IN (SELECT pb_key FROM {table})"
        for case in self.source.run(plan, rest, "Fetching histories"):
            changes[case.key] = {"rule": case.rule, "problem": case.problem}
        self.held = [x._replace(**changes[x.key]) if x.key in changes else x for x in self.held]

    def _select(self, cases: Sequence[CaseWithEvidence]) -> str:
        """Return a query that selects the keys of these cases."""
        scratch = self.source.cases.scratch
        rows = scratch.source({"pb_key": "BIGINT"}, ((case.key,) for case in cases))
        scratch.run(f"CREATE TABLE {(table := scratch.name('keys'))} AS FROM {rows}")
        return f"SELECT pb_key FROM {table}"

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
