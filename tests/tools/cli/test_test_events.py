"""Tests files of playbooks with events, histories, tags and `on_failure`."""

import json

import pytest

from commands import as_json, playbookc
from payments import write_payments
from playbookc.author.testing.loading import check_test_file

TOP = "now: 2026-06-01T12:00:00Z\ninput: {customer: c1, amount: 100, payment_id: p9}\ntests:\n"
PASSING = """\
- name: an event
  event: {data: {customer: 7, amount: 1}, links: [{target: {uri: x}, clicks: 6}], other: 1}
  expect: {tags: [clicked], actions: [blur]}
- {name: a file, event: e.json, input: {amount: 2}, expect: {tags: [flagged]}}
- name: lists
  input: {flags: [new, 007], links: [{url: a}, {url: b, clicks: 9}], created: 1780000000}
  expect: {tags: [flagged, clicked]}
- name: strikes
  decisions: [{label: DECLINE, ago: 1d, times: 2}, {rule: unusual}, {}]
  expect: {rule: strikes, notice: 4 tries by c1}
- name: old strikes, and another's
  decisions: [{label: DECLINE, times: 2}, {label: DECLINE, ago: 25h},
    {label: DECLINE, customer: c2}]
  expect: {rule: none, tags: [], assumed_rules: []}
- {name: by name, evidence: {earlier: [{label: DECLINE, times: 3}]}, expect: {rule: strikes}}
- {name: a history, evidence: {card: [{amount: 10, ago: 2d}]}, expect: {rule: unusual}}
- name: the SQL leaves out what it should
  decisions: [{label: DECLINE}]
  tables:
    payments:
      - &row {payment_id: p1, customer: c1, amount: 10, paid_at: 2026-05-31, seen_at: 2026-05-31}
      - {<<: *row, amount: 999, customer: c2}
      - {<<: *row, amount: 999, payment_id: p9}
      - {<<: *row, amount: 999, paid_at: 2026-05-30}
      - {<<: *row, amount: 999, seen_at: 2026-06-02}
  expect: {rule: unusual}
- name: an outage
  decisions: {error: down}
  tables: {payments: {error: down}}
  expect: {label: APPROVE, route: auto, assumed_rules: [unusual, strikes]}
- {name: a flood, decisions: [{times: 10001}], expect: {route: review}}
"""


@pytest.fixture
def write(tmp_path):
    write_payments(tmp_path)
    (tmp_path / "e.json").write_text(json.dumps({"data": {"customer": "c"}, "flags": ["new"]}))

    def write(tests):
        (tmp_path / "p.tests.yaml").write_text(TOP + tests)
        return tmp_path / "p.tests.yaml"

    return write


def test_each_way_to_give_a_case(write):
    output = playbookc("test", write(PASSING), "--min-coverage", 100).stdout
    assert "4 of 4 rules and tags fired" in output
    assert "10 passed" in output


def test_a_failure_explains_tags_and_assumed_rules(write):
    path = write("- {name: a, decisions: {error: x}, expect: {tags: [clicked], assumed_rules: []}}")
    report = as_json("test", path, status=1)
    [test] = report["tests"]
    assert [each["key"] for each in test["mismatches"]] == ["tags", "assumed_rules"]
    statuses = {each["rule_id"]: each["status"] for each in test["rules"]}
    assert (statuses["strikes"], statuses["clicked"]) == ("assumed", "no_match")
    assert "tag:clicked" in report["coverage"]["playbooks"][0]["unfired"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("evidence: {card: [{customer: c2}]}", "differs from the input"),
        ("evidence: {card: [{ago: 49h}]}", "older than"),
        ("evidence: {card: [{ago: 0s}]}", "not before `now`"),
        ("evidence: {card: [{seen_at: null}]}", "not yet known"),
        ("evidence: {card: [{payment_id: p9}]}", "the case itself"),
        ("evidence: {earlier: [{at: 2027-01-01}]}", "not before `now`"),
        ("evidence: {links: []}", "is an input"),
        ("evidence: {earlier: []}, decisions: []", "already takes its rows"),
        ("decisions: [{label: DECLNE}]", "no label `DECLNE`"),
        ("decisions: [{label: null}]", "never null"),
        ("decisions: [{ago: 5}]", "should be a duration"),
        ("decisions: [{times: -1}]", "whole number"),
        ("now: soon, decisions: [{}]", "not a date"),
        ("input: {links: [{url: a, clcks: 1}]}", "no field `clcks`"),
        ("input: {links: [a]}", "should hold objects"),
        ("event: {data: {customer: c}}", "data.amount"),
        ("event: none.json", "none.json"),
    ],
)
def test_a_case_that_cannot_be_is_an_error(write, keys, words):
    [found] = check_test_file(write(f"- {{name: a, {keys}, expect: {{route: auto}}}}"))
    assert words in found.message
