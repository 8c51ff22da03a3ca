"""Gives a backtest's hits and warnings for one version of a playbook after another."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import partial
from itertools import islice
from typing import NamedTuple

from playbook_compiler.case_table import all_tried
from playbook_compiler.sqlgen import queries_needed, queries_that_can_run
from playbook_runtime.errors import PlaybookError
from playbook_runtime.expressions.tree import FALSE, Expr, walk
from playbook_runtime.plan import Plan, Query, Rule
from playbookc.measure.backtest.cautions import all_warnings
from playbookc.measure.backtest.deciding import Decided, outcomes_of_runs
from playbookc.measure.backtest.decisions import Decisions
from playbookc.measure.backtest.future import Findings, examine
from playbookc.measure.backtest.hindsight import as_read_by
from playbookc.measure.backtest.percase import (
    Ruling,
    Run,
    reads_decisions,
    rulings_of,
    run_each,
    run_in_turn,
)
from playbookc.measure.backtest.staging import Cases
from playbookc.measure.backtest.unseen_evidence import UnseenEvidence
from playbookc.measure.learning.evidence import Source
from playbookc.measure.learning.sets import set_at
from playbookc.measure.matches.truths import Known, Truths
from playbookc.reports.figures import counted

DECIDING = "Deciding"  # the step that runs cases one by one, of which nothing is kept for later
_CHECKED = 20  # cases that are run too, and as many again that changed rules match


class Outcomes(NamedTuple):
    """What one version does. Its sets of cases are by key."""

    decided: Decided  # whose table has only the cases that were run or refused
    hits: list[int]  # of each rule of `all_tried`
    undecided: int
    untried: dict[str, int]  # the cases for which a shadow rule lacked its evidence
    leaks: list[str]
    warnings: list[str]

    @property
    def plan(self) -> Plan:
        return self.decided.cases.plan


class LoadedCases:
    """Cases that stay loaded while the rules change. The inputs and the SQL must not."""

    def __init__(self, source: Source) -> None:
        self.source, self.truths, cases = source, Truths(source), source.cases
        labels = f"FROM {cases.table} WHERE expected IS NOT NULL"
        self.labelled = self.truths.select(labels)
        self.refused = self.truths.select(f"FROM {cases.table} WHERE problem IS NOT NULL")
        self._why_by_runs: str | None = None
        self._expecting: dict[str, int] = {}
        self._findings: dict[tuple[str, ...], Findings] = {}
        self._last: Outcomes | None = None

    def expecting(self, label: str) -> int:
        """Return the cases that have a label."""
        if label not in self._expecting:
            rows = f"FROM {self.source.cases.table} WHERE expected = ?"
            self._expecting[label] = self.truths.select(rows, label)
        return self._expecting[label]

    def outcomes(self, plan: Plan) -> Outcomes:
        """Decide every case. Raises PlaybookError if a statement fails, or a run disagrees."""
        # The rules may have given a column its type, but the SQL is as the engine needs it.
        pairs = zip(self.source.cases.plan.queries, plan.queries, strict=True)
        plan = plan._replace(queries=tuple(a._replace(columns=b.columns) for a, b in pairs))
        # What a rule's author says of it decides nothing.
        plan = plan._replace(rules=_unworded(plan.rules), shadow_rules=_unworded(plan.shadow_rules))
        if (last := self._last) and last.plan == plan:
            return last
        scratch = self.source.cases.scratch
        with scratch.passing_files():
            self._last = found = self._decide(plan)
            if last:
                scratch.run(f"DROP VIEW {last.decided.table}; DROP TABLE {last.decided.table}_kept")
            elif not self._why_by_runs:
                self.truths.hold_inputs(plan)
        return found

    def use_runs_alone(self, why: str) -> None:
        """Run every case from now on, which is slow, as nothing quicker can be trusted."""
        self._why_by_runs, self._last = why, None

    def run(self, outcomes: Outcomes, keys: Iterable[int], *, whole: bool = False) -> Iterator[Run]:
        """Run some valid cases. With `whole`, even the queries that no rule needs are fetched."""
        source, plan = self.source, outcomes.plan
        queries = queries_that_can_run(plan) if whole else queries_needed(plan)
        if not reads_decisions(queries_needed(plan)):  # so none were made
            queries = [query for query in queries if query.origin != "decisions"]
        cases = outcomes.decided.cases
        return run_each(source.engine, cases, queries, listed(keys), source.max_rows)

    def _decide(self, plan: Plan) -> Outcomes:
        source, truths, tried, needed = (
            self.source,
            self.truths,
            all_tried(plan),
            queries_needed(plan),
        )
        cases, unseen = copy(source.cases), UnseenEvidence(plan)
        cases.plan, cases.decisions = plan, Decisions(plan)
        rerun = partial(run_each, source.engine, cases, needed, max_rows=source.max_rows)
        is_by_runs = bool(self._why_by_runs) or reads_decisions(needed)
        known, unsure = [Known(0, 0)] * len(tried), truths.valid
        if not is_by_runs:
            # A query's failure can leave a case undecided, whether or not a rule reads it.
            reads = [Expr("any", "boolean", (FALSE,), query.id) for query in needed]
            conditions = [rule.condition for rule in tried] + plan.gates() + reads
            known, unsure = truths.of(plan, conditions), 0
            for each in known:
                unsure |= each.unsure
            truths.forget_old(sum(1 for _ in walk(*conditions)))
        hits = [each.holds & ~unsure for each in known[: len(tried)]]
        checked = self._to_check(plan, hits, truths.valid & ~unsure)
        if reads_decisions(needed):
            runs = run_in_turn(source.engine, cases, source.max_rows)
        else:
            runs = rerun(truths.keys_of(unsure | set_at(checked, truths.size)))
        tally = _Tally(len(tried), truths.size)

        def rulings() -> Iterator[Ruling]:
            total = unsure.bit_count() + len(checked)
            for done, ruling in enumerate(rulings_of(plan, tally.watching(runs), unseen), 1):
                if total > len(checked):
                    source.progress(DECIDING, done, total)
                if ruling.key in checked:
                    ruling = ruling._replace(problem=ruling.problem or ruling.failure)
                    require_agreement(ruling, hits)
                tally.add(ruling)
                if ruling.problem or ruling.assumed:
                    yield ruling

        table = outcomes_of_runs(cases, rulings())
        if not is_by_runs and (unmet := unseen.as_plan()):
            found = truths.of(plan, [rule.condition for rule in unmet.rules])
            unseen.matched({at for at, each in enumerate(found) if each.holds})
        decided = Decided(
            cases, table, unsure.bit_count(), len(checked), None, unseen, self._why_by_runs, rerun
        )
        findings = as_read_by(self._hindsight(needed), plan)
        return Outcomes(
            decided,
            [sure | _as_set(ran) for sure, ran in zip(hits, tally.hits, strict=True)],
            _as_set(tally.undecided),
            {name: _as_set(bits) for name, bits in tally.untried.items()},
            [leak.message for leak in findings.leaks],
            _refusals(cases) + findings.warnings + all_warnings(decided, None, [], False),
        )

    def _to_check(self, plan: Plan, hits: list[int], sure: int) -> set[int]:
        """Choose cases from all over the file, and the first that each changed rule matches."""
        before = {rule.condition for rule in all_tried(self._last.plan)} if self._last else ()
        pairs = zip(all_tried(plan), hits, strict=True)
        matched = (
            _lowest(found) for rule, found in pairs if found and rule.condition not in before
        )
        starts = (self.truths.size * at // _CHECKED for at in range(_CHECKED))
        spread = (start + _lowest(sure >> start) for start in starts if sure >> start)
        return {*islice(matched, _CHECKED), *spread}

    def _hindsight(self, needed: list[Query]) -> Findings:
        source, names = self.source, tuple(query.id for query in needed)
        if names not in self._findings:
            self._findings[names] = examine(
                source.engine, source.cases, needed, source.max_rows, source.progress
            )
        return self._findings[names]


class _Tally:
    """Notes what runs found, as one bit for each case, so that any number of them fit."""

    def __init__(self, rules: int, size: int) -> None:
        self._bytes = size // 8 + 1
        self.hits = [bytearray() for _ in range(rules)]
        self.undecided = bytearray()
        self.untried: dict[str, bytearray] = {}

    def watching(self, runs: Iterable[Run]) -> Iterator[Run]:
        for run in runs:
            for name in run.result.undecided_shadow_rules:
                self._set(self.untried.setdefault(name, bytearray()), run.key)
            yield run

    def add(self, ruling: Ruling) -> None:
        for position in ruling.hits:
            self._set(self.hits[position], ruling.key)
        if ruling.problem:
            self._set(self.undecided, ruling.key)

    def _set(self, bits: bytearray, key: int) -> None:
        if not bits:
            bits += bytes(self._bytes)
        bits[key >> 3] |= 1 << (key & 7)


def listed(keys: Iterable[int]) -> str:
    """Return a few keys as they stand in an `IN`."""
    return ", ".join(map(str, keys)) or "NULL"


def _unworded(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    return tuple(rule._replace(source="", description="", owner="") for rule in rules)


def _as_set(bits: bytearray) -> int:
    return int.from_bytes(bits, "little")


def _lowest(cases: int) -> int:
    return (cases & -cases).bit_length() - 1


def require_agreement(ruling: Ruling, hits: list[int], undecided: int = 0) -> None:
    """Raise PlaybookError unless a run gave what these sets say of its case."""
    bit = 1 << ruling.key
    if ruling.problem and not undecided & bit:
        raise PlaybookError(f"case {ruling.key + 1} fails when it is run alone: {ruling.problem}")
    if ruling.hits != tuple(at for at, found in enumerate(hits) if found & bit):
        raise PlaybookError(
            f"case {ruling.key + 1} matches other rules when it is run alone; a query may depend "
            "on the order of tied rows, or on changing data"
        )


def _refusals(cases: Cases) -> list[str]:
    [(count, key, problem)] = cases.scratch.run(
        f"SELECT count(*), min(pb_key), arg_min(problem, pb_key) FROM {cases.table} "
        "WHERE problem IS NOT NULL"
    )
    if not count:
        return []
    return [f"{counted(count, 'case')} cannot be read, such as case {key + 1}: {problem}"]
