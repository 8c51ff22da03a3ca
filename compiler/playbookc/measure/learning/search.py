"""Runs the whole search once for each fold, and keeps the list that unseen cases speak for."""

from collections.abc import Iterator
from typing import NamedTuple

from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.learning.folds import Fold
from playbookc.measure.learning.judging import Judge, Tally
from playbookc.measure.learning.proposing import Proposer, Rule
from playbookc.measure.learning.selecting import select, union
from playbookc.measure.learning.tests import Test, Tests
from playbookc.reports.figures import percent

_PRICES = [2 ** (step / 2) for step in range(2, -13, -1)]  # of a false alarm, to that of the target
_LEVELS = [step / 15 for step in range(19)]  # false alarms, to those that the target allows
_MARGIN = 0.84  # standard errors by which a level must beat the target: four chances in five
_TOO_GOOD = 0.95


class Found(NamedTuple):
    """`rules` come from the last fold. `tally` is of all folds, at the level that was chosen."""

    rules: list[Rule]
    tally: Tally
    curve: list[Tally]


def search(
    tests: Tests,
    judge: Judge,
    folds: list[Fold],
    target: float,
    limits: tuple[int, int],
    progress: Progress,
) -> Found:
    """Return a list within the limits on rules and tests, or none if it does not beat chance."""
    most_rules, most_tests = limits
    # At this price, a rule that is just as precise as the target is worth nothing.
    price = judge.weight * min(target, 0.995) / (1 - min(target, 0.995))
    lists = []
    for done, (seen, _) in enumerate(folds):
        progress("Searching", done, len(folds))
        wanted, others = seen & judge.wanted, seen & ~judge.wanted
        pool = Proposer(tests, wanted, others, most_tests, price / 4).propose(most_rules)
        offered = select(pool, wanted, others, most_rules, [price * each for each in _PRICES])
        lists.append(_by_level(offered, judge, seen, target))
    curve = [
        judge.tally((union(rules), fold.unseen) for rules, fold in zip(level, folds, strict=True))
        for level in zip(*lists, strict=True)
    ]
    levels = [at for at, x in enumerate(curve) if judge.beats_chance(x) and lists[-1][at]]
    if not levels:
        return Found([], judge.tally((0, fold.unseen) for fold in folds), [])
    level = levels[judge.best_level([curve[at] for at in levels], target, _MARGIN)]
    caught = folds[-1].seen & judge.wanted
    rules = sorted(lists[-1][level], key=lambda rule: -(rule.cases & caught).bit_count())
    return Found(rules, curve[level], list(dict.fromkeys(curve[at] for at in levels)))


def _by_level(
    offered: list[list[Rule]], judge: Judge, seen: int, target: float
) -> list[list[Rule]]:
    """Return, for each level, the list with most recall that is so precise on the seen cases.

    One price can give quite different lists in two folds, and one precision seldom does.
    """
    lists = offered + [[x for x in rules if x is not gone] for rules in offered for gone in rules]
    figures = []
    for rules in lists:
        tally = judge.tally([(union(rules), seen)])
        cost = 0.03 * tally.wanted**0.5 * sum(rule.cost for rule in rules)
        figures.append((judge.precision(tally), tally.right - cost, rules))
    safest = max(figures, key=lambda each: each[:2])
    floors = [1 - (1 - target) * level for level in _LEVELS]
    return [
        max((x for x in figures if x[0] >= floor), key=lambda x: x[1], default=safest)[2]
        for floor in floors
    ]


def too_good(tests: Tests, judge: Judge) -> list[str]:
    """Warn of each subject that nearly tells the label by itself."""
    best: dict[str, tuple[float, str]] = {}
    for test in _single_tests(tests, judge):
        for side in filter(None, (test, test.opposite)):
            right, wrong, wanted, others = tally = judge.tally([(side.cases, judge.everyone)])
            precision, recall = judge.precision(tally), right / wanted
            score = min(precision, recall, 1 - wrong / others)
            if score > best.get(side.subject, (_TOO_GOOD,))[0]:
                said = f"{percent(precision)} precision and {percent(recall)} recall"
                best[side.subject] = score, f"`{side.text[:120]}` alone has {said}"
    ranked = sorted(best.items(), key=lambda pair: -pair[1][0])[:5]
    return [
        f"`{subject}` predicts the label too well, and may be a leak: {said}; if it is only known "
        "after the decision, leave its column out with --ignore"
        for subject, (_, said) in ranked
    ]


def _single_tests(tests: Tests, judge: Judge) -> Iterator[Test]:
    yield from tests.plain
    for scale in tests.scales:
        if scale.cuts:
            yield scale.test(scale.best_cut(judge.wanted))
    for entries in tests.entries:
        tallies = {x: judge.tally([(cases, cases)]) for x, cases in entries.cases.items()}
        for sign in (1, -1):
            telling = [
                x
                for x, tally in tallies.items()
                if sign * (tally.right - 9**sign * tally.wrong) > 0
            ]
            if telling:
                yield entries.test(telling[: 1 if entries.are_words else 20])
