"""Finds the cases that match a condition, and remembers its parts for the next that is like it."""

import operator
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import compress
from typing import Any

from playbook_runtime.expressions.builtins import function
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.interpreter import Truth, signals_of
from playbook_runtime.expressions.tree import TRUE, Expr
from playbookc.measure.learning.evidence import CaseWithEvidence
from playbookc.measure.learning.sets import flags_of, set_of

_ORDERINGS = ("lt", "le", "gt", "ge")


class Matcher:
    """Evaluates over cases that are held in memory."""

    def __init__(self, cases: Sequence[CaseWithEvidence]) -> None:
        self._cases = cases
        self._everyone = (1 << len(cases)) - 1
        self._gaps = frozenset().union(*[case.unavailable.keys() for case in cases])
        self.matches = lru_cache(maxsize=20_000)(self._matches)
        self._values = lru_cache(maxsize=64)(self._evaluate)

    def seen_values(self, node: Expr, many_rows: Sequence[str]) -> list[Any]:
        """Return a value's instances, in order: one for each case, or each row of its query."""
        found = []
        for case in (each for each in self._cases if node.reads.isdisjoint(each.unavailable)):
            picks = [{query: row} for query in many_rows for row in case.rows[query]]
            value = case.interpreter().value
            found += [value(node, picked) for picked in (picks if many_rows else [{}])]
        return sorted([value for value in found if value is not None])

    def _matches(self, node: Expr) -> int:
        if node.reads & self._gaps:
            return set_of(case.interpreter().truth(node) is Truth.TRUE for case in self._cases)
        if node.op in ("and", "or"):
            join = operator.and_ if node.op == "and" else operator.or_
            return reduce(join, map(self.matches, node.args))
        if node.op == "not":
            return self._everyone & ~self.matches(node.args[0])
        if node.op == "test" and node.args[0].op in _ORDERINGS:
            holds, sides = getattr(operator, node.args[0].op), map(self._values, node.args[0].args)
            pairs = zip(*sides, strict=True)
            passed = set_of([a is not None and b is not None and holds(a, b) for a, b in pairs])
            return reduce(operator.and_, map(self._with_row, node.needs_row), passed)
        return set_of(self._values(node))

    def _with_row(self, query: str) -> int:
        return self.matches(Expr("any", "boolean", (TRUE,), query))

    def _evaluate(self, node: Expr) -> list[Any]:
        if node.op == "const":
            return [node.value] * len(self._cases)
        if node.op == "score":
            # Few cases differ in which signals hold, so each sum is worked out once.
            terms = signals_of(node)
            flags = [flags_of(self.matches(x.args[0]), len(self._cases)) for x in terms]
            patterns, points = list(zip(*flags, strict=True)), [x.args[1].value for x in terms]
            totals = {x: function("sum")(list(compress(points, x))) for x in set(patterns)}
            return list(map(totals.__getitem__, patterns))
        evaluate = compile_values([node])
        return [evaluate(case.rows, case.inputs, case.now)[0] for case in self._cases]
