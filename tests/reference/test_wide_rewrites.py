"""Two ways to say one thing get one answer, even where a query has failed.

Run as a script, with a number of seeds, it searches longer.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from reference.conditions import Condition, Score
from reference.evaluator import UNDECIDED
from reference.playbooks import Project, outcome, recorded, run
from reference.shrinking import relevant
from reference.wide_generator import TESTS, WideGenerator
from reference.world import WIDE, time_column

pytestmark = pytest.mark.slow

# A numbered part is the same text on both sides.
REWRITES = [
    (
        "{bare text 1} {text_test 2} [{piece 3}, 'U']",
        "{bare text 1} {text_test 2} {piece 3} or {bare text 1} {text_test 2} 'U'",
    ),
    (
        "{bare text 1} not matches [{pattern text 2}, {pattern text 3}]",
        "{bare text 1} not matches {pattern text 2} and {bare text 1} not matches {pattern text 3}",
    ),
    (
        "has_word({bare text 1}, ['spam', 'CA'])",
        "has_word(fold({bare text 1}), 'SPAM') or has_word({bare text 1}, 'cà')",
    ),
    (
        "lookup({table number 1}, {bare code 2}, 7) == 7",
        "lookup({table number 1}, {bare code 2}, 8) == 8",
    ),
    ("median({row number 1}) > 1", "percentile({row number 1}, 50) > 1"),
    ("percentile({row number 1}, 100) > 3", "max({row number 1}) > 3"),
    (
        "peak(count(payouts) within 36500d) > 2",
        "count(payouts.sent) > 2",
    ),
    (
        "sequence(payouts then payouts within {window 1})",
        "any(payouts.sent - previous(payouts.sent) > 0s"
        " and payouts.sent - previous(payouts.sent) <= {window 1})",
    ),
    ("sequence(changes then payouts)", "min(changes.happened) < max(payouts.sent)"),
]


def _of_forms(*forms):
    return lambda generator: generator.conditions(*forms, depth=0)


def _and_its_text(form):
    def pair(generator):
        [named] = generator.conditions(form, depth=0)
        return named, Condition(named.written_out(), {})

    return pair


def _score_and_its_sum(generator):
    [scored] = generator.conditions("{tie score}", depth=0)
    name, rest = scored.text.split(" ", 1)
    names = {k: v for k, v in scored.definitions.items() if k != name}
    # An `if` has no rows of its own, so each signal is given them.
    signals = [
        each._replace(when=generator.conditions("any({row test})", depth=0)[0])
        for each in scored.definitions[name].signals
    ]
    names |= {k: v for each in signals for k, v in each.when.definitions.items()}
    signals = [each._replace(when=each.when.text) for each in signals]
    total = " + ".join(f"if({each.when}, {each.points}, 0)" for each in signals)
    return (
        Condition(f"{name} {rest}", names | {name: Score(signals)}),
        Condition(f"{total} {rest}", names),
    )


PAIRS = {rewrite[0]: _of_forms(*rewrite) for rewrite in REWRITES} | {
    "a list file": _and_its_text("{bare text} {text_test} {file piece}"),
    "a list file of numbers": _and_its_text("{bare number} {not}in {file number}"),
    "imported definitions": _and_its_text("{named test} {join} {named number} > {named number}"),
    "a score": _score_and_its_sum,
}


def search(folder, seed, name):
    """Return the disagreements, and how often each answer came. The first side uses imports."""
    generator, faults, counts = WideGenerator(f"{seed} {name}", cases=12), [], Counter()
    projects = [Project(folder / str(each), world=WIDE, imports=each) for each in (True, False)]
    failing = [generator.cases[0]._replace(failed=frozenset([each])) for each in WIDE.queries]
    for _ in range(4):
        pair = PAIRS[name](generator)
        bundles = [project.compile(each) for project, each in zip(projects, pair, strict=True)]
        for case in generator.cases + failing:
            left, right = (outcome(run(each, case, recorded(case))) for each in bundles)
            counts[left] += 1
            if left != right:
                faults.append(f"{left}: {pair[0]}\n{right}: {pair[1]}\n  {relevant(pair[0], case)}")
    return faults, counts


@pytest.mark.parametrize("name", PAIRS)
def test_a_rewrite_changes_no_answer(tmp_path, name):
    faults, counts = search(tmp_path, 0, name)
    assert not faults, faults[0]
    assert min(counts[True], counts[False], counts[UNDECIDED]) >= 3


def _with_distinct_times(query, rows):
    return list({row[time_column(query)]: row for row in rows}.values())


@pytest.mark.parametrize("name", ["peak", "sequence", "then no", "previous", "percentile"])
def test_the_order_of_rows_with_distinct_times_changes_no_answer(tmp_path, name):
    generator, project = WideGenerator(name, cases=12), Project(tmp_path, world=WIDE)
    counts = Counter()
    for _ in range(8):
        [condition] = generator.conditions(TESTS[name], depth=0)
        bundle = project.compile(condition)
        for case in generator.cases:
            rows = {q: _with_distinct_times(q, rows) for q, rows in case.rows.items()}
            shuffled = {q: generator.random.sample(rows[q], len(rows[q])) for q in rows}
            cases = [case._replace(rows=each) for each in (rows, shuffled)]
            left, right = (outcome(run(bundle, each, recorded(each))) for each in cases)
            assert left == right, (condition, relevant(condition, cases[1]))
            counts[left] += 1
    assert min(counts[True], counts[False]) >= 5


if __name__ == "__main__":
    totals = Counter()
    for seed in range(100, 100 + int(sys.argv[1])):
        for name in PAIRS:
            with tempfile.TemporaryDirectory() as folder:
                faults, counts = search(Path(folder), seed, name)
            totals += counts + Counter(faults=len(faults))
            for each in faults[:1]:
                print(each, flush=True)
    print(dict(totals))
    sys.exit(totals["faults"] > 0)
