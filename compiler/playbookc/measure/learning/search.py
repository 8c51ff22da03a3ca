"""Chooses short lists of rules once for each fold, and keeps the best on unseen cases."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import combinations
from operator import or_
from typing import NamedTuple

from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.learning.folds import Fold, Judge, Tally
from playbookc.measure.learning.proposing import Proposer, Rule, rule_of, surprise
from playbookc.measure.learning.tests import LONGEST_LIST, Entries, Test, Tests
from playbookc.reports.figures import percent

_PRICES = [2 ** (step / 2) for step in range(2, -13, -1)]  # of a false alarm, to that of the target
_LEVELS = [step / 15 for step in range(19)]  # false alarms, to those that the target allows
_MARGIN = 0.84  # standard errors by which a level must beat the target: four chances in five
_DOUBT = 3  # standard errors by which a rule may fall short: many, as each is judged so often
_DOUBT_APART = 2  # the same, for what a rule adds if it stands apart
_LIFT = 2  # times as dense among other rules' hits as elsewhere, above which a rule is their kin
_LARGE = 100  # added hits, from which a rule of one test stands apart whatever it shares
_LEEWAY = 4  # times the target's share of false alarms, among the hits that such kin add
_FEWEST_WRONG = 3  # that can tell against a rule
_LEAST_GAIN = 1 / 500  # of the wanted cases, that each test of a rule must bring
_LUCK = 3  # the surprise that the best of some twenty tests has by chance
_LUCK_OF_A_TEST = 2  # what each test of a rule adds to that, by its choice of threshold
_JUDGED = 50  # added hits, from which a rule has enough unseen ones to show its luck
_TOO_GOOD = 0.95


class Found(NamedTuple):
    """`rules` come from the last fold. `tally` is of all folds, at the level that was chosen."""

    rules: list[Rule]
    tally: Tally
    curve: list[Tally]
    dropped: list[tuple[Rule, Tally]]  # each with the unseen hits that told against it


class Bar(NamedTuple):
    """What each rule of a list must reach, so that a strong one cannot carry a weak one."""

    judge: Judge
    target: float

    def shortfall(self, rule: Rule, taken: int, among: int) -> Tally | None:
        """Return whichever shows a rule to be weak: all its hits, or those that are not `taken`."""
        own, added = (self.judge.tally([(x, among)]) for x in (rule.cases, rule.cases & ~taken))
        is_apart = _stands_apart(rule, taken, among)
        mark = (self.target, _DOUBT_APART) if is_apart else (self.floor, _DOUBT)
        precision = self.judge.precision
        for hits, (floor, doubt) in ((added, mark), (own, (self.target, _DOUBT))):
            is_short = precision(hits) < 0.5 <= self.target or precision(hits, -doubt) < floor
            if is_short and hits.wrong * self.judge.weight >= _FEWEST_WRONG:
                return hits
        return None

    @property
    def floor(self) -> float:
        """For what a rule adds if others have its clear cases, as that is its hardest part."""
        return max(1 - _LEEWAY * (1 - self.target), min(self.target, 0.5))

    def sift(self, rules: list[Rule], among: int) -> tuple[list[Rule], list[tuple[Rule, Tally]]]:
        """Return the rules that pass on some cases, and those that go, the worst first.

        The last one stays, as nothing carries it: the figures of the list are its own.
        """
        dropped = []
        while len(rules) > 1:
            weak = []
            for rule in rules:
                taken = union(each for each in rules if each is not rule)
                if shown := self.shortfall(rule, taken, among):
                    weak.append((rule, shown))
            if not weak:
                break
            dropped.append(min(weak, key=lambda pair: self.judge.precision(pair[1])))
            rules = [rule for rule in rules if rule is not dropped[-1][0]]
        return rules, dropped


def _stands_apart(rule: Rule, taken: int, among: int) -> bool:
    """Say whether a rule is a pattern of its own: plain and large, or meeting `taken` by chance."""
    inside, outside = among & taken, among & ~taken
    shared, added = ((rule.cases & each).bit_count() for each in (inside, outside))
    if len(rule.tests) == 1 and added >= _LARGE:
        return True
    return shared * outside.bit_count() <= _LIFT * added * inside.bit_count()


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
    bar, lists = Bar(judge, target), []
    for done, (seen, _) in enumerate(folds):
        progress("Searching", done, len(folds))
        wanted, others = seen & judge.wanted, seen & ~judge.wanted
        pool = Proposer(tests, wanted, others, most_tests, price / 4).propose(most_rules)
        offered = select(pool, bar, seen, most_rules, [price * each for each in _PRICES])
        lists.append(_by_level([bar.sift(x, seen)[0] for x in offered], judge, seen, target))
    # Only the last fold's rules are printed, so only they must also pass on unseen cases.
    sifted = [bar.sift(rules, folds[-1].unseen) for rules in lists[-1]]
    lists[-1] = [rules for rules, _ in sifted]
    curve = [_estimate(level, judge, folds) for level in zip(*lists, strict=True)]
    levels = [at for at, x in enumerate(curve) if judge.beats_chance(x) and lists[-1][at]]
    if not levels:
        return Found([], judge.tally((0, fold.unseen) for fold in folds), [], [])
    level = levels[judge.best_level([curve[at] for at in levels], target, _MARGIN)]
    caught = folds[-1].seen & judge.wanted
    rules = sorted(lists[-1][level], key=lambda rule: -(rule.cases & caught).bit_count())
    return Found(
        rules, curve[level], list(dict.fromkeys(curve[at] for at in levels)), sifted[level][1]
    )


def _estimate(lists: Sequence[list[Rule]], judge: Judge, folds: list[Fold]) -> Tally:
    """Pool each fold's list on its unseen cases, but claim no more than the last list can do.

    That one is printed, and may be unlike the others. It has seen most of these cases, so its
    figures on them are the most to expect of it.
    """
    pooled = judge.unseen((union(x), fold.unseen) for x, fold in zip(lists, folds, strict=True))
    printed = judge.tally((union(lists[-1]), fold.unseen) for fold in folds)
    if not (right := min(pooled.right, printed.right)):
        return pooled._replace(right=0)
    wrong = max(-(-each.wrong * right // each.right) for each in (pooled, printed))
    return pooled._replace(right=right, wrong=wrong)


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
            right, wrong, wanted, others, _ = tally = judge.tally([(side.cases, judge.everyone)])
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


class _Offer(NamedTuple):
    """A rule's wanted and other cases, and what it must gain to be worth its tests."""

    right: int
    wrong: int
    cost: float
    rule: Rule


def union(rules: Iterable[Rule]) -> int:
    """Return the cases that any of these rules match."""
    return reduce(or_, [rule.cases for rule in rules], 0)


def alone(rule: Rule, rules: Iterable[Rule]) -> int:
    """Return the cases that a rule adds: those that no other of these rules matches."""
    return rule.cases & ~union(each for each in rules if each is not rule)


def select(
    pool: Sequence[Rule], bar: Bar, seen: int, most: int, prices: Sequence[float]
) -> list[list[Rule]]:
    """Return a list for each price, which is how many wanted cases one false alarm is worth.

    Rules of one word or category are chosen one by one, and then joined into lists.
    """
    wanted, others = seen & bar.judge.wanted, seen & ~bar.judge.wanted
    offers = [_Offer(x.cases & wanted, x.cases & others, x.cost, x) for x in pool]
    lists, chosen = [], list[Rule]()
    for price in prices:
        # Chance grows with the root of the count, and each test is one more way to fit it.
        unit = (0.05 + 0.02 * price) * wanted.bit_count() ** 0.5
        unit = max(unit, _LEAST_GAIN * wanted.bit_count())
        usable = [
            each._replace(cost=each.cost * unit)
            for each in offers
            if each.right.bit_count() - price * each.wrong.bit_count() / 2 > each.cost * unit
        ]
        for _ in range(2):
            while more := _best(usable, chosen, bar, (wanted, others), price, most):
                chosen = chosen + more
            for old in chosen:
                rest = [rule for rule in chosen if rule is not old]
                chosen = rest + _best(usable, rest, bar, (wanted, others), price, most)
        lists.append(_joined(chosen))
    return lists


def _best(
    offers: list[_Offer],
    chosen: list[Rule],
    bar: Bar,
    sides: tuple[int, int],
    price: float,
    most: int,
) -> list[Rule]:
    """Return the rule that fits beside these and adds most to them, unless none adds anything."""
    sizes = Counter(map(_entries_of, chosen))
    if sizes.pop(None, 0) + sum(-(-size // LONGEST_LIST) for size in sizes.values()) >= most:
        offers = [each for each in offers if sizes[_entries_of(each.rule)] % LONGEST_LIST]
    taken, seen = union(chosen), sides[0] | sides[1]
    wanted, others = (side & ~taken for side in sides)
    gains = [
        (a & wanted).bit_count() - price * (b & others).bit_count() - c for a, b, c, _ in offers
    ]
    base = (wanted.bit_count() + 1) / ((wanted | others).bit_count() + 2)
    gaining = [position for position, gain in enumerate(gains) if gain > 0]
    for position in sorted(gaining, key=gains.__getitem__, reverse=True):
        right, wrong, _, rule = offers[position]
        added = Tally((right & wanted).bit_count(), (wrong & others).bit_count(), 0, 0)
        # Among thousands of rules some look good by luck, and the more so the longer they are.
        is_real = surprise(added.right, added.wrong, base) > 4 + 4 * rule.cost
        if is_real and not (
            chosen and (bar.shortfall(rule, taken, seen) or _is_slice(rule, bar, taken, seen))
        ):
            return [rule]
    return []


def _is_slice(rule: Rule, bar: Bar, taken: int, seen: int) -> bool:
    """Say whether a rule is only a lucky part of a shorter one that would be weak."""
    added = bar.judge.tally([(rule.cases & ~taken, seen)])
    is_small = added.right + added.wrong < _JUDGED
    for size in range(1, len(rule.tests)):
        for shorter in map(rule_of, combinations(rule.tests, size)):
            whole = bar.judge.tally([(shorter.cases & ~taken, seen)])
            rate = whole.right / (whole.right + whole.wrong)
            shown = surprise(added.right, added.wrong, rate)
            if _stands_apart(shorter, taken, seen):
                luck = _LUCK + _LUCK_OF_A_TEST * (rule.cost - shorter.cost)
                if shown < luck and bar.shortfall(shorter, taken, seen):
                    return True
            elif is_small and shown < _LUCK and bar.judge.precision(whole) < bar.floor:
                return True
    return False


def _entries_of(rule: Rule) -> Entries | None:
    listed = rule.tests[0].listed
    return listed[0] if listed and len(rule.tests) == 1 else None


def _joined(rules: list[Rule]) -> list[Rule]:
    joined = [rule for rule in rules if not _entries_of(rule)]
    singles = [rule.tests[0].listed for rule in rules if _entries_of(rule)]
    for entries in dict.fromkeys(each[0] for each in singles if each):
        own = [each[1][0] for each in singles if each and each[0] is entries]
        starts = range(0, len(own), LONGEST_LIST)
        joined += [rule_of([entries.test(own[at : at + LONGEST_LIST])]) for at in starts]
    return joined
