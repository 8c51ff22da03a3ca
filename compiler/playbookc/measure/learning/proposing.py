"""Proposes many rules, good and bad, for the selection to choose among.

Every node of a decision tree is a rule. So is each step of a search that covers the wanted cases
one rule at a time, which finds the small groups that a tree passes over.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from heapq import heappop, heappush, nlargest
from itertools import accumulate
from math import log, log2
from operator import and_
from typing import Any, NamedTuple

from playbookc.measure.learning.tests import LONGEST_LIST, Entries, Test, Tests

_FIRST_CUTS = 8  # of a scale, tried before those near the best one
_TRIED_ENTRIES = 60  # of a column, as a part of a rule
_OFFERED_ENTRIES = 200  # of a column, as a rule by themselves
_SPLITS = 30  # of a tree


class Rule(NamedTuple):
    """Tests that must all hold, and the cases for which they do."""

    tests: tuple[Test, ...]
    cases: int

    @property
    def text(self) -> str:
        return " and ".join(test.text for test in self.tests)

    @property
    def cost(self) -> float:
        """How much there is to read in it, and to get wrong by chance."""
        return sum(test.cost for test in self.tests)


class Proposer:
    """Sees only the labels of its own cases: those that should match, and those that should not."""

    def __init__(
        self, tests: Tests, wanted: int, others: int, most_tests: int, price: float
    ) -> None:
        self._wanted, self._others, self._most_tests = wanted, others, most_tests
        self._price = price
        self._rules: dict[int, Rule] = {}
        self._fewest = max(3, wanted.bit_count() // 500)
        self._tests = list(tests.plain)
        for scale in tests.scales:
            stride = _stride(len(scale.cuts))
            self._tests += map(
                scale.test,
                sorted({0, *range(stride // 2, len(scale.cuts), stride)})[: len(scale.cuts)],
            )
        for entries in tests.entries:
            self._tests += self._telling(entries)
        seen = wanted | others
        # Where some cases lack a value, a test and its opposite part the cases in different ways.
        self._tests += [
            x.opposite for x in self._tests if x.opposite and seen & ~(x.cases | x.opposite.cases)
        ]
        self._wanted_of = [test.cases & wanted for test in self._tests]

    def propose(self, most_rules: int) -> list[Rule]:
        """Return rules of which no two match the same cases."""
        balance = self._wanted.bit_count() / self._others.bit_count()
        for weight in (balance, 1, 4):
            self._grow_tree(weight)
        self._cover(most_rules)
        return list(self._rules.values())

    def _telling(self, entries: Entries) -> list[Test]:
        """Return tests of the entries that say most about the label, and of lists of them."""
        wanted, others = self._wanted.bit_count(), self._others.bit_count()
        counts = {entry: self._count(cases) for entry, cases in entries.cases.items()}
        best = nlargest(_TRIED_ENTRIES, counts, lambda x: _purity(*counts[x], wanted, others))
        tests = [entries.test([entry]) for entry in best]
        left, price = self._wanted | self._others, self._price
        best = nlargest(_OFFERED_ENTRIES, counts, lambda x: counts[x][0] - price / 2 * counts[x][1])
        for entry in best:
            self._keep((entries.test([entry]),), entries.cases[entry] & left)
        luck = log(len(counts) + 1)  # the surprise of the best entry, if none meant anything
        # A category that is only likelier than the rest may still be a good first test.
        prices = [2 * self._price] if entries.are_words else [2 * self._price, wanted / others]
        for price in prices:
            chosen, left = list[Any](), self._wanted | self._others
            useful = [x for x, (right, wrong) in counts.items() if right > price * (wrong + 0.3)]
            while useful and len(chosen) < LONGEST_LIST:
                gains = {x: self._worth(entries.cases[x] & left, price) for x in useful}
                base = ((left & self._wanted).bit_count() + 1) / (left.bit_count() + 2)
                if useful := [
                    x
                    for x in useful
                    if gains[x] >= self._fewest
                    and surprise(*self._count(entries.cases[x] & left), base) > luck
                ]:
                    chosen.append(max(useful, key=gains.__getitem__))
                    left &= ~entries.cases[chosen[-1]]
                    tests.append(entries.test(chosen))
        return list(dict.fromkeys(tests))

    def _count(self, cases: int) -> tuple[int, int]:
        return (cases & self._wanted).bit_count(), (cases & self._others).bit_count()

    def _worth(self, cases: int, price: float) -> float:
        return (cases & self._wanted).bit_count() - price * (cases & self._others).bit_count()

    def _counts(self, cases: int) -> Iterable[tuple[Test, int, int]]:
        """Yield each test, with how many wanted and other cases of these pass it."""
        others = cases & self._others
        rights = [(cases & each).bit_count() for each in self._wanted_of]
        wrongs = [(others & test.cases).bit_count() for test in self._tests]
        return zip(self._tests, rights, wrongs, strict=True)

    def _grow_tree(self, weight: float) -> None:
        """Split the leaf that gains most, again and again. `weight` is that of an unwanted case."""
        leaves: list[tuple[float, int, Rule, Test]] = []
        order = 0
        fresh = [Rule((), self._wanted | self._others)]
        for _ in range(_SPLITS):
            for leaf in fresh:
                if split := self._best_split(leaf.cases, weight):
                    heappush(leaves, (-split[0], order := order + 1, leaf, split[1]))
            if not leaves:
                return
            *_, leaf, test = heappop(leaves)
            fresh = [
                Rule((*leaf.tests, x), leaf.cases & x.cases) for x in (test, test.opposite) if x
            ]
            for leaf in fresh:
                self._offer(leaf.tests)

    def _best_split(self, cases: int, weight: float) -> tuple[float, Test] | None:
        wanted, others = self._count(cases)
        if wanted < self._fewest or not others:
            return None
        size = wanted + others * weight

        def gain(right: int, wrong: int) -> float:
            passed = right + wrong * weight
            if not self._fewest <= right + wrong <= wanted + others - self._fewest:
                return 0
            return (right * size - wanted * passed) ** 2 / (passed * (size - passed) * size)

        scored = [
            (gain(right, wrong) / test.cost**0.1, test)
            for test, right, wrong in self._counts(cases)
        ]
        best = self._best_near([x for _, x in nlargest(2, scored, _first)], cases, gain)
        return best if best and best[0] > 0 else None

    def _cover(self, most_rules: int) -> None:
        left = self._wanted | self._others
        for _ in range(most_rules):
            steps = [Rule((), left)]
            while len(steps) <= self._most_tests and (test := self._best_step(steps[-1].cases)):
                steps.append(Rule((*steps[-1].tests, test), steps[-1].cases & test.cases))
                self._offer(steps[-1].tests)
            if len(steps) == 1:
                return
            best = max(steps[1:], key=lambda x: self._worth(x.cases, self._price))
            left &= ~(best.cases & self._wanted)

    def _best_step(self, cases: int) -> Test | None:
        """Return the test with the most information gain, as Quinlan's FOIL measures it."""
        wanted, others = self._count(cases)
        if wanted < self._fewest or not others:
            return None
        before = log2(wanted / (wanted + others))

        def gain(right: int, wrong: int) -> float:
            return (
                right * (log2(right / (right + wrong + 1)) - before) if right >= self._fewest else 0
            )

        scored = []
        for test, right, wrong in self._counts(cases):
            scored += [
                (gain(right, wrong), test),
                (gain(wanted - right, others - wrong), test.opposite),
            ]
        best = self._best_near([x for _, x in nlargest(3, scored, _first) if x], cases, gain)
        return best[1] if best and best[0] > 0 else None

    def _best_near(
        self, tests: list[Test], cases: int, gain: Callable[[int, int], float]
    ) -> tuple[float, Test] | None:
        """Return the best of these tests and its score, once each has moved to its best cut."""

        def score(test: Test) -> float:
            return gain(*self._count(cases & test.cases)) / float(test.cost**0.1)

        moved = [_moved(test, score) for test in tests]
        return max(((score(test), test) for test in moved), key=_first, default=None)

    def _offer(self, tests: Sequence[Test]) -> None:
        """Keep the rule if it is short enough, and what is left as its weakest tests go."""
        tests = [test for test in tests if test.may_stand]
        while tests:
            before = list(
                accumulate([x.cases for x in tests], and_, initial=self._wanted | self._others)
            )
            after, worths = -1, []
            for test, cases in zip(reversed(tests), reversed(before[:-1]), strict=True):
                worth = self._worth(cases & after, self._price) + test.cost / 100
                worths.append((cases & after == before[-1], worth, test))
                after &= test.cases
            is_idle, _, weakest = max(worths, key=lambda each: each[:2])
            # A list that is a whole rule is left to the selection, which builds a better one.
            is_list = len(tests) == 1 and weakest.listed and len(weakest.listed[1]) > 1
            if len(tests) <= self._most_tests and not is_idle and not is_list:
                self._keep(tuple(tests), before[-1])
            tests = [test for test in tests if test is not weakest]

    def _keep(self, tests: tuple[Test, ...], seen: int) -> None:
        right, wrong = self._count(seen)
        if right >= self._fewest and right > wrong * self._price / 8:
            rule, known = rule_of(tests), self._rules.get(seen)
            if known is None or rule.cost < known.cost:
                self._rules[seen] = rule


def rule_of(tests: Sequence[Test]) -> Rule:
    """Return the rule that these tests make."""
    return Rule(tuple(tests), reduce(and_, [test.cases for test in tests]))


def surprise(right: int, wrong: int, base: float) -> float:
    """Return the log of how much likelier these hits are at their own rate than at `base`."""
    if (rate := right / (right + wrong)) <= base:
        return 0
    return right * log(rate / base) + (wrong * log((1 - rate) / (1 - base)) if wrong else 0)


def _moved(test: Test, score: Callable[[Test], float]) -> Test:
    """Move a threshold to where it scores best, in ever smaller steps."""
    step = _stride(len(test.cut[0].cuts)) if test.cut else 1
    while test.cut and step > 1:
        step = -(-step // 2)
        scale, position, at_least = test.cut
        # The last step looks a little further, where a rounder number may do as well.
        reach = (-step, step) if step > 1 else range(-3, 4)
        near = [position + x for x in reach if 0 <= position + x < len(scale.cuts)]
        test = max([test, *(scale.test(x, at_least) for x in near)], key=score)
    return test


def _stride(cuts: int) -> int:
    return max(1, -(-cuts // _FIRST_CUTS))


def _purity(right: int, wrong: int, wanted: int, others: int) -> float:
    passed, size = right + wrong, wanted + others
    return (right * size - wanted * passed) ** 2 / (passed * (size - passed) or 1)


def _first(pair: tuple[float, Any]) -> float:
    return pair[0]
