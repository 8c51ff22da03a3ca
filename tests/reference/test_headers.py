"""`required` and declared values fail a query, which rules then see as any other failure."""

from collections import Counter

import pytest

from reference.evaluator import UNDECIDED, answer
from reference.playbooks import Project, outcome, recorded, run
from reference.wide_generator import WideGenerator
from reference.world import WIDE

pytestmark = pytest.mark.slow

ALLOWED = ("US", "us", "CA", "NO", "GBR")
# The text to replace in the query's file, what replaces it, and which rows then fail the query.
HEADERS = {
    "required": ("-- rows:", "-- required: true\n-- rows:", lambda rows: not rows),
    "declared values": (
        "region string",
        f"region string in {ALLOWED[:3]}",
        lambda rows: any(row["region"] in ALLOWED[3:] for row in rows),
    ),
}


@pytest.mark.parametrize("query", ["payouts", "customer"])
@pytest.mark.parametrize("header", HEADERS)
def test_a_header_fails_just_the_queries_that_break_it(tmp_path, header, query):
    old, new, fails = HEADERS[header]
    generator, project = WideGenerator(0, cases=60), Project(tmp_path, world=WIDE)
    path, counts = tmp_path / "catalog" / f"{query}.sql", Counter()
    path.write_text(path.read_text().replace(old, new))
    [condition] = generator.conditions(f"{query}.amount > 1 or count(changes) > 5")
    bundle = project.compile(condition)
    for case in generator.cases:
        seen = case._replace(failed=frozenset([query] if fails(case.rows[query]) else []))
        result = run(bundle, seen, recorded(case))
        assert outcome(result) == answer(condition, seen)
        assert not (header == "required" and seen.failed and result["route"] == "auto")
        counts[outcome(result)] += 1
    assert min(counts[each] for each in (True, False, UNDECIDED)) > 0
