"""Chooses short lists of rules that are good as a whole."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from playbookc.measure.learning.proposing import Rule, rule_of, surprise
from playbookc.measure.learning.tests import LONGEST_LIST, Entries


class _Offer(NamedTuple):
    """A rule's wanted and other cases, and what it must gain to be worth its tests."""

    right: int
    wrong: int
    cost: float
    rule: Rule


def union(rules: Iterable[Rule]) -> int:
    """Return the cases that any of these rules match."""
    return reduce(or_, [rule.cases for rule in rules], 0)


def select(
    pool: Sequence[Rule], wanted: int, others: int, most: int, prices: Sequence[float]
) -> list[list[Rule]]:
    """Return a list for each price, which is how many wanted cases one false alarm is worth.

    Rules of one word or category are chosen one by one, and then joined into lists.
    """
    offers = [_Offer(x.cases & wanted, x.cases & others, x.cost, x) for x in pool]
    lists, chosen = [], list[Rule]()
    for price in prices:
        # Chance grows with the root of the count, and each test is one more way to fit it.
        unit = (0.05 + 0.02 * price) * wanted.bit_count() ** 0.5
        usable = [
            each._replace(cost=each.cost * unit)
            for each in offers
            if each.right.bit_count() - price * each.wrong.bit_count() / 2 > each.cost * unit
        ]
        for _ in range(2):
            while more := _best(usable, chosen, (wanted, others), price, most):
                chosen = chosen + more
            for old in chosen:
                rest = [rule for rule in chosen if rule is not old]
                chosen = rest + _best(usable, rest, (wanted, others), price, most)
        lists.append(_joined(chosen))
    return lists


def _best(
    offers: list[_Offer], chosen: list[Rule], sides: tuple[int, int], price: float, most: int
) -> list[Rule]:
    """Return the rule that fits beside these and adds most to them, unless none adds anything."""
    sizes = Counter(map(_entries_of, chosen))
    if sizes.pop(None, 0) + sum(-(-size // LONGEST_LIST) for size in sizes.values()) >= most:
        offers = [each for each in offers if sizes[_entries_of(each.rule)] % LONGEST_LIST]
    wanted, others = (side & ~union(chosen) for side in sides)
    gains = [
        (a & wanted).bit_count() - price * (b & others).bit_count() - c for a, b, c, _ in offers
    ]
    base = (wanted.bit_count() + 1) / ((wanted | others).bit_count() + 2)
    gaining = [position for position, gain in enumerate(gains) if gain > 0]
    for position in sorted(gaining, key=gains.__getitem__, reverse=True):
        right, wrong, _, rule = offers[position]
        # Among thousands of rules some look good by luck, and the more so the longer they are.
        if (
            surprise((right & wanted).bit_count(), (wrong & others).bit_count(), base)
            > 4 + 4 * rule.cost
        ):
            return [rule]
    return []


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
