"""`on_failure`, tags and the values in notices."""

from datetime import UTC, datetime

import pytest

from playbook_runtime import Bundle, RecordedEvidence, Runner
from projects import compile_project

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
HEAD = "-- catalog_id: {0}\n-- version: 1.0.0\n-- columns: n integer, x float\n{1}"
FILES = {
    f"catalog/{name}.sql": HEAD.format(name, more) + "SELECT n, x FROM t"
    for name, more in [("a", ""), ("b", ""), ("one", "-- rows: one\n-- required: true\n")]
}
DOWN, FLOOD, HIT = {"error": "down"}, [{"n": 0}] * 4, [{"n": 9}]


def rule(condition, **keys):
    return {"rule_id": condition.split(".")[0], "condition": condition, "outcome": "REMOVE", **keys}


def decide(tmp_path, hard_rules, evidence, usual=None, inputs=None, **patch):
    logic = {"hard_rules": hard_rules, "unmatched": "default", "on_failure": usual}
    refs = {"baseline_catalog_refs": ["a@1.0.0", "b@1.0.0"], "allowed_catalog_refs": None}
    labels = [{"label_id": "REMOVE", "actions": ["hide"]}, {"label_id": "OK"}]
    patch = {"decision_logic": logic | {"default_label": "OK"}, "labels": labels, **refs, **patch}
    bundle = Bundle.from_bytes(compile_project(tmp_path, patch, FILES).to_bytes())
    runner = Runner(bundle, RecordedEvidence(evidence), max_rows=3)
    return runner.run({"account_id": "a1", **(inputs or {})}, NOW)


def summary(result):
    return result.label, result.route, result.assumed_rules, result.undecided_rules


@pytest.mark.parametrize(
    ("own", "usual", "rows", "expected"),
    [
        (None, None, DOWN, ("OK", "review", [], ["a"])),
        ("skip", None, DOWN, ("OK", "auto", ["a"], [])),
        (None, "skip", DOWN, ("OK", "auto", ["a"], [])),
        ("review", "skip", DOWN, ("OK", "review", [], ["a"])),
        ("match", "skip", DOWN, ("REMOVE", "auto", ["a"], [])),
        ("skip", None, FLOOD, ("OK", "review", [], ["a"])),
        ("match", None, FLOOD, ("REMOVE", "auto", ["a"], [])),
        ("match", None, [], ("OK", "auto", [], [])),
    ],
)
def test_an_undecided_rule_counts_as_it_says(tmp_path, own, usual, rows, expected):
    result = decide(tmp_path, [rule("a.n > 5", on_failure=own)], {"a": rows}, usual)
    assert summary(result) == expected


def test_a_query_that_another_rule_needs_still_counts(tmp_path):
    rules = [rule("a.n > 5", on_failure="skip"), rule("b.n > 5 and a.n > 1")]
    assert decide(tmp_path, rules, {"a": DOWN}).review_reasons == ["missing_evidence"]


def test_a_query_that_no_rule_reads_follows_the_playbook(tmp_path):
    rules = [rule("a.n > 5", on_failure="skip")]
    assert decide(tmp_path, rules, {"b": DOWN}).route == "review"
    assert decide(tmp_path, rules, {"b": DOWN}, "skip").route == "auto"


def test_a_flood_cannot_switch_a_rule_off_through_a_deep_dive(tmp_path):
    dive = {
        "module_id": "d",
        "entry_conditions": [{"expression": "count(a) > 0"}],
        "query_refs": ["b@1.0.0"],
    }
    patch = {
        "baseline_catalog_refs": ["a@1.0.0"],
        "allowed_catalog_refs": ["a@1.0.0", "b@1.0.0"],
        "deep_dive_modules": [dive],
    }
    for rows, route in [(DOWN, "auto"), (FLOOD, "review")]:
        assert decide(tmp_path, [rule("b.n > 5")], {"a": rows}, "skip", **patch).route == route


TAGS = [
    {"tag_id": "late", "when": "b.n > 5", "actions": ["blur", "hide"]},
    {"tag_id": "never", "when": "input.account_id == 'a2'", "actions": ["no"]},
    {"tag_id": "always", "when": "input.account_id == 'a1'", "actions": ["log"]},
]


def test_every_tag_that_holds_is_given_whatever_the_label(tmp_path):
    result = decide(tmp_path, [rule("a.n > 5", actions=["ban"])], {"a": HIT, "b": HIT}, tags=TAGS)
    assert (result.tags, result.actions) == (["late", "always"], ["hide", "ban", "blur", "log"])


@pytest.mark.parametrize(
    ("usual", "expected", "tags"),
    [
        (None, ("REMOVE", "review", [], ["late"]), ["always"]),
        ("skip", ("REMOVE", "auto", ["late"], []), ["always"]),
        ("match", ("REMOVE", "auto", ["late"], []), ["late", "always"]),
    ],
)
def test_an_undecided_tag_is_treated_as_a_rule_is(tmp_path, usual, expected, tags):
    result = decide(tmp_path, [rule("a.n > 5")], {"a": HIT, "b": DOWN}, usual, tags=TAGS)
    assert (summary(result), result.tags) == (expected, tags)


def test_a_tag_on_a_value_that_cannot_be_read_goes_to_a_person(tmp_path):
    tags = [{"tag_id": "near", "when": "in_network(input.account_id, '10.0.0.0/8')"}]
    assert decide(tmp_path, [], {}, tags=tags).review_reasons == ["unknown_value"]


@pytest.mark.parametrize(
    ("notice", "filled"),
    [
        ("{{input.account_id}}: {{ count(a) }} of {{ sum(a.x) }}.", "a1: 2 of 0.3."),
        ("{{ max(a.n) / 3 }} {{ a.n > 8 }} {{ 90m }} {{ now }}", "3 true 90m " + NOW.isoformat()),
        ("<{{ max(a.n where a.n > 9) }}> {{ count(b) }}", "<> [unknown]"),
        ("{{ '{{' }} input.account_id {{ '}}' }}", "{{ input.account_id }}"),
    ],
)
def test_a_notice_is_filled_in(tmp_path, notice, filled):
    evidence = {"a": [{"n": 9, "x": 0.1}, {"n": 1, "x": 0.2}], "b": DOWN}
    assert decide(tmp_path, [rule("a.n > 5", notice=notice)], evidence).notice == filled
