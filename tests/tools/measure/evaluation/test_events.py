"""Golden sets of events, for a playbook that needs no database."""

import json

import pytest

from commands import as_json, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime.plan import Knowledge, Note
from playbookc.measure.evaluation.firewall import Firewall
from playbookc.measure.evaluation.loading import RowChecker

PLAYBOOK = """
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: author}
  - {field_name: post, from: record.id}
  - {field_name: links, from: record.links, fields: [{field_name: url}, {field_name: site_id}]}
history:
  earlier: {of: decisions, same: author, within: 1d}
labels: [{label_id: REMOVE}, {label_id: OK}]
decision_logic:
  default_label: OK
  unmatched: default
  hard_rules:
    - {rule_id: bad_link, condition: links.url contains 'bad', outcome: REMOVE}
    - rule_id: struck_once_already
      condition: any(earlier.rule == 'bad_link')
      outcome: REMOVE
"""
# An author, an hour, a link and the right label. Ann's bad link strikes only her later posts.
POSTS = [("ann", 3, "ok", "REMOVE"), ("ann", 1, "ok", "OK"), ("ann", 2, "bad", "REMOVE")]
POSTS += [("bob", 4, "ok", "OK")]


@pytest.fixture
def playbook(tmp_path):
    (path := tmp_path / "posts.playbook.yaml").write_text(PLAYBOOK)
    return path


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_a_golden_set_keeps_an_events_empty_text(playbook):
    event = {"author": "", "record": {"id": "", "links": []}, "expected_label": "OK"}
    cases, out = write(playbook.with_name("c.jsonl"), [event]), playbook.with_name("g.jsonl")
    playbookc("golden", playbook, "--cases", cases, "--now", "2026-01-01T00:00:00Z", "--out", out)
    assert json.loads(out.read_text())["input"] == {"author": "", "post": "", "links": []}


def bare_row(author, hour, url, label):
    inputs = {"author": author, "post": f"p{hour}", "links": [{"url": url, "site_id": "site9"}]}
    row = {"id": f"case{hour}", "slice": f"h{hour}", "input": inputs, "provenance": "made up"}
    return row | {"now": f"2026-06-01T0{hour}:00:00Z", "expected": {"label": label}}


def test_a_set_is_built_from_events(playbook, tmp_path):
    events = [
        {"author": author, "now": f"2026-06-01T0{hour}:00:00Z", "expected_label": label}
        | {"record": {"id": f"p{hour}", "links": [{"url": url, "site_id": "s"}]}}
        for author, hour, url, label in POSTS
    ]
    build = "golden", playbook, "--cases", write(tmp_path / "events.jsonl", events)
    playbookc(*build, "--out", golden := tmp_path / "set.jsonl")
    playbookc(*build, "--out", golden, "--check")
    first = json.loads(golden.read_text().splitlines()[0])
    assert [row["rule"] for row in first["evidence"].pop("earlier")] == [None, "bad_link"]
    assert first["evidence"] == {}
    assert as_json("eval", playbook, "--golden", golden)["correct"] == 4


def test_rows_without_evidence_see_the_whole_set_before_them(playbook, tmp_path):
    golden = write(tmp_path / "set.jsonl", [bare_row(*post) for post in POSTS])
    assert as_json("eval", playbook, "--golden", golden)["correct"] == 4
    assert as_json("eval", playbook, "--golden", golden, "--slice", "h3")["correct"] == 1


def test_a_playbook_that_reads_only_its_event(playbook, tmp_path):
    text = PLAYBOOK[: PLAYBOOK.index("    - rule_id: struck")]
    playbook.write_text(text[: text.index("history:")] + text[text.index("labels:") :])
    golden = write(tmp_path / "set.jsonl", [bare_row(*post) for post in POSTS])
    report = as_json("eval", playbook, "--golden", golden, "--report", tmp_path / "page.html")
    assert (report["correct"], report["warnings"]) == (3, [])
    write(golden, [bare_row(*POSTS[0]) | {"evidence": {"links": []}}])
    assert "is an input" in playbookc("eval", playbook, "--golden", golden, status=2).stderr


def test_the_firewall_knows_a_case_by_its_keys_and_not_by_the_names_of_rules(playbook):
    claims = ["Ann spams", "p3 was spam", "site9 is ours", "struck_once_already is strict", "bob"]
    notes = tuple(Note(f"n{at}", "precedent", claim) for at, claim in enumerate(claims))
    plan = compile_playbook(playbook).plan._replace(knowledge=Knowledge(notes))
    case = RowChecker(plan).check(1, bare_row(*POSTS[0]))
    assert Firewall(plan).leaks(case, ["struck_once_already"]) == set(notes[:3])
