"""Finds what a case's rules could not know, and says whether that could change its outcome."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import (
    TRUE,
    Expr,
    join,
    may_be_unknown,
    negate,
    walk,
)
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.run.rules import Ruling
from playbook_runtime.values import convert

if TYPE_CHECKING:
    from playbook_runtime.expressions.unknowns import Doubter, Screen


class Doubt(NamedTuple):
    """Why a rule's answer cannot be relied on. `reason` is the review reason that this gives."""

    rule: str
    reason: str
    problem: str


class Doubts:
    """Examines some rules of one playbook. Threads may share it."""

    def __init__(self, plan: Plan, rules: Sequence[Rule]) -> None:
        self._plan = plan
        self._rules = rules
        # A rule waits for a deep dive's queries, so a doubt about the dive is one about the rule.
        self._gates = [
            (dive.queries, _gate(plan, dive.entries, dive.exits)) for dive in plan.deep_dives
        ]
        conditions = [rule.condition for rule in rules] + [gate for _, gate in self._gates]
        read = frozenset().union(*[each.bare for each in conditions])
        self._need_a_row = [q.id for q in plan.queries if q.id in read and not q.may_be_empty]
        self._screen = _screen_of(plan, conditions)

    def about_ruling(self, ruling: Ruling, case: Interpreter) -> list[Doubt]:
        """Return the doubts for which a person must look at a case."""
        empty = self._empty(case)
        doubts = list(self._about_rows(ruling, case, empty)) if empty else []
        if doubter := self._doubter(case, empty):
            doubts += self._about_values(ruling, case, doubter)
        return doubts

    def about_each(self, case: Interpreter) -> Iterator[Doubt]:
        """Yield a doubt for each rule whose own answer is in doubt, wherever it stands."""
        empty = self._empty(case)
        doubter = self._doubter(case, empty)
        if not (empty or doubter):
            return
        for rule in self._rules:
            if problem := _no_row(rule.condition, empty):
                yield Doubt(rule.id, "missing_evidence", problem)
            elif doubter and (why := doubter.why(rule.condition)):
                yield Doubt(rule.id, "unknown_value", why)

    def _empty(self, case: Interpreter) -> list[str]:
        return [query for query in self._need_a_row if not case.rows.get(query, True)]

    def _doubter(self, case: Interpreter, empty: list[str]) -> "Doubter | None":
        if self._screen is None or not ((empty and self._gates) or self._screen.finds_any(case)):
            return None
        from playbook_runtime.expressions.unknowns import Doubter

        not_run: dict[str, str] = {}
        doubter = Doubter(case, self._screen, not_run)
        for queries, gate in self._gates:
            if why := _no_row(gate, empty) or doubter.why(gate):
                not_run |= {query: why for query in queries if query not in case.rows}
        return Doubter(case, self._screen, not_run)

    def _about_rows(self, ruling: Ruling, case: Interpreter, empty: list[str]) -> Iterator[Doubt]:
        """Yield a doubt for each rule that was tried, and read a row that is not there."""
        for rule in self._rules:
            if (problem := _no_row(rule.condition, empty)) and is_in_force(rule, case):
                yield Doubt(rule.id, "missing_evidence", problem)
            if rule is ruling.rule:
                return

    def _about_values(self, ruling: Ruling, case: Interpreter, doubter: "Doubter") -> list[Doubt]:
        """Return the rules that may or may not decide, unless all would have the same effect."""
        doubts, effects = [], set[object]()
        is_past_the_match = False
        for rule in self._rules:
            is_past_the_match |= rule is ruling.rule
            if not (is_past_the_match or doubter.may_differ(rule.condition)):
                continue
            truth = case.truth(rule.condition)
            if rule.id in ruling.assumed:
                truth = Truth.TRUE if rule is ruling.rule else Truth.FALSE
            if why := doubter.why(rule.condition):
                doubts.append(Doubt(rule.id, "unknown_value", why))
            elif truth is Truth.TRUE:
                effects.add((rule.label, rule.actions))
                break
            elif truth is not Truth.UNDECIDED:
                continue
            effects.add((rule.label, rule.actions))
        else:
            by_default = self._plan.unmatched == "default"
            effects.add((self._plan.default_label, ()) if by_default else "the model's choice")
        return doubts if len(effects) > 1 else []


def is_in_force(rule: Rule, case: Interpreter) -> bool:
    """Say whether a rule is live for a case: it has not expired, and is rolled out to it."""
    if rule.expires is not None and case.now >= convert(rule.expires, "datetime"):
        return False
    tests = rule.condition.args if rule.condition.op == "and" else (rule.condition,)
    return all(case.value(x, {}) for x in tests if x.op == "test" and x.args[0].op == "in_rollout")


def _gate(plan: Plan, entries: Sequence[Expr], exits: Sequence[Expr]) -> Expr:
    tests = [plan.policy.dive_if or TRUE, join("or", entries), negate(join("or", exits))]
    return join("and", tests)


def _screen_of(plan: Plan, conditions: list[Expr]) -> "Screen | None":
    if not plan.deep_dives and not any(map(may_be_unknown, walk(*conditions))):
        return None  # as for many playbooks, which saves loading it
    from playbook_runtime.expressions.unknowns import Screen

    many = {query.id for query in plan.queries if not query.one_row}
    return Screen(conditions, many, {query.id for query in plan.queries if query.breaks_ties})


def _no_row(condition: Expr, empty: list[str]) -> str | None:
    for query in empty:
        if query in condition.bare:
            advice = "if that is normal, compile it with the header `-- required: false`"
            return f"`{query}` has no row; {advice}"
    return None
