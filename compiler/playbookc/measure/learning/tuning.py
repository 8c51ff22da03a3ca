"""Moves a rule's numbers, one at a time, to the most recall at each level of precision."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache, partial
from typing import Any, NamedTuple

from playbook_compiler.checker.scope import ERROR, Scope
from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.learning.folds import Fold, Judge, Tally
from playbookc.measure.learning.matching import Matcher
from playbookc.measure.learning.numbers import Movable, Numbers, Setting
from playbookc.measure.learning.rounding import DURATIONS, Number, cuts, ladder, roughness

_MOST_CUTS = 200
_FIRST_TRIES = 16  # of a number's values, before those near the best
_PASSES = 4
_PRICES = (0.25, 1, 4, 16, 64)  # of a false alarm, in wanted cases
_CURVE = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1)
_STRICTER = (1, 0.9, 0.8, 0.65, 0.5, 0.3, 0)  # shares of the false alarms that the target allows
_FOR_ROUNDNESS = 0.01  # of the right hits: what a rounder number may lose, or add in wrong ones
_MARGIN = 0.25  # standard errors above the target: small, as a few numbers fit little noise
_Score = Callable[[Setting], tuple[Any, ...]]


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
        start = numbers.start
        near = [
            (*start[:at], x, *start[at + 1 :]) for at, xs in enumerate(self._choices) for x in xs
        ]
        matcher.prepare(x for x in map(numbers.condition, near) if x is not ERROR)

    def tune(self, folds: list[Fold], target: float, progress: Progress) -> Tuned:
        """Aim at the target, or as far above it as unseen cases show to be needed."""
        judge, levels = self._judge, [1 - (1 - target) * share for share in _STRICTER]
        fitted = []
        for done, fold in enumerate(folds):
            progress("Tuning", done, len(folds) + 1)
            fitted.append(self._fit(fold.seen, levels))
        tallies = [
            judge.unseen((self.hits(x), fold.unseen) for x, fold in zip(level, folds, strict=True))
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
