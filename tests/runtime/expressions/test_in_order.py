"""`within`, `first`, `last` and `previous ... where`, against plain Python on every order."""

import random
from datetime import timedelta
from itertools import permutations, product

import pytest

from playbook_compiler.availability import known
from playbook_compiler.proofs.search import Search
from playbook_compiler.proofs.world import World
from playbook_runtime import RecordedEvidence, Runner
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import FALSE
from playbook_runtime.run.explanation import explain
from projects import compile_project, rules
from random_playbooks import NOW
from sql_engines import CASES

COLUMNS = {"kind": "string", "n": "integer", "x": "float", "seen": "datetime"}
QUERY = """-- catalog_id: t
-- version: 1.0.0
-- columns: kind string, n integer, x float, seen datetime
SELECT kind, n, x, seen FROM t WHERE k = :account_id"""
TIMES = [NOW - timedelta(minutes=minutes) for minutes in (-1, 0, 5, 10, 11, 30, 40, 50)]


def recent(rows):
    return [row for row in rows if timedelta(0) <= NOW - row["seen"] <= timedelta(minutes=10)]


def values(rows, name):
    return [row[name] for row in rows if row[name] is not None]


def pairs(rows, passes):
    for at, row in enumerate(rows):
        if earlier := list(filter(passes, rows[:at])):
            yield earlier[-1], row


# Each is given the rows in order of time.
MEANINGS = {
    "count(t within 10m) >= 2": lambda rows: len(recent(rows)) >= 2,
    "all(t.n > 1 within 10m)": lambda rows: {x["n"] > 1 for x in recent(rows)} == {True},
    "none(t.n > 1 within 10m)": lambda rows: all(x["n"] <= 1 for x in recent(rows)),
    "'a' in (t.kind within 10m)": lambda rows: "a" in values(recent(rows), "kind"),
    "last(t.kind) == 'a'": lambda rows: values(rows, "kind")[-1:] == ["a"],
    "first(t.x where t.n > 1 within 10m) > 1": lambda rows: values(
        [x for x in recent(rows) if x["n"] > 1], "x"
    )[:1] == [2.5],
    "t.n > previous(t.n where t.kind == 'a')": lambda rows: any(
        b["n"] > a["n"] for a, b in pairs(rows, lambda x: x["kind"] == "a")
    ),
    "t.n != previous(t.n where t.n < input.ceiling)": lambda rows: any(
        b["n"] != a["n"] for a, b in pairs(rows, lambda x: x["n"] < 3)
    ),
    "not at_least(2, t.n == 1, t.n == 2, t.n == 3)": lambda rows: len({x["n"] for x in rows}) < 2,
}  # fmt: skip


def compiled(folder, *conditions):
    refs = {"baseline_catalog_refs": ["t@1.0.0"], "allowed_catalog_refs": ["t@1.0.0"]}
    patch = rules(*conditions, **refs)
    patch["decision_logic"]["unmatched"] = "default"
    return compile_project(folder, patch, {"catalog/t.sql": QUERY})


def tables(count):
    pick = random.Random(0).choice
    cells = [("a", "a", "b", None), (1, 2, 3), (0.1, 2.5, None), (*TIMES, *TIMES, None)]
    return [
        [dict(zip(COLUMNS, map(pick, cells), strict=True)) for _ in range(pick((0, 1, 2, 3, 3, 4)))]
        for _ in range(count)
    ]


def possible(meaning, rows):
    """The answers for each time that a row with none may have had, and each order of ties."""
    answers = set()
    for times in product(*[[row["seen"]] if row["seen"] else TIMES for row in rows]):
        timed = [row | {"seen": time} for row, time in zip(rows, times, strict=True)]
        answers |= {meaning(sorted(x, key=lambda row: row["seen"])) for x in permutations(timed)}
    return answers


@pytest.mark.parametrize("condition", MEANINGS)
def test_an_automatic_label_is_right_whatever_the_order_was(tmp_path, condition):
    bundle, sure = compiled(tmp_path, condition), []
    for rows in tables(80):
        runner = Runner(bundle, RecordedEvidence({"t": rows}))
        result = runner.run({"account_id": "a1", "ceiling": 3}, NOW)
        answers = possible(MEANINGS[condition], rows)
        if result.route == "auto":
            assert answers == {result.label == "REMOVE"}, rows
            sure.append(result.label)
        elif all(row["seen"] for row in rows) and "previous" not in condition:
            assert len(answers) == 2, rows
    assert len(sure) > 55 and len(set(sure)) == 2


@pytest.mark.slow
def test_sql_gives_the_same_or_is_unsure(sql_engine, tmp_path):
    cases, plan = tables(120), compiled(tmp_path, *MEANINGS).plan
    rows = [(f"a{key}", *row.values()) for key, own in enumerate(cases) for row in own]
    sql_engine.load("t", {"k": "string", **COLUMNS}, rows)
    sql_engine.load("cases", CASES, [(key, NOW, f"a{key}", False, 3) for key in range(120)])
    for part in (slice(0, 4), slice(4, 6), slice(6, None)):
        answers = sql_engine.backtest(plan._replace(rules=plan.rules[part]))
        for key, hits in answers.items():
            times = [row["seen"] for row in cases[key]]
            if hits is None:
                assert None in times or len(set(times)) < len(times)
                continue
            for at, condition in enumerate(list(MEANINGS)[part]):
                assert possible(MEANINGS[condition], cases[key]) == {at in hits}, condition


PROOFS = {
    "count(t within 1h) > count(t within 1d)": True,
    "count(t within 1h) < count(t within 1d)": False,
    "last(t.n) > max(t.n)": True,
    "last(t.n) < max(t.n) and first(t.n) > min(t.n)": False,
    "last(t.seen) < first(t.seen)": True,
    "last(t.n where t.n > 5) == 5": True,
    "previous(t.n where t.n > 5) == 5": True,
    "previous(t.n where t.n > 5) != previous(t.n)": False,
    "at_least(2, t.n == 1, t.n == 2) and none(t.n == 1)": True,
    "at_least(2, t.n == 1, t.n == 2, t.n == 3) and none(t.n == 1)": False,
    "count_matches(t.kind, 'a') < 0": True,
}


def test_the_prover_knows_what_cannot_hold(tmp_path):
    plan = compiled(tmp_path, *PROOFS).plan
    search = Search(World([plan]))
    assert {rule.source: search.is_impossible(rule.condition) for rule in plan.rules} == PROOFS


@pytest.mark.parametrize(
    ("least", "truth"), [(1, Truth.TRUE), (2, Truth.UNDECIDED), (3, Truth.FALSE)]
)
def test_at_least_is_decided_where_the_known_parts_settle_it(tmp_path, least, truth):
    condition = f"at_least({least}, input.ceiling > 1, input.ceiling > 5, t.n > 1)"
    bundle = compiled(tmp_path, condition)
    case = Interpreter({}, {"ceiling": 3}, NOW, {"t": Truth.UNDECIDED})
    rule = bundle.plan.rules[0]
    assert case.truth(rule.condition) is truth
    if truth is Truth.TRUE:
        assert explain(rule, case)["values"] == {"input.ceiling": 3}


@pytest.mark.parametrize("negation", ["", "not "])
@pytest.mark.parametrize("least", [1, 2])
def test_sql_and_proofs_wait_for_a_query_just_where_a_run_does(tmp_path, negation, least):
    text = f"{negation}at_least({least}, input.ceiling > 1, t.n > 1 and input.ceiling > 5)"
    condition = compiled(tmp_path, text).plan.rules[0].condition
    for ceiling, rows in product((0, 3, 9), tables(5)):
        inputs = {"ceiling": ceiling}
        waiting = Interpreter({}, inputs, NOW, {"t": Truth.WAITING}).truth(condition)
        said = Interpreter({"t": rows}, inputs, NOW).value(known(condition, {"t": FALSE}), {})
        assert said == (waiting is Truth.TRUE)
