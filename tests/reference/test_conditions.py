"""Holds the product to the reference evaluator, on random conditions and rows.

Run as a script, with a number of conditions, it searches longer and prints each disagreement.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from playbook_runtime.expressions import index
from reference.evaluator import UNDECIDED, answer
from reference.faults import fault
from reference.generator import Generator
from reference.playbooks import Project, first_match, recorded, run
from reference.shrinking import relevant, shrink
from reference.world import QUERIES

pytestmark = [pytest.mark.long, pytest.mark.slow]

CONDITIONS = 160
# Patterns and ties get forms of their own, because in a large condition they seldom decide.
FORMS = [
    *["{test}"] * 6,
    "{free test} {join} {free test}",
    "({free test} or {free test}) and ({free test} or {free test})",
    "{tie number}",
    "{tie total}",
    "logins.ip matches {pattern text}",
]
# Few rows match most of these, so that later rules get their turn.
INDEXED_FORMS = [
    "{anchor test}",
    "{column number} {order} {literal number}",
    "{plain test} and {plain test} and {plain test} and {plain test}",
    "{anchor test} and {anchor test} and {anchor test}",
    "any({anchor test} and {anchor test} and {anchor test})",
    "count({query} where {anchor test} and {anchor test}) {order} 2 and {plain test}",
    "({plain test} or {plain test}) and {plain test} and {test}",
    "{plain test} and {plain test} and {tie number}",
]


def search(project, seed):
    """Return the disagreements, and how often each answer came."""
    generator, faults, counts = Generator(seed, cases=12), [], Counter()
    for _ in range(CONDITIONS):
        [condition] = generator.conditions(generator.pick(FORMS))
        bundle = project.compile_unless_ambiguous(condition)
        if bundle is None:
            counts["refused"] += 1
            continue
        cases = generator.cases + [
            generator.pick(generator.cases)._replace(failed=frozenset([query]))
            for query in QUERIES
            if query in condition.written_out()
        ]
        answers = [answer(condition, case) for case in cases]
        counts.update(answers)
        counts["conditions with both answers"] += {True, False} <= set(answers)
        if wrong := next((case for case in cases if fault(bundle, condition, case)), None):
            faults.append(shrink(project, condition, wrong, fault))
    return faults, counts


def search_many_rules(project, seed):
    """Return the disagreements, and the place of the first match in each case."""
    generator, faults, places = Generator(seed, cases=24), [], []
    drawn = [generator.conditions(generator.pick(INDEXED_FORMS), depth=1)[0] for _ in range(120)]
    pool = [each for each in drawn if project.compile_unless_ambiguous(each)]
    holds = {each.text: [answer(each, case) for case in generator.cases] for each in pool}
    pool.sort(key=lambda each: sum(holds[each.text]))
    for aim in range(12):
        # The rules that one case must not match go first, so that each can match it wrongly.
        rules = sorted(pool, key=lambda each: holds[each.text][aim])
        bundle = project.compile(*rules)
        for number, case in enumerate(generator.cases):
            place = next((at for at, each in enumerate(rules) if holds[each.text][number]), None)
            expected = None if place is None else f"r{place}"
            found = {
                first_match(bundle, case),
                run(bundle, case, recorded(case))["hard_rule_triggered"],
            }
            if found != {expected}:
                named = {rule: rules[int(rule[1:])] for rule in found | {expected} if rule}
                shown = [f"  {rule}: {c} {relevant(c, case)}" for rule, c in named.items()]
                faults.append(f"expected {expected}, got {found}\n" + "\n".join(shown))
            places.append(place)
    return faults, places


@pytest.mark.parametrize("seed", range(3))
def test_each_back_end_gives_the_answer_of_the_reference(tmp_path, seed):
    faults, counts = search(Project(tmp_path), seed)
    assert not faults, "\n".join(faults)
    decided = counts[True] + counts[False]
    assert 0.25 < counts[True] / decided < 0.75 and counts[UNDECIDED] > 0.05 * decided
    assert counts["conditions with both answers"] > 0.6 * CONDITIONS
    assert counts["refused"] < 0.1 * CONDITIONS


@pytest.mark.parametrize("seed", range(2))
def test_the_first_of_many_rules_is_that_of_the_reference(tmp_path, monkeypatch, seed):
    built, sift = [], index._sift
    monkeypatch.setattr(index, "_sift", lambda *args: built.append(1) or sift(*args))
    faults, places = search_many_rules(Project(tmp_path), seed)
    assert not faults, "\n".join(faults[:5])
    # The first eight rules are tried in order, and only the rest are indexed.
    indexed = [place for place in places if place is not None and place >= 8]
    assert len(indexed) > 0.5 * len(places) and len(set(indexed)) > 10
    assert len(built) >= 12


if __name__ == "__main__":
    totals = Counter()
    for seed in range(100, 100 + int(sys.argv[1]) // CONDITIONS):
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder))
            faults, counts = search(project, seed)
            more, places = search_many_rules(project, seed)
        totals += counts + Counter({"many rules": len(places), "faults": len(faults + more)})
        print(*faults, *more[:1], sep="\n", end="\n" if faults or more else "", flush=True)
    print(dict(totals))
    sys.exit(totals["faults"] > 0)
