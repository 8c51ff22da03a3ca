"""The same values get the reference's answer, whichever database and column type holds them.

Run as a script, with a number of conditions, it searches longer and prints each disagreement.
"""

import sys
import tempfile
from collections import Counter
from itertools import combinations, product
from pathlib import Path

import pytest

from playbook_runtime import open_evidence
from postgres_server import PostgresServer, find_binaries
from reference.conditions import Condition, spelling
from reference.databases import LAYOUTS, store
from reference.evaluator import answer
from reference.generator import Generator
from reference.playbooks import Project, outcome, run
from reference.shrinking import relevant
from reference.world import QUERIES, SORTS

pytestmark = [pytest.mark.long, pytest.mark.slow]

ENGINES = ("csv", "parquet", "duckdb", "sqlite", "postgres")
# Only PostgreSQL pads text, and CSV and SQLite have no floats of 4 bytes.
_ONLY = {"char(n)": ["postgres"], "4-byte floats": ["parquet", "duckdb", "postgres"]}
STORES = [(e, layout) for e, layout in product(ENGINES, LAYOUTS) if e in _ONLY.get(layout, ENGINES)]
COLUMNS = [(query, name, sort) for query in QUERIES for name, sort in QUERIES[query].items()]
FORMS = ["{test}", "{tie number}", "{tie total}", "{bare text} matches {pattern text}"]


def questions(folder, seed, count):
    """Return the cases, and what to ask: a condition, its bundle, a case's place, the answer."""
    generator, asked = Generator(seed, cases=25, extremes=False), []
    typed, untyped = Project(folder / "typed"), Project(folder / "untyped", typed=False)

    def ask(project, condition):
        # A real run is slow, so ask only about one case that matches and one that does not.
        bundle = project.compile_unless_ambiguous(condition)
        numbered = generator.random.sample(list(enumerate(generator.cases)), len(generator.cases))
        places = {answer(condition, case): place for place, case in numbered}
        asked.extend((condition, bundle, at, holds) for holds, at in places.items() if bundle)

    for query, name, sort in COLUMNS:
        held = [row[name] for case in generator.cases for row in case.rows[query]]
        value = generator.pick([each for each in held if each is not None])
        ask(typed, Condition(f"{query}.{name} == {spelling(value)}", {}))
        if SORTS[sort].kind != "time":
            ask(untyped, Condition(f"{query}.{name} == {spelling(value)}", {}))
    for (query, name, sort), (other, other_name, other_sort) in combinations(COLUMNS, 2):
        # Untyped values stay as they come, and a store may send a flag as 1, or a time as text.
        comparable = sort == other_sort and SORTS[sort].kind in ("number", "text")
        if comparable and (query, other) in (("logins", "account"), ("reports", "profile")):
            ask(untyped, Condition(f"{query}.{name} == {other}.{other_name}", {}))
    for number in range(count):
        ask(typed, generator.conditions(FORMS[number % len(FORMS)], depth=1)[0])
    return generator.cases, asked


def disagreements(location, cases, asked):
    with open_evidence(location) as evidence:
        return [
            f"expected {holds} for {condition}\n  {relevant(condition, cases[at])}"
            for condition, bundle, at, holds in asked
            if outcome(run(bundle, cases[at], evidence, case_id=at)) != holds
        ]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return questions(tmp_path_factory.mktemp("projects"), 0, 30)


@pytest.mark.parametrize(("engine", "layout"), STORES)
def test_a_store_changes_no_answer(request, tmp_path, prepared, engine, layout):
    cases, asked = prepared
    server = request.getfixturevalue("postgres_server") if engine == "postgres" else None
    faults = disagreements(store(engine, layout, cases, tmp_path / "data", server), cases, asked)
    assert not faults, "\n".join(faults[:5])
    assert 0.4 < sum(holds for *_, holds in asked) / len(asked) < 0.6


if __name__ == "__main__":
    totals, server = Counter(), PostgresServer(find_binaries())
    try:
        server.start()
        for seed in range(100, 100 + int(sys.argv[1]) // 100):
            with tempfile.TemporaryDirectory() as folder:
                cases, asked = questions(Path(folder), seed, 100)
                for number, (engine, layout) in enumerate(STORES):
                    location = store(engine, layout, cases, Path(folder, str(number)), server)
                    faults = disagreements(location, cases, asked)
                    totals += Counter(runs=len(asked), faults=len(faults))
                    for each in faults[:2]:
                        print(f"{engine}, {layout}: {each}", flush=True)
    finally:
        server.destroy()
    print(dict(totals))
    sys.exit(totals["faults"] > 0)
