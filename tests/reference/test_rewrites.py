"""Two ways to say one thing get one answer. No evaluator but the product's takes part.

Run as a script, with a number of conditions for each rewrite, it searches longer.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from reference.conditions import Condition
from reference.generator import Generator
from reference.playbooks import Project, first_match
from reference.shrinking import relevant

pytestmark = pytest.mark.slow

# A numbered part is the same text on both sides.
REWRITES = [
    ("any({row test 1})", "count({query} where {row test 1}) >= 1"),
    ("none({row test 1})", "count({query} where {row test 1}) == 0"),
    ("none({row test 1})", "not any({row test 1})"),
    ("all({row test 1})", "count({query}) > 0 and none(not ({row test 1}))"),
    ("{anchor test 1} and {anchor test 2}", "any({anchor test 1} and {anchor test 2})"),
    ("any({row test 1} or {row test 2})", "any({row test 1}) or any({row test 2})"),
    ("{test 1} and {free test 2}", "{free test 2} and {test 1}"),
    ("{test 1} and ({test 2} or {test 3})", "{test 1} and {test 2} or {test 1} and {test 3}"),
    ("not (not ({negatable test 1}))", "{negatable test 1}"),
    (
        "not ({negatable test 1} and {negatable test 2})",
        "not ({negatable test 1}) or not ({negatable test 2})",
    ),
    ("{K 1} in [{literal K 2}, null]", "{K 1} == {literal K 2} or {K 1} is null"),
    # No columns in the list: one of a query with no rows makes the whole test false.
    ("{K 1} in [{literal K 2}, {literal K 3}]", "{K 1} == {literal K 2} or {K 1} == {literal K 3}"),
    ("{K 1} not in [{literal K 2}]", "{K 1} != {literal K 2}"),
    ("any({column K 1} != {literal K 2})", "any(not {column K 1} == {literal K 2})"),
    ("input.since in {column time 1}", "any({column time 1} == input.since)"),
    (
        "{literal boolean 1} in ({column boolean 2} where {row test 3})",
        "any({column boolean 2} == {literal boolean 1} and {row test 3})",
    ),
    ("{number 1} < {number 2}", "{number 2} - {number 1} > 0"),
    ("{number 1} + {number 2} - {number 2} == {number 1}", "{number 1} * {number 2} is not null"),
    ("{time 1} > now - {literal duration 2}", "now - {time 1} < {literal duration 2}"),
    # Plain columns only: a missing one-row query is null to a value, but makes a test false.
    ("max({column number 1}) > {literal number 2}", "any({column number 1} > {literal number 2})"),
    ("count({column number 1}) == 1", "count({query} where {column number 1} is not null) == 1"),
    (
        "avg({row number 1}) * count({row number 1}) == sum({row number 1})",
        "count({row number 1}) > 0",
    ),
    (
        "sum({column number 1} where {anchor test 2}) {order 3} {literal number 4}",
        "sum(if({anchor test 2}, {column number 1}, 0)) {order 3} {literal number 4}",
    ),
    ("clamp({number 1}, 0, 1) {order 2} 0.3", "min(max({number 1}, 0), 1) {order 2} 0.3"),
    ("{text 1} {not 2}contains 'spam'", "{text 1} {not 2}matches 'spam'"),
    ("{text 1} {not 2}ends_with 'm'", r"{text 1} {not 2}matches 'm\z'"),
]  # fmt: skip


def compare(project, generator, pairs):
    """Return the disagreements, and how often each answer came."""
    faults, counts = [], Counter()
    for pair in pairs:
        bundles = [project.compile_unless_ambiguous(each) for each in pair]
        if not all(bundles):
            continue
        for case in generator.cases:
            left, right = (first_match(each, case) is not None for each in bundles)
            counts[left] += 1
            if left != right:
                faults.append(
                    f"{left} for {pair[0]}\n{right} for {pair[1]}\n  {relevant(pair[0], case)}"
                )
                break
    return sorted(faults, key=len), counts


def search(project, seed, rewrite, count):
    generator = Generator(seed, cases=20)
    pairs = [generator.conditions(*rewrite, depth=number % 2) for number in range(count)]
    return compare(project, generator, pairs)


@pytest.mark.parametrize("rewrite", REWRITES, ids=lambda rewrite: rewrite[0])
def test_a_rewrite_changes_no_answer(tmp_path, rewrite):
    faults, counts = search(Project(tmp_path), " ".join(rewrite), rewrite, 12)
    assert not faults, faults[0]
    assert min(counts[True], counts[False]) >= 10


def test_a_definition_means_its_text_in_brackets(tmp_path):
    generator = Generator(0, cases=20)
    forms = [
        "{named test} {join} {named test}",
        "{named number} * {named number} {order} {named number}",
        "{quantifier}({column K} {not}in {literals K} {join} {named boolean})",
    ]
    named = [generator.conditions(form, depth=1)[0] for form in forms * 20]
    pairs = [(each, Condition(each.written_out(), {})) for each in named]
    faults, counts = compare(Project(tmp_path), generator, pairs)
    assert not faults, faults[0]
    assert min(counts[True], counts[False]) > 200


def test_the_order_of_rows_changes_no_answer(tmp_path):
    generator, project, counts = Generator(1, cases=20), Project(tmp_path), Counter()
    # Sums of floats are where order would show, so most conditions are ties on one.
    for form in ["{test}", "{tie total}", "{tie total}"] * 30:
        [condition] = generator.conditions(form, depth=1)
        bundle = project.compile_unless_ambiguous(condition)
        for case in generator.cases if bundle else ():
            rows = {q: generator.random.sample(rows, len(rows)) for q, rows in case.rows.items()}
            found = first_match(bundle, case)
            assert first_match(bundle, case._replace(rows=rows)) == found, (condition, case, rows)
            counts[found] += 1
    assert min(counts["r0"], counts[None]) > 300


if __name__ == "__main__":
    totals = Counter()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        for seed, rewrite in enumerate(REWRITES):
            faults, counts = search(project, seed, rewrite, int(sys.argv[1]))
            totals += counts + Counter(faults=len(faults))
            for each in faults[:2]:
                print(each, flush=True)
    print(dict(totals))
    sys.exit(totals["faults"] > 0)
