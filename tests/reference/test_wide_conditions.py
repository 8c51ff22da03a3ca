"""Holds text functions, lists, tables, scores and rows in order to the reference evaluator.

Run as a script, with a number of seeds, it searches longer and prints each disagreement.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from reference.evaluator import UNDECIDED, answer
from reference.faults import fault
from reference.playbooks import Project
from reference.shrinking import shrink
from reference.wide_generator import TESTS, WideGenerator
from reference.world import WIDE

pytestmark = [pytest.mark.long, pytest.mark.slow]

MIXED = ["{test}", "{quantifier}({row test})", "{free test} {join} {free test}"]
# These have the most ways to be written.
_THOROUGH = ("peak", "sequence", "then no")


def search(folder, seed, forms, depth):
    """Return the disagreements, and how often each answer came."""
    generator, faults, counts = WideGenerator(seed, cases=14), [], Counter()
    projects = [Project(folder / str(each), world=WIDE, imports=each) for each in (False, True)]
    for number, form in enumerate(forms):
        [condition], project = generator.conditions(form, depth=depth), projects[number % 2]
        bundle = project.compile_unless_ambiguous(condition)
        if bundle is None:
            counts["refused"] += 1
            continue
        cases = generator.cases + [
            generator.pick(generator.cases)._replace(failed=frozenset([query]))
            for query in WIDE.queries
            if query in str(condition)
        ]
        counts.update(answer(condition, case) for case in cases)
        if wrong := next((case for case in cases if fault(bundle, condition, case)), None):
            faults.append(shrink(project, condition, wrong, fault))
    return faults, counts


def search_form(folder, seed, name):
    return search(folder, f"{seed} {name}", [TESTS[name]] * (24 if name in _THOROUGH else 10), 0)


@pytest.mark.parametrize("name", TESTS)
def test_a_form_gives_the_answer_of_the_reference(tmp_path, name):
    faults, counts = search_form(tmp_path, 0, name)
    assert not faults, "\n".join(faults)
    assert min(counts[True], counts[False]) >= 5 and counts[UNDECIDED] and not counts["refused"]


def test_forms_inside_each_other_give_the_answer_of_the_reference(tmp_path):
    faults, counts = search(tmp_path, 0, MIXED * 20, 2)
    assert not faults, "\n".join(faults)
    assert min(counts[True], counts[False]) > 200 and counts["refused"] < 6


if __name__ == "__main__":
    totals = Counter()
    for seed in range(100, 100 + int(sys.argv[1])):
        with tempfile.TemporaryDirectory() as folder:
            found = [search_form(Path(folder, name), seed, name) for name in TESTS]
            found.append(search(Path(folder), seed, MIXED * 20, 2))
        for faults, counts in found:
            totals += counts + Counter(faults=len(faults))
            for each in faults:
                print(each, flush=True)
    print(dict(totals))
    sys.exit(totals["faults"] > 0)
