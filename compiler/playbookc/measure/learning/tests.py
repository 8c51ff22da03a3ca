"""The tests that a learned rule may be made of, each with the cases that pass it."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache, reduce
from itertools import accumulate
from math import inf
from operator import or_
from typing import Any

from playbook_grammar.printer import quote
from playbookc.measure.learning.rounding import AGES, Number, cuts, roughness, spelt
from playbookc.measure.learning.sets import members, set_at, set_from_bytes, set_of

FEWEST_CASES = 3  # that have a word or a category, for it to be tried
LONGEST_LIST = 10
_MOST_CUTS = _NO_RANK = 255  # so that a byte says where a value lies
_FACTORS = (
    0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6,
    1.8, 2, 2.2, 2.4, 2.5, 2.6, 2.8, 3, 3.2, 3.5, 4, 4.5, 5, 6, 7, 8, 10, 15, 20, 30, 50, 100,
)  # fmt: skip
# A quotient is rounded, so one that is this near to a factor is taken to equal it.
_JUST_ABOVE, _JUST_BELOW = ([x * (1 + side * 1e-10) for x in _FACTORS] for side in (1, -1))
_ENOUGH_VALUES = 20_000
_MOST_ENTRIES = 5000


@dataclass(eq=False, slots=True)
class Test:
    """`opposite` holds for the other cases, less any that lack the value. `cost` is 1 if plain."""

    text: str
    cases: int
    subject: str
    opposite: "Test | None" = None
    cost: float = 1.0
    may_stand: bool = True  # in a rule, and not only on the way to one
    listed: "tuple[Entries, tuple[Any, ...]] | None" = None  # the entries that it asks for
    cut: "tuple[Scale, int, bool] | None" = None  # its scale, its position there, and if it is `>=`


def paired(first: Test, second: Test) -> Test:
    """Make two tests each other's opposite, and return the first."""
    first.opposite, second.opposite = second, first
    return first


class Scale:
    """The thresholds of one number or duration. A test is only built once it is wanted.

    `at_least_one` spells `>= 1` and `< 1`, if there is a plainer way.
    """

    def __init__(
        self,
        subject: str,
        values: Sequence[Any],
        cost: float = 1.0,
        at_least_one: tuple[str, str] | None = None,
    ) -> None:
        self.subject, self._cost, self._at_least_one = subject, cost, at_least_one
        some = values[:: len(values) // _ENOUGH_VALUES + 1]
        # Of a few different values, each one gets a threshold, however rare it is.
        distinct = set(values) - {None} if len(set(some)) < len(some) / 2 else None
        if distinct is not None and len(distinct) <= _MOST_CUTS:
            ordered = sorted(distinct)
        else:
            known = [x for x in values if x is not None]
            ordered = sorted(known[:: len(known) // _ENOUGH_VALUES + 1])
        self.cuts: Sequence[Number] = []
        if ordered and isinstance(ordered[0], timedelta):
            self.cuts = [each for each in AGES if ordered[0] < each <= ordered[-1]]
        elif ordered:
            self.cuts = cuts(ordered, _MOST_CUTS)
        if distinct is not None:
            ranks = {x: bisect_right(self.cuts, x) for x in distinct} | {None: _NO_RANK}
            self._ranks = bytes(map(ranks.__getitem__, values))
        else:
            marks = self.cuts
            self._ranks = bytes([_NO_RANK if x is None else bisect_right(marks, x) for x in values])
        self._tests: dict[int, Test] = {}
        # A cut between zero and the least amount above it only asks if there is any.
        self._above_zero = None
        if ordered and isinstance(ordered[-1], float) and ordered[-1] > 0:
            at = bisect_right(ordered, 0)
            rank = bisect_right(self.cuts, 0)
            if at and ordered[at - 1] == 0 and bisect_right(self.cuts, ordered[at]) != rank:
                self._above_zero = rank

    def best_cut(self, wanted: int) -> int:
        """Return the position of the cut that best parts these cases from the others."""
        inside = Counter(map(self._ranks.__getitem__, members(wanted)))
        size, rest = inside.total(), len(self._ranks) - inside.total()
        gaps = accumulate(
            inside[rank] / size - (self._ranks.count(rank) - inside[rank]) / rest
            for rank in range(len(self.cuts))
        )
        return max(enumerate(gaps), key=lambda pair: abs(pair[1]))[0]

    def test(self, position: int, at_least: bool = True) -> Test:
        """Return `subject >= cut`, or `subject < cut`."""
        if position not in self._tests:
            texts, cost = self._spell(position)
            sides = zip(texts, self._sides(position), (True, False), strict=True)
            self._tests[position] = paired(
                *[
                    Test(text, cases, self.subject, cost=cost, cut=(self, position, is_high))
                    for text, cases, is_high in sides
                ]
            )
        test = self._tests[position]
        return test if at_least else test.opposite or test

    def _spell(self, position: int) -> tuple[tuple[str, str], float]:
        """Return a test and its opposite, and their cost."""
        cut, subject = self.cuts[position], self.subject
        if cut == 1 and self._at_least_one:
            return self._at_least_one, self._cost - 0.05
        cut, ops = (0, (">", "<=")) if position == self._above_zero else (cut, (">=", "<"))
        holds, fails = (f"{subject} {op} {spelt(cut)}" for op in ops)
        return (holds, fails), self._cost + roughness(cut) / 20

    def _sides(self, position: int) -> tuple[int, int]:
        return _parted(self._ranks, position)


class Multiples(Scale):
    """The tests `value > 3 * measure`, for round factors. A measure may be zero or negative."""

    def __init__(
        self, name: str, values: Sequence[Any], measure: str, measures: Sequence[Any], cost: float
    ) -> None:
        super().__init__(f"{name} / {measure}", (), cost)
        self._name, self._measure, self.cuts = name, measure, _FACTORS
        # A case's rank is the number of factors at which its value is above the multiple.
        self._ranks = bytes(
            [
                _NO_RANK
                if x is None or size is None or size < 0
                else bisect_left(_JUST_ABOVE, x / size if size else inf if x > 0 else 0)
                for x, size in zip(values, measures, strict=True)
            ]
        )
        # With a negative measure, a larger factor lets more cases through, and not fewer.
        self._reversed = b""
        if min(filter(None, measures), default=0) < 0:
            self._reversed = bytes(
                _NO_RANK
                if x is None or size is None or size >= 0
                else bisect_right(_JUST_BELOW, x / size)
                for x, size in zip(values, measures, strict=True)
            )

    def _spell(self, position: int) -> tuple[tuple[str, str], float]:
        factor = self.cuts[position]
        multiple = self._measure if factor == 1 else f"{spelt(factor)} * {self._measure}"
        texts = f"{self._name} > {multiple}", f"{self._name} <= {multiple}"
        return texts, self._cost + roughness(factor) / 20

    def _sides(self, position: int) -> tuple[int, int]:
        above, others = _parted(self._ranks, position)
        more_others, more_above = _parted(self._reversed, position)
        return above | more_above, others | more_others


def _parted(ranks: bytes, position: int) -> tuple[int, int]:
    """Return the cases whose rank is above a position, and the others that have a rank."""
    below, above = position + 1, _NO_RANK - 1 - position
    high = set_from_bytes(ranks, b"0" * below + b"1" * above + b"0")
    return high, _ranked(ranks) ^ high


@lru_cache(maxsize=256)
def _ranked(ranks: bytes) -> int:
    return set_from_bytes(ranks, b"1" * _NO_RANK + b"0")


@dataclass(eq=False)
class Entries:
    """The categories of a column, or the words of a text. Any list of them is one test.

    `spell` gives a test and its opposite. `present` is the cases for which the opposite can hold.
    """

    subject: str
    cases: dict[Any, int]
    spell: Callable[[Sequence[Any]], tuple[str, str]]
    present: int
    are_words: bool = False
    cost: float = 1.0  # of one entry
    _tests: dict[tuple[Any, ...], Test] = field(default_factory=dict)

    def test(self, entries: Iterable[Any]) -> Test:
        """Return the test for any of these."""
        key = tuple(sorted(entries))
        if key not in self._tests:
            cases = reduce(or_, [self.cases[entry] for entry in key])
            (holds, fails), cost = self.spell(key), self.cost + (len(key) - 1) / 2
            # That a word is missing is seldom a reason, and most often an accident of the data.
            self._tests[key] = paired(
                Test(holds, cases, self.subject, cost=cost, listed=(self, key)),
                Test(fails, self.present & ~cases, self.subject, None, cost, not self.are_words),
            )
        return self._tests[key]


@dataclass
class Tests:
    """Everything that the search may try. None of it was chosen by looking at a label."""

    plain: list[Test] = field(default_factory=list)
    scales: list[Scale] = field(default_factory=list)
    entries: list[Entries] = field(default_factory=list)

    def without(self, subjects: Collection[str]) -> "Tests":
        """Return the tests of all other subjects."""
        return Tests(
            [each for each in self.plain if each.subject not in subjects],
            [each for each in self.scales if each.subject not in subjects],
            [each for each in self.entries if each.subject not in subjects],
        )

    def add_flag(
        self,
        subject: str,
        texts: tuple[str, str],
        flags: Iterable[object],
        present: int,
        cost: float = 1.0,
    ) -> Test:
        """Add a test and its opposite, which holds for the rest of `present`. Return that."""
        cases = set_of(flags) & present
        opposite = Test(texts[1], present & ~cases, subject, cost=cost)
        if cases not in (0, present):
            self.plain.append(paired(Test(texts[0], cases, subject, cost=cost), opposite))
        return opposite

    def add_categories(
        self, subject: str, values: Sequence[Any], present: int, cost: float = 1.0
    ) -> None:
        """Add `==`, `in` and their opposites, for text or for whole numbers that are codes."""

        def spell(entries: Sequence[Any]) -> tuple[str, str]:
            if len(entries) == 1:
                return f"{subject} == {listed(entries)}", f"{subject} != {listed(entries)}"
            return f"{subject} in {listed(entries)}", f"{subject} not in {listed(entries)}"

        plain = {value: [value] if is_plain(value) else [] for value in set(values)}
        each = map(plain.__getitem__, values)
        self.entries.append(
            Entries(subject, common_entries(each, len(values)), spell, present, cost=cost)
        )


def is_plain(value: object) -> bool:
    """Say whether a category can be written in a rule so that a reader sees all of it."""
    if isinstance(value, str):
        return value.isprintable() and "\\" not in value and len(value) <= 80
    return value is not None


def listed(entries: Sequence[Any]) -> str:
    """Return one entry as a literal, or several as a list."""
    texts = [quote(each) if isinstance(each, str) else str(each) for each in entries]
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"


def common_entries(each_case: Iterator[Iterable[Any]], size: int) -> dict[Any, int]:
    """Return the cases that have each of the commonest entries, given each case's own."""
    found: dict[Any, list[int]] = defaultdict(list)
    for position, entries in enumerate(each_case):
        for entry in entries:
            found[entry].append(position)
    common = [entry for entry, positions in found.items() if len(positions) >= FEWEST_CASES]
    common.sort(key=lambda entry: (-len(found[entry]), entry))
    return {entry: set_at(found[entry], size) for entry in common[:_MOST_ENTRIES]}
