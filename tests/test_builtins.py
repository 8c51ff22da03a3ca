"""Every built-in's examples and null rule, on every back end."""

import random
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta

import pytest

from builtin_forms import DRAWN, NOT_DRAWN, forms_of
from commands import ROOT
from playbook_compiler import compile_playbook
from playbook_compiler.proofs.search import Search
from playbook_compiler.proofs.world import World
from playbook_compiler.sqlgen import Inexpressible
from playbook_compiler.sqlgen.dialects import DIALECTS
from playbook_runtime import Bundle
from playbook_runtime.bundle import codec
from playbook_runtime.errors import BundleError
from playbook_runtime.expressions.builtins import all_builtins
from playbook_runtime.expressions.builtins.record import BY_A_RUN, REGISTERED, NotInSql
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.expressions.tree import FALSE, NULL, Expr, negate, walk
from playbook_runtime.values import NUMERIC
from projects import rules, write_project
from random_playbooks import NOW, Generator, analyse_conditions, sound_conditions
from sql_engines import CASES

# No condition can spell a roll-out, which tests/compiler/checker/test_rule_life.py covers.
RECORDS = [each for each in all_builtins() if each.op != "in_rollout"]
EACH = pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.op)
ROWS = {"t": [{"n": n, "day": date(2026, 1, 31), "tags": ("a", "b")} for n in (1, 2, 2, None)]}
QUERY = """-- catalog_id: t
-- version: 1.0.0
-- columns: n integer, day date, tags string[]
SELECT n, day, tags FROM t WHERE k = :account_id"""
COLUMN_TYPES = {"string": "string", "number": "float", "time": "datetime", "boolean": "boolean"}
AWKWARD = {
    "string": [
        None, "", " ", "us", "US", "Ca  sino ", "straße", "e\u0301a", "İΣ", "日本🙂", "a%_\\",
        "it's", "http://x.a.example/", "kim@b.example", "10.0.0.1", "::1", "a\nb",
    ],
    "float": [None, 0.0, 1.0, -4.0, 0.1, 0.3, 2.5, -2.5, 2.675, 51.5, -120.25, 1e-7, 123456.0],
    "datetime": [None, NOW, datetime(1969, 12, 31, 23, 59, tzinfo=UTC), NOW + timedelta(hours=59)],
    "boolean": [None, True, False],
}  # fmt: skip
# What bundles of each format may hold. A format that has been released never gains anything.


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    """For each built-in, a plan all of whose rules must hold: its examples, and its null rule."""
    return {each.op: _plan(each, tmp_path_factory.mktemp(each.op)) for each in RECORDS}


def _plan(record, folder):
    assert record.examples, "it needs an example"
    conditions = [f"({text}) == {value}" for text, value in record.examples]
    refs = ["t@1.0.0"]
    patch = rules(
        *conditions,
        baseline_catalog_refs=refs,
        allowed_catalog_refs=refs,
        tables={"limits": {"US": 500, "NO": 300}},
    )
    patch["scores"] = {"risk": [{"signal_id": "big", "when": "t.n > 1", "points": 10}]}
    plan = compile_playbook(write_project(folder, patch, {"catalog/t.sql": QUERY})).plan
    calls = [n for n in walk(*[rule.condition for rule in plan.rules]) if n.op == record.op]
    assert calls, "no example uses it"
    more = [
        plan.rules[0]._replace(id=f"null{at}", source=f"null at {at}", condition=condition)
        for at, condition in enumerate(_with_nulls(calls[0], record))
    ]
    return plan._replace(rules=(*plan.rules, *more))


def _with_nulls(call, record):
    if record.nulls not in ("gives null", "is false") or call.bare:
        return
    for at, arg in enumerate(call.args):
        if arg.op == "list" or record.signature.parameters_for(len(call.args))[at].is_constant:
            continue
        null = Expr("if", arg.type, (FALSE, arg, NULL))
        node = Expr(call.op, call.type, (*call.args[:at], null, *call.args[at + 1 :]), call.value)
        test = Expr("test", "boolean", (node if record.is_test else _is_null(node),))
        yield negate(test) if record.is_test else test


def _is_null(node):
    return Expr("is_null", "boolean", (node,))


@EACH
def test_the_interpreter_compiled_code_and_a_saved_bundle(record, plans):
    plan = plans[record.op]
    for rule in plan.rules:
        assert Interpreter(ROWS, {}, NOW).value(rule.condition, {}) is True, rule.source
        both = (rule._replace(id="opposite", condition=negate(rule.condition)), rule)
        saved = Bundle(plan._replace(rules=both)).to_bytes()
        assert Bundle.from_bytes(saved).first_match(ROWS, now=NOW) == rule.id, rule.source


@EACH
def test_the_prover_never_calls_an_example_impossible(record, plans):
    plan = plans[record.op]
    search = Search(World([plan]))
    assert [rule.source for rule in plan.rules if search.is_impossible(rule.condition)] == []


@EACH
def test_a_table_of_sql_has_every_dialect(record):
    assert not isinstance(record.sql, Mapping) or set(record.sql) == set(DIALECTS)


@pytest.mark.slow
def test_sql_gives_the_same_or_the_stated_refusal(sql_engine, plans):
    rows = [("a", row["n"], row["day"], None) for row in ROWS["t"]]
    sql_engine.load("t", {"k": "string", "n": "integer", "day": "date", "tags": "string"}, rows)
    sql_engine.load("cases", CASES, [(0, NOW, "a", False, 4)])
    for record in RECORDS:
        plan, sql = plans[record.op], record.sql
        sql = sql[sql_engine.dialect] if isinstance(sql, Mapping) else sql
        if isinstance(sql, NotInSql):
            with pytest.raises(Inexpressible, match=sql.why):
                sql_engine.backtest(plan)
            continue
        if record.op in ("has_item", "item_count"):
            continue  # SQL reads no list, so a run decides each case that has one
        # An example is an exact tie, which SQL may leave to a run, as it may an odd argument.
        if not (sql == BY_A_RUN or record.unsure_text or record.unsure_when):
            hits = sql_engine.backtest(plan, trust_ties=True)[0]
            assert [rule.source for at, rule in enumerate(plan.rules) if at not in hits] == []
            continue
        for rule in plan.rules[: len(record.examples)]:
            assert sql_engine.backtest(plan._replace(rules=(rule,)))[0] in (None, [0]), rule.source


@pytest.mark.parametrize("sql_engine", [x for x in DIALECTS if x != "spark"], indirect=True)
@pytest.mark.parametrize("record", DRAWN, ids=lambda record: record.op)
@pytest.mark.slow
def test_awkward_values_raise_nothing_and_sql_agrees_or_is_unsure(record, sql_engine, tmp_path):
    pick, sure = random.Random(0).choice, 0
    for form, kind in list(forms_of(record))[:3]:
        if "duration" in form or kind == "duration":
            continue
        names = iter("abcd")
        text = re.sub(
            r"{(\w+)}",
            lambda m, names=names: "" if m[1] == "not" else f"t.{m[1]}_{next(names)}",
            form,
        )
        columns = {name: COLUMN_TYPES[name[:-2]] for name in re.findall(r"t\.(\w+)", text)}
        columns["want"] = COLUMN_TYPES[kind]
        declared = ", ".join(f"{name} {own}" for name, own in columns.items())
        query = (
            QUERY.split("-- columns")[0]
            + f"-- columns: {declared}\nSELECT * FROM t WHERE k = :account_id"
        )
        want = "max(t.want)" if record.is_aggregate else "t.want"
        same = (
            f"abs({text} - {want}) < 1e-9 * (1 + abs({want}))"
            if kind == "number"
            else f"({text}) == {want}"
        )
        refs = {"baseline_catalog_refs": ["t@1.0.0"], "allowed_catalog_refs": ["t@1.0.0"]}
        patch = rules(
            f"{same} or (({text}) is null and {want} is null)", f"({text}) is null", **refs
        )
        plan = compile_playbook(write_project(tmp_path, patch, {"catalog/t.sql": query})).plan
        call, rows = next(n for n in walk(plan.rules[1].condition) if n.op == record.op), []
        for key in range(60):
            own = [
                {name: pick(AWKWARD[type]) for name, type in columns.items()}
                for _ in range(pick((1, 2, 5)) if record.is_aggregate else 1)
            ]
            value = Interpreter({"t": own}, {}, NOW).value(call, {"t": own[0]})
            value = float(value) if isinstance(value, float) else value
            rows += [(f"a{key}", *(row | {"want": value}).values()) for row in own]
        sql_engine.load("t", {"k": "string", **columns}, rows)
        sql_engine.load("cases", CASES, [(key, NOW, f"a{key}", False, 4) for key in range(60)])
        try:
            answers = sql_engine.backtest(plan._replace(rules=plan.rules[:1]))
        except Inexpressible:
            assert isinstance(record.sql, NotInSql) or isinstance(
                record.sql[sql_engine.dialect], NotInSql
            )
            return
        assert [row for row in rows if answers[int(row[0][1:])] == []] == [], text
        sure += sum(hits is not None for hits in answers.values())
    assert sure or BY_A_RUN in (record.sql, *getattr(record.sql, "values", list)())


@EACH
def test_sqlite_is_asked_to_call_only_functions_of_text_and_numbers(record):
    if REGISTERED in (record.sql.values() if isinstance(record.sql, Mapping) else [record.sql]):
        assert not record.is_aggregate
        assert all(p.types and p.types <= {"string", *NUMERIC} for p in record.signature.parameters)


def test_the_random_generator_writes_every_one(tmp_path):
    plan = analyse_conditions(tmp_path, sound_conditions(tmp_path, Generator(0), 3000)).checked.plan
    written = {node.op for node in walk(*[rule.condition for rule in plan.rules])}
    assert {record.op for record in RECORDS} - written == NOT_DRAWN - {"in_rollout"}
    assert written >= {"peak", "sequence", "absence", "previous", "first", "last", "at_least"}


def test_a_runtime_that_lacks_one_says_to_upgrade(plans, monkeypatch):
    saved = Bundle(plans["abs"]).to_bytes()
    monkeypatch.setattr(codec, "find", {each.op: each for each in RECORDS if each.op != "abs"}.get)
    with pytest.raises(BundleError, match="`abs`, which this release lacks; upgrade"):
        Bundle.from_bytes(saved)


def test_the_manual_has_every_one():
    manual = (ROOT / "docs" / "language.md").read_text()
    lines = [f"| `{each.usage}` | {each.doc} |" for each in RECORDS if each.name]
    assert [line for line in lines if line not in manual] == []
