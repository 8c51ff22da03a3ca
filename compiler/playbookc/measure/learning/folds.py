"""Parts the cases into those that a search may see and those that judge it, and counts hits."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from hashlib import md5
from math import prod, sqrt
from typing import NamedTuple

from playbook_runtime.errors import PlaybookError
from playbook_runtime.values import NUMERIC
from playbookc.measure.learning.columns import AN_ID, Column, named
from playbookc.measure.learning.history import History
from playbookc.measure.learning.sets import members, set_of
from playbookc.reports.figures import wilson
from playbookc.reports.rule_search import Estimate

_PARTS = 5
_FEWEST = 5  # cases of each kind, on each side of a fold
_FEWEST_ENTITIES = 20
_FEWEST_RIGHT = 10
_UNSAFE = 0.88  # what recall counts for, at a precision that is only just enough
_BEYOND_CHANCE = 3.5  # standard errors: high, as the best of many levels is taken


class Fold(NamedTuple):
    """Two sets of cases, which share none."""

    seen: int
    unseen: int


class Folds(NamedTuple):
    """The last fold sees the most cases, and by time, is judged on the newest."""

    each: list[Fold]
    by_time: bool
    entity: str | None
    warnings: list[str]


def make_folds(
    history: History, columns: Sequence[Column], entity: str | None, wanted: int
) -> Folds:
    """Part the cases by time if they have a clock, and never put one entity on both sides.

    With histories, to see an entity again is the point, so only one that is named is kept apart.
    """
    if history.has_clock and history.histories and entity is None:
        each_case = [str(case.key) for case in history.cases]
        if folds := _usable(_by_time(history, each_case), wanted):
            return Folds(folds, True, None, [])
    entity, values = _entities(history, columns, entity)
    # Cases with the same inputs are about the same thing, whatever else is known.
    keys = [
        repr((tuple(case.inputs.values()), None) if value is None else (None, value))
        for case, value in zip(history.cases, values, strict=True)
    ]
    warnings = []
    if len(set(keys)) == len(keys) and (contents := _contents(columns)):
        keys = contents
        if (copies := len(keys) - len(set(keys))) > len(keys) / 5:
            warnings.append(
                f"{copies:,} cases have the same evidence as another; copies are kept on one side, "
                "but each counts, so the intervals are too narrow"
            )
    if history.has_clock:
        if folds := _usable(_by_time(history, keys), wanted):
            return Folds(folds, True, entity, warnings)
        warnings.append(
            "the cases cannot be parted by time with enough of each label on both sides, so the "
            "estimate does not show how the rules will do on later cases"
        )
    if len(folds := _usable(_by_entity(history, keys), wanted)) < _PARTS:
        what = f"`{entity}`" if entity else "the inputs"
        raise PlaybookError(f"too few labels: they belong to too few different values of {what}")
    return Folds(folds, False, entity, warnings)


def _entities(
    history: History, columns: Sequence[Column], name: str | None
) -> tuple[str | None, Sequence[Hashable]]:
    single = [each for each in columns if not each.many]
    if name is None:
        # Of the ids that come again, the one with the largest groups.
        groups = [
            (Counter(x.values), x) for x in single if x.left_out == AN_ID and x.type[-1] != "]"
        ]
        sizes = [
            ([n for value, n in counts.items() if value is not None], x) for counts, x in groups
        ]
        fitting = [
            (len(n) / sum(n), x) for n, x in sizes if len(n) >= _FEWEST_ENTITIES and max(n) > 1
        ]
        best = min(fitting, key=lambda pair: pair[0], default=(0, None))[1]
        return (best.text, best.values) if best else (None, [None] * len(history.cases))
    given = [each.strip() for each in history.source.cases.given_cases.names]
    found = [x for x in named("--entity", name, columns, given) if x.owner != name]
    for column in found:
        column.left_out = AN_ID
    if usable := [each for each in found if not each.many]:
        return usable[0].text, usable[0].values
    cells = history.source.column("--entity", name)
    return name, [cells[case.key] for case in history.cases]


def _contents(columns: Sequence[Column]) -> list[str] | None:
    """Return each case's own values, if they vary too much for two to be equal by chance."""
    kinds = ("string", *NUMERIC)
    own = [x.values for x in columns if not x.many and not x.left_out and x.type in kinds]
    contents = list(map(repr, zip(*own, strict=True)))
    possible, found = prod(len(set(values)) for values in own), len(set(contents))
    return contents if found >= 2 * _FEWEST_ENTITIES and possible >= found**1.8 else None


def _by_entity(history: History, keys: list[str]) -> list[Fold]:
    """Deal out the entities, those with the most wanted cases first, to keep the folds alike."""
    wanted = Counter(
        k for k, x in zip(keys, history.cases, strict=True) if x.expected == history.label
    )
    order = sorted(set(keys), key=lambda key: (-wanted[key], _draw(key)))
    parts = {key: position % _PARTS for position, key in enumerate(order)}
    unseen = [set_of(parts[key] == part for key in keys) for part in range(_PARTS)]
    return [Fold((1 << len(keys)) - 1 - each, each) for each in unseen]


def _by_time(history: History, keys: list[str]) -> list[Fold]:
    """Judge each of the last three fifths by what came before it."""
    times = [case.now for case in history.cases]
    ordered = sorted(times)
    starts = sorted({ordered[len(times) * part // _PARTS] for part in range(2, _PARTS)})
    folds = []
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        early = [time < start for time in times]
        late = [start <= time and (end is None or time < end) for time in times]
        before, after = ({k for k, x in zip(keys, s, strict=True) if x} for s in (early, late))
        # An entity with cases on both sides keeps those of one side only.
        judged = after - {key for key in before & after if _draw(key)[0] % 3}
        seen = set_of(x and key not in judged for x, key in zip(early, keys, strict=True))
        folds.append(
            Fold(seen, set_of(x and key in judged for x, key in zip(late, keys, strict=True)))
        )
    return folds


def _usable(folds: list[Fold], wanted: int) -> list[Fold]:
    def is_enough(cases: int, fewest: int) -> bool:
        return min((cases & wanted).bit_count(), (cases & ~wanted).bit_count()) >= fewest

    # A part with none of the label stays, since its false alarms count.
    usable = [x for x in folds if is_enough(x.seen, _FEWEST) and x.unseen]
    return (
        usable if folds[-1] in usable and is_enough(sum(x.unseen for x in usable), _FEWEST) else []
    )


def _draw(key: str) -> bytes:
    return md5(key.encode(errors="backslashreplace"), usedforsecurity=False).digest()


class Tally(NamedTuple):
    """Hits that are right and wrong, out of so many wanted and other cases."""

    right: int
    wrong: int
    wanted: int
    others: int
    burst: float = 1.0  # so many hits say only as much as one, as they share an entity


def _burst(right: Counter[Hashable], wrong: Counter[Hashable]) -> float:
    """Return how many times more the precision varies than if each hit stood alone.

    This is a survey's design effect. Where few hits are wrong the data cannot tell, so it leans
    to the worst: that an entity's hits are all right or all wrong together.
    """
    if not (hits := right + wrong):
        return 1.0
    share = right.total() / hits.total()
    spread = sum((right[key] - share * count) ** 2 for key, count in hits.items())
    worst = sum(count**2 for count in hits.values()) / hits.total()
    return (spread + worst) / (hits.total() * share * (1 - share) + 1)


class Judge:
    """Knows the labels. In a sample, it gives each figure as it would be over all cases."""

    def __init__(self, history: History) -> None:
        self.wanted = set_of(case.expected == history.label for case in history.cases)
        self.everyone = (1 << len(history.cases)) - 1
        self.weight: float = history.weight
        pasts = [query.history for query in history.source.cases.plan.queries if query.history]
        names = {key.input for past in pasts for key in past.same}
        keys = [[case.inputs[name] for case in history.cases] for name in sorted(names)]
        self._keys = [values for values in keys if len(set(values)) >= _FEWEST_ENTITIES]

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

    def unseen(self, pairs: Iterable[tuple[int, int]]) -> Tally:
        """Add up hits on unseen cases, and measure how far they come in bursts."""
        pairs = list(pairs)
        hits = sum(cases & among for cases, among in pairs)
        sides = [list(members(hits & side)) for side in (self.wanted, ~self.wanted) if self._keys]
        bursts = [
            # A case with no key is an entity by itself.
            _burst(*[Counter((at,) if keys[at] is None else keys[at] for at in x) for x in sides])
            for keys in self._keys
        ]
        return self.tally(pairs)._replace(burst=max([1.0, *bursts]))

    def precision(self, tally: Tally, errors: float = 0) -> float:
        """Return the precision, less so many standard errors."""
        if not tally.right + tally.wrong:
            return 0.0
        wider = abs(errors) * sqrt(tally.burst)
        low, high = wilson(tally.right, tally.right + tally.wrong, wider)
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
