"""Counts a set of hits against the labels, and picks a level of strictness by unseen cases."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from playbookc.measure.learning.history import History
from playbookc.measure.learning.sets import set_of
from playbookc.reports.figures import wilson
from playbookc.reports.rule_search import Estimate

_FEWEST_RIGHT = 10
_UNSAFE = 0.88  # what recall counts for, at a precision that is only just enough
_BEYOND_CHANCE = 3.5  # standard errors: high, as the best of many levels is taken


class Tally(NamedTuple):
    """Hits that are right and wrong, out of so many wanted and other cases."""

    right: int
    wrong: int
    wanted: int
    others: int


class Judge:
    """Knows the labels. In a sample, it gives each figure as it would be over all cases."""

    def __init__(self, history: History) -> None:
        self.wanted = set_of(case.expected == history.label for case in history.cases)
        self.everyone = (1 << len(history.cases)) - 1
        self.weight: float = history.weight

    def tally(self, pairs: Iterable[tuple[int, int]]) -> Tally:
        """Add up some sets of hits, each within its own set of cases."""
        counts = [
            [
                (x & side).bit_count()
                for x in (hits & among, among)
                for side in (self.wanted, ~self.wanted)
            ]
            for hits, among in pairs
        ]
        return Tally(*map(sum, zip(*counts, strict=True)))

    def precision(self, tally: Tally, errors: float = 0) -> float:
        """Return the precision, less so many standard errors."""
        if not tally.right + tally.wrong:
            return 0.0
        low, high = wilson(tally.right, tally.right + tally.wrong, abs(errors))
        return self._overall(low if errors >= 0 else high)

    def estimate(self, tally: Tally) -> Estimate:
        """Return a tally as it is reported."""
        return Estimate(
            precision=self.precision(tally),
            recall=tally.right / tally.wanted if tally.wanted else 0.0,
            precision_low=self.precision(tally, 1.96),
            precision_high=self.precision(tally, -1.96),
            right=tally.right,
            wrong=tally.wrong,
            cases=tally.wanted + tally.others,
        )

    def base_rate(self, tally: Tally) -> float:
        """Return the precision of a rule that matches every case."""
        return self._overall(tally.wanted / (tally.wanted + tally.others))

    def beats_chance(self, tally: Tally) -> bool:
        """Say whether these hits are clearly better than cases taken at random."""
        is_better = self.precision(tally, _BEYOND_CHANCE) > self.base_rate(tally)
        return is_better and tally.right >= _FEWEST_RIGHT

    def best_level(self, tallies: Sequence[Tally], target: float, errors: float) -> int:
        """Return the level with the most recall that is precise enough, or else the surest.

        One that is not so many standard errors above the target must have clearly more recall.
        """
        worths = {
            level: (x.right * (1 if self.precision(x, errors) >= target else _UNSAFE), -x.wrong)
            for level, x in enumerate(tallies)
            if self.precision(x) >= target and x.right >= _FEWEST_RIGHT
        }
        if worths:
            return max(worths, key=worths.__getitem__)
        return max(range(len(tallies)), key=lambda level: self.precision(tallies[level], 1.96))

    def _overall(self, share: float) -> float:
        return share / (share + (1 - share) * self.weight)
