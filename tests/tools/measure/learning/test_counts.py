"""What `try`, `tune` and `learn` print is what a backtest of their rules counts."""

import pytest

from commands import as_json, edit, playbookc
from playbook_runtime.adapters.databases.store import SqlStore
from playbookc.actions.drafts import open_cases, open_draft
from playbookc.actions.listener import SILENT
from playbookc.measure.backtest.future import examine
from playbookc.measure.learning.columns import columns_of
from playbookc.measure.learning.history import History
from playbookc.measure.learning.sets import set_of
from playbookc.measure.learning.vocabulary import Vocabulary
from playbookc.project.services import Flags, Services

pytestmark = pytest.mark.slow

ENGINES = [("folder", 1), ("sqlite", 2), ("postgres", 3)]
BURST = "peak(count(payments where payments.declined) within 3d) >= 2 and spare >= 4"


def printed(counts):
    return [counts[key] for key in ("hits", "right", "wrong", "new_hits")]


def backtested(rule):
    marks = rule["hit_precision"]
    new = rule["unmatched"] if "unmatched" in rule else rule["decided"]
    return [rule["hits"], marks["count"], marks["of"] - marks["count"], new]


def add_rule(playbook, condition):
    rule = f"    - rule_id: mine\n      condition: {condition}\n      outcome: BAD\n"
    playbook.write_text(playbook.read_text() + rule)


@pytest.mark.parametrize("sample", [(), ("--max-cases", 300)])
@pytest.mark.parametrize(("engine", "seed"), ENGINES)
def test_learn(bank, request, engine, seed, sample):
    project = bank(seed)
    db, before = ("--db", project.database(engine, request)), project.playbook.read_text()
    found = as_json("learn", ".", "--label", "BAD", "--precision", 0.9, "--write", *db, *sample)
    shadows = as_json("backtest", ".", *db)["shadow_rules"]
    assert [printed(x) for x in found["rules"]] == [backtested(x) for x in shadows]
    assert found["estimate"]["recall"] > 0.85 and found["sampled"] == bool(sample)
    conditions = " ".join(rule["condition"] for rule in found["rules"])
    assert "peak(count(payments" in conditions and "casino" in conditions
    assert project.playbook.read_text().startswith(before)
    playbookc("check", ".", "--strict")
    playbookc("fmt", ".", "--check")


@pytest.mark.parametrize(("engine", "seed"), ENGINES)
def test_try_and_tune(bank, request, engine, seed):
    project = bank(seed)
    db = ("--db", project.database(engine, request))
    tried = as_json("try", ".", BURST, "--label", "BAD", *db)
    add_rule(project.playbook, BURST)
    assert printed(tried) == backtested(as_json("backtest", ".", *db)["rules"][1])
    tuned = as_json("tune", ".", "mine", "--precision", 0.85, "--write", *db)
    assert printed(tuned["before"]) == printed(tried) != printed(tuned)
    assert printed(tuned) == backtested(as_json("backtest", ".", *db)["rules"][1])
    assert tuned["condition"] in project.playbook.read_text()


def test_cases_with_failed_evidence_are_counted_but_not_learned_from(bank):
    project = bank()
    edit(project.folder / "catalog/account.sql", "-- rows: one", "-- rows: one\n-- required: true")
    found = as_json("learn", ".", "--precision", 0.9, "--write")
    assert any("failed evidence cannot be learned from" in each for each in found["warnings"])
    shadows = as_json("backtest", ".")["shadow_rules"]
    assert [printed(x) for x in found["rules"]] == [backtested(x) for x in shadows]


def test_each_test_holds_for_the_cases_that_its_text_matches(bank):
    draft = open_draft(bank().playbook)
    services = Services(draft.path, Flags())
    with services, open_cases(services, draft, "cases.csv", None, SILENT) as source:
        history = History(source, "BAD", 120, 0)
        vocabulary = Vocabulary(draft.checked, columns_of(history), history, ())
    cases = history.cases
    tests = list(vocabulary.tests.plain)
    tests += [x.test(len(x.cuts) // 2) for x in vocabulary.tests.scales if x.cuts]
    for each in vocabulary.tests.entries:
        entries = sorted(each.cases)
        tests += [each.test([x]) for x in entries[:: len(entries) // 25 + 1]]
        tests += [each.test(entries[-3:])] if entries else []
    assert len(tests) > 150
    for test in (side for each in tests for side in (each, each.opposite) if side.may_stand):
        condition = vocabulary.condition(test.text)
        expected = set_of(case.interpreter().value(condition, {}) for case in cases)
        assert test.cases == expected, test.text


@pytest.mark.parametrize("sample", [(), ("--max-cases", 300)])
def test_evidence_is_fetched_once_from_postgres(bank, request, monkeypatch, sample):
    url, asked, fetch = bank().database("postgres", request), [], SqlStore.fetch_tuples

    def counting(store, request):
        asked.append((request.query.id, request.parameters["user"]))
        return fetch(store, request)

    monkeypatch.setattr(SqlStore, "fetch_tuples", counting)
    monkeypatch.setattr(  # the test for the future asks for its own sample
        "playbookc.measure.learning.evidence.examine",
        lambda engine, cases, _, *more: examine(engine, cases, [], *more),
    )
    playbookc("learn", ".", "--precision", 0.9, "--db", url, *sample)
    assert len(asked) == len(set(asked)) == 120  # which check the rows that joins gave
