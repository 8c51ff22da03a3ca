"""Moves a rule's numbers, one at a time, to the most recall at each level of precision."""

import operator
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache, lru_cache, partial, reduce
from itertools import compress
from typing import Any, NamedTuple

from playbook_compiler.checker.scope import ERROR, Scope
from playbook_runtime.expressions.builtins import function
from playbook_runtime.expressions.codegen import compile_values
from playbook_runtime.expressions.interpreter import Truth, signals_of
from playbook_runtime.expressions.tree import TRUE, Expr
from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.learning.evidence import CaseWithEvidence
from playbookc.measure.learning.folds import Fold, Judge, Tally
from playbookc.measure.learning.numbers import Movable, Numbers, Setting
from playbookc.measure.learning.rounding import DURATIONS, Number, cuts, ladder, roughness
from playbookc.measure.learning.sets import flags_of, set_of

_ORDERINGS = ("lt", "le", "gt", "ge")
_MOST_CUTS = 200
_FIRST_TRIES = 16  # of a number's values, before those near the best
_PASSES = 4
_PRICES = (0.25, 1, 4, 16, 64)  # of a false alarm, in wanted cases
_CURVE = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1)
_STRICTER = (1, 0.9, 0.8, 0.65, 0.5, 0.3, 0)  # shares of the false alarms that the target allows
_FOR_ROUNDNESS = 0.01  # of the right hits: what a rounder number may lose, or add in wrong ones
_MARGIN = 0.25  # standard errors above the target: small, as a few numbers fit little noise
_Score = Callable[[Setting], tuple[Any, ...]]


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


class Tuned(NamedTuple):
    """`setting` and `curve` are chosen on all the cases. `tally` is of unseen ones."""

    setting: Setting
    tally: Tally
    curve: list[Setting]


class Tuner:
    """Evaluates each setting once, whichever fold or level asks."""

    def __init__(self, numbers: Numbers, scope: Scope, matcher: Matcher, judge: Judge) -> None:
        self._numbers, self._matcher, self._judge = numbers, matcher, judge
        self._choices = [self._choices_of(each, scope) for each in numbers.each]
        self.hits = cache(self._hits)

    def tune(self, folds: list[Fold], target: float, progress: Progress) -> Tuned:
        """Aim at the target, or as far above it as unseen cases show to be needed."""
        judge, levels = self._judge, [1 - (1 - target) * share for share in _STRICTER]
        fitted = []
        for done, fold in enumerate(folds):
            progress("Tuning", done, len(folds) + 1)
            fitted.append(self._fit(fold.seen, levels))
        tallies = [
            judge.tally((self.hits(x), fold.unseen) for x, fold in zip(level, folds, strict=True))
            for level in zip(*fitted, strict=True)
        ]
        level = judge.best_level(tallies, target, _MARGIN)
        progress("Tuning", len(folds), len(folds) + 1)
        chosen, *curve = self._fit(judge.everyone, [levels[level], *_CURVE])
        return Tuned(chosen, tallies[level], list(dict.fromkeys([chosen, *curve])))

    def _fit(self, seen: int, levels: Sequence[float]) -> list[Setting]:
        judge, tallies = self._judge, dict[Setting, Tally]()

        def tally(setting: Setting) -> Tally:
            if setting not in tallies:
                tallies[setting] = judge.tally([(self.hits(setting), seen)])
            return tallies[setting]

        def worth(price: float, setting: Setting) -> tuple[float]:
            return (tally(setting).right - price * judge.weight * tally(setting).wrong,)

        def standing(level: float, setting: Setting) -> tuple[bool, float, int]:
            found = tally(setting)
            # Out of reach, the best is the surest, and not a few lucky hits.
            is_met = judge.precision(found) >= level - 1e-9 and found.right >= 5
            return is_met, found.right if is_met else judge.precision(found, 1.96), -found.wrong

        def plainness(level: float, best: Tally, setting: Setting) -> tuple[Any, ...]:
            (is_met, *rest), found = standing(level, setting), tally(setting)
            loss = max(best.right - found.right, (found.wrong - best.wrong) * judge.weight)
            moved = zip(setting, self._numbers.start, strict=True)
            rough = sum(roughness(new) + 0.01 for new, old in moved if new != old)
            is_near = is_met and loss <= _FOR_ROUNDNESS * best.right
            return is_met, is_near, -rough if is_near else 0, *rest, -rough

        # A price lets one number loosen while another tightens, which a hard limit would block.
        setting = self._numbers.start
        for price in (*_PRICES, *reversed(_PRICES[:-1])):
            setting = self._climb(
                max(setting, self._numbers.start, key=partial(worth, price)), partial(worth, price)
            )
        found = []
        for level in levels:
            score = partial(standing, level)
            best = self._climb(max(tallies, key=score), score)
            plain = partial(plainness, level, tally(best))
            found.append(self._climb(max(tallies, key=plain), plain))
        return found

    def _climb(self, setting: Setting, score: _Score) -> Setting:
        for _ in range(_PASSES):
            before = setting
            for position, choices in enumerate(self._choices):
                options = [(*setting[:position], x, *setting[position + 1 :]) for x in choices]
                stride = len(options) // _FIRST_TRIES + 1
                here = options.index(setting)
                best = max(
                    [here, *range(0, len(options), stride)], key=lambda at: score(options[at])
                )
                near = [options[max(0, at - stride) : at + stride + 1] for at in (best, here)]
                setting = max([setting, *near[0], *near[1]], key=score)
            if setting == before:
                break
        return setting

    def _hits(self, setting: Setting) -> int:
        condition = self._numbers.condition(setting)
        return 0 if condition is ERROR else self._matcher.matches(condition)

    def _choices_of(self, movable: Movable, scope: Scope) -> list[Any]:
        value = movable.value
        if isinstance(value, timedelta):
            sign = -1 if value < timedelta() else 1
            return sorted({value, *(sign * each for each in DURATIONS[1:])})
        found: set[Number] = {value}
        if movable.compared and (other := self._numbers.compared(movable)) is not ERROR:
            seen = self._matcher.seen_values(other, scope.many_rows(other))
            found.update(cuts(seen, _MOST_CUTS, with_low=movable.compared[2]))
            is_whole = other.type == "integer"
            found.update(x for x in ladder(value) if x == int(x) or not is_whole)
        else:
            is_whole = movable.node is None and isinstance(value, int)
            found.update(x for x in ladder(value) if x == int(x) or not is_whole)
            if movable.node is None:
                found.add(0)
        return sorted(found)
