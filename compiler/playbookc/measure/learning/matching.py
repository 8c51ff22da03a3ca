"""Finds the cases that a condition matches, and works out each of its parts only once."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import compress
from typing import Any

from playbook_runtime.expressions.builtins import function
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.interpreter import Truth, signals_of
from playbook_runtime.expressions.tree import TRUE, Expr
from playbookc.measure.learning.history import History
from playbookc.measure.learning.sets import flags_of, set_of
from playbookc.measure.learning.totals import TYPES

_ORDERINGS = ("lt", "le", "gt", "ge")
_ARITHMETIC = ("add", "sub", "mul", "div")
_MOST_TOTALS = 200  # of histories, that are held for every case


class Matcher:
    """Evaluates over the cases of a search."""

    def __init__(self, history: History) -> None:
        self._history, self._cases = history, (cases := history.cases)
        self._totals: dict[Expr, Sequence[Any]] = {}
        self._everyone = (1 << len(cases)) - 1
        self._gaps = frozenset().union(*[case.unavailable.keys() for case in cases])
        self.matches = lru_cache(maxsize=20_000)(self._matches)
        self._values = lru_cache(maxsize=64)(self._evaluate)

    def seen_values(self, node: Expr, many_rows: Sequence[str]) -> list[Any]:
        """Return a value's instances, in order: one for each case, or each row of its query."""
        found, cases = list[Any](), self._cases
        if node.reads & self._history.histories:
            if not many_rows and node.type in TYPES:
                return sorted([value for value in self._values(node) if value is not None])
            cases = self._history.examples
        for case in (each for each in cases if node.reads.isdisjoint(each.unavailable)):
            picks = [{query: row} for query in many_rows for row in case.rows[query]]
            value = case.interpreter().value
            found += [value(node, picked) for picked in (picks if many_rows else [{}])]
        return sorted([value for value in found if value is not None])

    def prepare(self, conditions: Iterable[Expr]) -> None:
        """Fetch what these read of histories, all at once, which is quicker than one by one."""
        needed = dict.fromkeys(x for each in conditions for x in self._totals_in(each))
        self._fetch([x for x in needed if x not in self._totals][:_MOST_TOTALS])

    def _totals_in(self, node: Expr) -> Iterator[Expr]:
        if not node.reads & self._history.histories:
            return
        if not (parts := _parts(node)):
            yield node
        for part in parts:
            yield from self._totals_in(part)

    def _matches(self, node: Expr) -> int:
        if node.reads & self._gaps:
            if node.reads & self._history.histories:
                return set_of(self._total(node))
            return set_of(case.interpreter().truth(node) is Truth.TRUE for case in self._cases)
        if node.op in ("and", "or"):
            join = operator.and_ if node.op == "and" else operator.or_
            return reduce(join, map(self.matches, node.args))
        if node.op == "not":
            return self._everyone & ~self.matches(node.args[0])
        if node.op == "test" and (parts := _parts(node)):
            holds, sides = getattr(operator, node.args[0].op), map(self._values, parts)
            pairs = zip(*sides, strict=True)
            passed = set_of([a is not None and b is not None and holds(a, b) for a, b in pairs])
            return reduce(operator.and_, map(self._with_row, node.needs_row), passed)
        return set_of(self._values(node))

    def _with_row(self, query: str) -> int:
        return self.matches(Expr("any", "boolean", (TRUE,), query))

    def _evaluate(self, node: Expr) -> Sequence[Any]:
        if node.op == "const":
            return [node.value] * len(self._cases)
        if node.op == "score":
            # Few cases differ in which signals hold, so each sum is worked out once.
            terms = signals_of(node)
            flags = [flags_of(self.matches(x.args[0]), len(self._cases)) for x in terms]
            patterns, points = list(zip(*flags, strict=True)), [x.args[1].value for x in terms]
            totals = {x: function("sum")(list(compress(points, x))) for x in set(patterns)}
            return list(map(totals.__getitem__, patterns))
        if not node.reads & self._history.histories:
            return next(self._history.values([node]))
        if not (parts := _parts(node)):
            return self._total(node)
        leaves = [Expr("input", x.type, value=name) for name, x in zip("ab", parts, strict=True)]
        evaluate = compile_values([Expr(node.op, node.type, tuple(leaves))])
        rows = zip(self._cases, *map(self._values, parts), strict=True)
        return [evaluate({}, {"a": a, "b": b}, case.now)[0] for case, a, b in rows]

    def _total(self, node: Expr) -> Sequence[Any]:
        if node not in self._totals:
            self._fetch([node])
        return self._totals[node]

    def _fetch(self, new: list[Expr]) -> None:
        for old in list(self._totals)[: max(0, len(self._totals) + len(new) - _MOST_TOTALS)]:
            del self._totals[old]
        self._totals.update(zip(new, self._history.values(new), strict=True))


def _parts(node: Expr) -> Sequence[Expr]:
    """Return the parts that a node's values are worked out from, or none if it is taken whole."""
    if node.op in ("and", "or", "not"):
        return node.args
    if node.op == "score":
        return [signal.args[0] for signal in signals_of(node)]
    is_ordering = node.op == "test" and node.args[0].op in _ORDERINGS
    parts = node.args[0].args if is_ordering else node.args if node.op in _ARITHMETIC else ()
    return parts if all(x.type in TYPES for x in parts) else ()
