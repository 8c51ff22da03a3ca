"""Tries shadow rules and scores, so that nothing about them can reach the decision."""

from collections.abc import Iterable
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.expressions.untyped import compared_columns, find_mixture
from playbook_runtime.plan import Column, Plan, Query
from playbook_runtime.run.doubts import Doubts, is_in_force
from playbook_runtime.run.rows import RowConverter


class View:
    """The rows as some conditions read them.

    Only live rules give a type to a column that has none declared. A shadow rule converts such a
    column for itself, so a value that does not fit fails the query for that rule alone.
    """

    def __init__(self, plan: Plan, conditions: Iterable[Expr]) -> None:
        conditions = list(conditions)
        own = own_columns(plan, conditions)
        self._converters = {q: RowConverter(Query(q, "", columns=own[q]), False) for q in own}
        self._compared = compared_columns(conditions)
        self.is_plain = not own and not self._compared

    def of(self, case: Interpreter) -> Interpreter:
        """Return an interpreter for those conditions."""
        if self.is_plain:
            return case
        rows, failed = dict(case.rows), set()
        for query, converter in self._converters.items():
            try:
                rows[query] = converter.from_mappings(case.rows.get(query, ()))
            except EvidenceError:
                failed.add(query)
                del rows[query]
        for compared in self._compared:
            if find_mixture(compared, rows):
                failed |= {query for query, _ in compared.columns}
        return case.with_rows(rows, failed)


def own_columns(plan: Plan, conditions: Iterable[Expr]) -> dict[str, tuple[Column, ...]]:
    """Return, by query, the columns that these read otherwise than the live rules do."""
    shared = {(query.id, column) for query in plan.queries for column in query.columns}
    own: dict[str, tuple[Column, ...]] = {}
    for node in walk(*conditions):
        if node.op == "column":
            query, column = node.value[0], Column(node.value[1], node.type)
            if (query, column) not in shared:
                own[query] = (*own.get(query, ()), column)
    return own


class Shadows:
    """The shadow rules and the scores of one playbook. Threads may share it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._live = {rule.id: rule for rule in plan.rules}
        # Most read the rows as they are, and are worked out together to share passes over a text.
        views = [(rule, View(plan, [rule.condition])) for rule in plan.shadow_rules]
        plain = [rule for rule, view in views if view.is_plain]
        groups = [(plain, View(plan, []))] + [([x], v) for x, v in views if not v.is_plain]
        self._groups = [
            (rules, [rule.condition for rule in rules], view, Doubts(plan, rules))
            for rules, view in groups
        ]
        self._scores = [
            (score, [signal.condition for signal in score.signals], View(plan, [score.total]))
            for score in plan.scores
        ]

    def report(self, case: Interpreter) -> dict[str, Any]:
        """Return their part of a result, by field."""
        matches, undecided = set[str](), set[str]()
        for rules, conditions, view, doubts in self._groups:
            seen = view.of(case)
            for rule, holds in zip(rules, seen.truths(conditions), strict=True):
                if holds:
                    matches.add(rule.id)
                elif seen.blocked(rule.condition) and seen.truth(rule.condition) is Truth.UNDECIDED:
                    undecided.add(rule.id)
            for name, _, _ in doubts.about_each(seen):
                if not (name in self._live and is_in_force(self._live[name], case)):
                    undecided.add(name)
        scores = {}
        for score, conditions, view in self._scores:
            seen = view.of(case)
            held = zip(score.signals, seen.truths(conditions), strict=True)
            signals = [signal.id for signal, holds in held if holds]
            scores[score.id] = {"total": seen.total(score.total), "signals": signals}
        plan = self._plan
        return {
            "shadow_matches": [rule.id for rule in plan.shadow_rules if rule.id in matches],
            "undecided_shadow_rules": [x.id for x in plan.shadow_rules if x.id in undecided],
            "scores": scores,
            "signal_points": {s.id: {x.id: x.points.value for x in s.signals} for s in plan.scores},
        }
