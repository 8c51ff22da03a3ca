"""The trail of a playbook that has events, histories, tags and `on_failure`."""

import csv
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from commands import as_json, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import (
    RecordedEvidence,
    Runner,
    ScriptedModel,
    SessionConflictError,
    open_audit,
    open_evidence,
)
from projects import merged

PLAYBOOK = """
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: author, from: by.id}
  - {field_name: email, from: by.email}
  - {field_name: reply_to, required: false}
  - {field_name: sent, field_type: epoch, required: false}
  - {field_name: langs, field_type: 'string[]', required: false}
  - field_name: links
    fields:
      - {field_name: url, from: to.uri}
      - {field_name: price, field_type: float, required: false}
      - {field_name: seen, field_type: epoch, required: false}
history:
  mails: {of: mails@1.0.0, same: {address: email}, within: 30d}
  earlier: {of: decisions, same: author, within: 1d}
tags: [{tag_id: linked, when: count(links) > 0, actions: [blur]}]
labels: [{label_id: REMOVE}, {label_id: OK, notice: 'Thanks, {{ input.author }}'}]
decision_logic:
  default_label: OK
  unmatched: default
  on_failure: skip
  hard_rules:
    - {rule_id: burst, condition: count(earlier) >= 2, outcome: REMOVE}
    - {rule_id: mailer, condition: count(mails) >= 2, outcome: REMOVE}
"""
CATALOG = """-- catalog_id: mails
-- version: 1.0.0
-- rows: history
-- time: at
-- columns: address string, cc string, at datetime
SELECT address, cc, at FROM mails
"""
EMAIL, URL, PRICE = "zq@secret.example", "https://secret.example/p", "0.12345678901234567890123"
EVENT = {
    "by": {"id": "a1", "email": EMAIL, "phone": "secret phone"},
    "sent": 1780315200.5,
    "langs": ["no", "en"],
    "links": [{"to": {"uri": URL}, "price": PRICE, "seen": 1780000000}],
}
NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
HIDING = "never_store: [input.email, links.url]\n"
MAILER = "count(mails) >= 2"


class Project:
    """A playbook, its database and its trail. `changes` are pairs of an old text and a new."""

    def __init__(self, folder):
        self.folder, self.audit, self.database = folder, folder / "audit.db", folder / "mails.db"
        (folder / "catalog").mkdir()
        (folder / "catalog" / "mails.sql").write_text(CATALOG)
        with closing(sqlite3.connect(self.database, isolation_level=None)) as connection:
            connection.execute("CREATE TABLE mails (address text, cc text, at text)")
            row = EMAIL, EMAIL.upper(), "2026-05-20 00:00:00"
            connection.execute("INSERT INTO mails VALUES (?, ?, ?)", row)

    def playbook(self, *changes, more=""):
        text = PLAYBOOK + more
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (path := self.folder / "posts.playbook.yaml").write_text(text)
        return path

    def run(self, playbook, session="s", event=EVENT, now=NOW, rows=None, model=None):
        with open_audit(str(self.audit)) as audit, open_evidence(str(self.database)) as database:
            evidence = database if rows is None else RecordedEvidence(rows)
            runner = Runner(compile_playbook(playbook), evidence, model, audit)
            return runner.run(event=event, now=now, session_id=session)

    def replayed(self, *options, status=0):
        return as_json("audit", "replay", "--audit", self.audit, *options, status=status)[
            "sessions"
        ]

    def bytes(self):
        return b"".join(path.read_bytes() for path in self.folder.glob("audit.db*")).lower()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_record_restores_exactly(project):
    playbook = project.playbook()
    project.run(playbook, "first")
    first, again = project.run(playbook), project.run(playbook)
    assert again.repeated and again == first and len(first.evidence["earlier"]) == 1
    assert again.inputs["links"][0]["price"] != float(PRICE)
    rounded = merged(EVENT, {"links": [EVENT["links"][0] | {"price": float(PRICE)}]})
    with pytest.raises(SessionConflictError):
        project.run(playbook, event=rounded)
    assert [each["outcome"] for each in project.replayed()] == ["same", "same"]
    assert b"secret phone" not in project.bytes()


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ((MAILER, MAILER), "same"),
        (("{{ input.author }}", "{{ lower(input.email) }}"), "same"),
        (
            ("{{ input.author }}", "{{ count(mails where mails.address contains mails.cc) }}"),
            "same",
        ),
        ((MAILER, "lower(input.email) contains 'zq'"), "limited"),
        ((MAILER, "input.email == 'b@b.example'"), "limited"),
        ((MAILER, "links.url contains 'https'"), "limited"),
        ((MAILER, "\"in_network(input.email, '10.0.0.0/8')\""), "limited"),
        (("count(links) > 0", "any(links.url contains 'ftp')"), "limited"),
        (("unmatched: default", "unmatched: ask"), "limited"),
    ],
)
def test_what_is_never_stored_is_nowhere_in_the_store(project, change, outcome):
    playbook, event = project.playbook(change, more=HIDING), EVENT | {"reply_to": EMAIL}
    reply = json.dumps({"verdict": "OK", "rationale": f"{EMAIL} {URL}", "confidence_score": 0.9})
    first = project.run(playbook, event=event, model=ScriptedModel([reply]))
    project.run(playbook, "down", event, rows={"mails": {"error": f"no such {EMAIL}"}})
    again = project.run(playbook, event=event)
    assert first.inputs["email"] == first.evidence["mails"][0]["address"] == EMAIL
    assert b"secret" not in project.bytes() and b"a1" in project.bytes()
    assert (again.repeated, again.label, again.tags) == (True, first.label, first.tags)
    assert again.inputs["email"] == again.inputs["links"][0]["url"] == "[not stored]"
    assert project.replayed()[0]["outcome"] == outcome
    found = as_json("audit", "list", "--audit", project.audit, "-i", f"email={EMAIL}")
    assert not found["sessions"] and "never stored" in found["warnings"][0]
    for output in ("text", "html"):
        playbookc("audit", "show", "s", "--audit", project.audit, "--format", output)
    playbookc("audit", "verify", "--audit", project.audit)


def test_a_retry_is_told_from_another_case_by_all_that_is_stored(project):
    playbook = project.playbook(more=HIDING)
    project.run(playbook)
    for patch in ({"by": {"id": "a2"}}, {"links": EVENT["links"] * 2}, {"reply_to": EMAIL}):
        with pytest.raises(SessionConflictError, match="other inputs"):
            project.run(playbook, event=merged(EVENT, patch))
    with pytest.raises(SessionConflictError) as conflict:
        project.run(project.playbook(("version: 1.0.0", "version: 2.0.0"), more=HIDING))
    assert conflict.value.result.label == "OK"


def test_a_key_that_repeats_a_hidden_input_still_counts(project):
    playbook, event = project.playbook(more=HIDING), merged(EVENT, {"by": {"id": EMAIL}})
    labels = [project.run(playbook, f"s{n}", event).label for n in range(3)]
    assert labels == ["OK", "OK", "REMOVE"]


@pytest.mark.parametrize(
    ("change", "outcome", "note"),
    [
        (("within: 30d", "within: 7d"), "different", "within 30d, by at, not as"),
        (("address: email", "cc: email"), "different", "same cc:email"),
        (("within: 1d", "within: 2d"), "different", "`earlier` counts as failed"),
        (("from: by.id", "from: by.name"), "different", "another value of `:author`"),
        (("from: by.email", "from: by.mail"), "different", "another value of `:email`"),
        (("count(links) > 0", "count(links) > 1"), "different", "made then"),
        (("Thanks", "Hello"), "different", "made then"),
        ((MAILER, "input.email contains 'x'"), "limited", "`input.email` is never stored"),
        (("field_name: reply_to,", "field_name: other, from: a.b,"), "same", "made then"),
    ],
)
def test_a_replay_with_another_version(project, change, outcome, note):
    for session in ("first", "s"):
        project.run(project.playbook(more=HIDING), session)
    status = {"same": 0, "different": 1, "limited": 2}[outcome]
    [found] = project.replayed("s", "--with", project.playbook(change), status=status)
    assert found["outcome"] == outcome and note in " ".join(found["notes"])


def test_a_part_of_the_event_that_was_not_recorded_is_not_taken_as_null(project):
    project.run(project.playbook())
    changes = ("field_name: seen,", "field_name: opens,"), (MAILER, "links.opens < now")
    [found] = project.replayed("--with", project.playbook(*changes), status=2)
    assert found["outcome"] == "limited" and "`links.opens` was not recorded" in found["notes"][0]


def test_tags_and_assumed_rules_are_found_and_counted(project):
    bundle = compile_playbook(project.playbook())
    with open_audit(str(project.audit)) as audit:
        for n in range(60):  # the database is down for the last 15, which are the recent ones
            rows = RecordedEvidence({"mails": {"error": "down"}} if n >= 45 else {})
            event = merged(EVENT, {"by": {"id": f"a{n}"}, "links": EVENT["links"][: n % 2]})
            now = NOW if n >= 45 else NOW - timedelta(days=2)
            Runner(bundle, rows, audit=audit).run(event=event, now=now, session_id=f"s{n}")
    store = "--audit", project.audit

    def listed(*filters):
        return [
            int(x["session_id"][1:]) for x in as_json("audit", "list", *store, *filters)["sessions"]
        ]

    assert listed("--assumed") == listed("--assumed-rule", "mailer") == list(range(45, 60))
    assert listed("--tag", "linked") == list(range(1, 60, 2))
    assert listed("--assumed-rule", "burst") == []
    assert "did you mean `linked`" in playbookc("audit", "list", *store, "--tag", "linkd").stderr
    assert "tags: linked  assumed: mailer" in playbookc("audit", "list", "s59", *store).stdout
    shown = playbookc("audit", "show", "s59", *store).stdout
    assert "linked" in shown and "assumed" in shown
    assert as_json("audit", "replay", *store)["same"] == 60
    playbookc("audit", "verify", *store)

    asked, page = ("health", *store, "--now", "2026-06-01T13:00Z"), project.folder / "health.html"
    health = as_json(*asked, "--report", page, status=1)
    alarms = [(x["kind"], x["rule"] or x["query"]) for x in health["alarms"]]
    assert alarms == [("assumed", "mailer"), ("failing", "mails")]
    assert [x["assumed"] for x in health["playbooks"] + health["rules"]] == [15, 0, 15]
    assert [(x["tag"], x["hits"], x["baseline_hits"]) for x in health["tags"]] == [
        ("linked", 8, 22)
    ]
    assert "linked" in playbookc(*asked, status=1).stdout and "linked" in page.read_text()


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl"])
def test_exported_cases_make_a_golden_set_with_the_same_decisions(project, name):
    playbook, cases, golden = project.playbook(), project.folder / name, project.folder / "g.jsonl"
    for minutes, label in ((0, "OK"), (1, "OK"), (2, "REMOVE")):
        project.run(playbook, f"s{minutes}", now=NOW + timedelta(minutes=minutes))
        playbookc(
            "audit",
            "resolve",
            f"s{minutes}",
            "--label",
            label,
            "--by",
            "x",
            "--audit",
            project.audit,
        )
    playbookc("audit", "export", "--audit", project.audit, "--out", cases)
    lines = cases.read_text().splitlines()
    row = next(csv.DictReader(lines)) if name.endswith("csv") else json.loads(lines[0])
    assert row["decided_tags"] in ('["linked"]', ["linked"])
    cases.write_text("\n".join([*lines[:-3], *reversed(lines[-3:])]))  # the clocks give the order
    for source in (("--audit", project.audit), ("--cases", cases, "--db", project.database)):
        playbookc("golden", playbook, *source, "--out", golden)
        rows = sorted(map(json.loads, golden.read_text().splitlines()), key=lambda x: x["now"])
        assert [len(row["evidence"]["earlier"]) for row in rows] == [0, 1, 2]
        assert rows[0]["input"]["links"][0]["price"] == PRICE
        report = as_json("eval", playbook, "--golden", golden)
        assert (report["correct"], report["warnings"]) == (3, [])
    stale = playbookc("eval", project.playbook(("30d", "7d")), "--golden", golden, status=2)
    assert "within 30d" in stale.stderr and "within 7d" in stale.stderr


def test_a_golden_set_of_sessions_that_lack_an_input(project):
    playbook, golden = project.playbook(more=HIDING), project.folder / "g.jsonl"
    project.run(playbook)
    playbookc("audit", "resolve", "s", "--label", "OK", "--by", "x", "--audit", project.audit)
    playbookc("golden", playbook, "--audit", project.audit, "--out", golden)
    assert as_json("eval", playbook, "--golden", golden)["correct"] == 1
    reading = project.playbook((MAILER, "input.email contains 'x'"))
    refused = playbookc("golden", reading, "--audit", project.audit, "--out", golden, status=2)
    assert "`input.email` is never stored" in refused.stderr
