"""A session that has an erased text only from rows of its histories is someone else's case."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from commands import as_json, playbookc
from own_decisions import minute
from playbook_compiler import compile_playbook
from playbook_runtime import Runner, ScriptedModel, open_audit, open_evidence
from playbookc.operate.trail.upkeep import upkeep_of

RATINGS = """-- catalog_id: ratings
-- version: 1.0.0
-- rows: history
-- time: rated_at
-- columns: rater string, ratee string, score integer, remark string, rated_at datetime
SELECT rater, ratee, score, remark, rated_at FROM ratings
"""
FRIENDS = """-- catalog_id: friends
-- version: 1.0.0
-- columns: friend string
SELECT friend FROM friends WHERE person = :ratee
"""
PLAYBOOK = """
use_case_id: ratings
version: 1.0.0
input_context: [{field_name: ratee}]
baseline_catalog_refs: [friends@1.0.0]
history:
  received: {of: ratings@1.0.0, same: ratee, within: 30d}
  earlier: {of: decisions, same: ratee, within: 14d}
labels:
  - {label_id: SUSPEND, notice: "The worst was {{ min(received.score) }}."}
  - {label_id: CHECK, review: true}
  - {label_id: ALLOW}
decision_logic:
  hard_rules:
    - rule_id: strikes
      condition: "any(earlier.label == 'SUSPEND')"
      outcome: CHECK
    - rule_id: bad
      condition: "any(received.score <= -5 and received.rater != '')"
      outcome: SUSPEND
    - {rule_id: popular, condition: "count(friends) > 9", outcome: ALLOW}
  default_label: ALLOW
  unmatched: ask
"""
ROWS = [("u_46", "bob", -9), ("u_467", "bob", -6), ("u_46", "cy", 3), ("u_46", "di", 3)]
GONE = dict.fromkeys(["rater", "ratee", "score", "remark"], "[not stored]")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ratings")
    (folder / "catalog").mkdir()
    (folder / "catalog/ratings.sql").write_text(RATINGS)
    (folder / "catalog/friends.sql").write_text(FRIENDS)
    (folder / "ratings.playbook.yaml").write_text(PLAYBOOK)
    with closing(sqlite3.connect(folder / "product.sqlite")) as database, database:
        database.execute("CREATE TABLE friends AS SELECT 'di' AS person, 'u_46' AS friend")
        database.execute("CREATE TABLE ratings (rater, ratee, score, remark, rated_at)")
        rows = [(*row, f"2026-03-01 11:0{at}:00") for at, row in enumerate(ROWS)]
        database.executemany("INSERT INTO ratings VALUES (?, ?, ?, NULL, ?)", rows)
    return folder


@pytest.fixture(scope="module")
def bundle(folder):
    return compile_playbook(folder / "ratings.playbook.yaml")


@pytest.fixture
def run(folder, bundle, location):
    clock = iter(range(99))

    def run(name, ratee, reply="{}"):
        with open_audit(location) as audit, open_evidence(str(folder / "product.sqlite")) as rows:
            runner = Runner(bundle, rows, model=ScriptedModel([reply] * 9), audit=audit)
            return runner.run({"ratee": ratee}, minute(next(clock)), name)

    return run


@pytest.fixture
def audit(location):
    return lambda *command: as_json("audit", *command, "--audit", location)


def erase(text, *flags):
    return "erase", "--containing", text, "--reason=asked", "--by=dpo", *flags


def stored(location):
    with open_audit(location, create=False) as store:
        return "".join(record.session_id + record.body for record in store.records())


def test_other_accounts_cases_stay_and_lose_only_those_rows(run, audit, location):
    assert (run("bob1", "bob").label, run("bob2", "bob").label) == ("SUSPEND", "CHECK")
    assert "u_46" in run("cy1", "cy").exchanges[0].request.messages[0].content
    run("own", "u_46")
    audit("resolve", "cy1", "--label=ALLOW", "--by=kim")
    before = audit("list")["sessions"]
    for flags in (["--dry-run"], []):
        done = audit(*erase("u_46", *flags))
        assert (done["erased"], done["redacted"], done["only_in_evidence"]) == (1, 3, 0)
    assert "u_46" not in stored(location).replace("u_467", "")
    assert audit("list")["sessions"] == before[:3]
    assert [x["session_id"] for x in audit("list", "--pending")["sessions"]] == ["bob2"]
    assert [x["session_id"] for x in audit("outcomes")["outcomes"]] == ["cy1"]
    result = audit("show", "bob1")["result"]
    first, second = result["evidence"]["received"]
    assert first == GONE | {"rated_at": "2026-03-01T11:00:00+00:00"}
    assert (second["rater"], second["remark"]) == ("u_467", None)
    assert result["notice"] == "The worst was [not stored]."
    assert [(x["index"], x["row"]) for x in result["explanation"]["rows"]] == [(0, first)]
    page = playbookc("audit", "show", "bob1", "--audit", location, "--format=html").stdout
    assert "only its time was erased later" in page
    # Run again on what is left, the rule would rest on the second row.
    marked = re.findall(r'<tr class="(?:marked|counted)".*?</tr>', page, re.S)
    assert len(marked) == 1 and "u_467" not in marked[0]
    replayed = audit("replay")
    assert (replayed["different"], replayed["refused"]) == (0, 0)
    [again] = audit("replay", "bob1")["sessions"]
    assert again["outcome"] == "limited" and "rows of `received` were erased" in again["notes"][0]
    assert "never stored" not in json.dumps(replayed)
    assert audit(*erase("u_46"))["redacted"] == 0
    assert run("bob3", "bob").hard_rule_triggered == "strikes"

    assert audit(*erase("u_467"))["redacted"] == 3
    assert [x["rater"] for x in audit("show", "bob1")["result"]["evidence"]["received"]] == [
        "[not stored]"
    ] * 2
    assert audit(*erase("bob"))["erased"] == 3
    assert audit("verify")["ok"]


def test_the_text_anywhere_else_takes_the_whole_session(run, audit, location):
    run("noted", "cy")
    run("case-u_46", "cy")
    run("replied", "cy", reply="It was u_46")
    run("friend", "di")
    run("kept", "cy")
    audit("resolve", "noted", "--label=ALLOW", "--by=kim", "--note=ask u_46")
    audit("resolve", "replied", "--label=CHECK", "--by=kim")
    said = playbookc("audit", *erase("u_46", "--dry-run"), "--audit", location).stdout
    assert "  3 pending\n  2 with answers" in said and "let it catch up first" in said
    assert "  2 with the text only in evidence" in said
    done = audit(*erase("u_46"))
    counts = [done[x] for x in ("erased", "pending", "answered", "only_in_evidence", "redacted")]
    assert counts == [4, 3, 2, 2, 1]
    assert [x["session_id"] for x in audit("list")["sessions"]] == ["kept"]
    assert "u_46" not in stored(location)
    assert audit(*erase("case-u"))["erased"] == 0 and audit("verify")["ok"]


def test_a_session_goes_whole_if_a_redaction_would_leave_a_trace(run, audit):
    run("bob1", "bob")
    done = audit(*erase("2026-03-01T11:00:00+00:00"))  # a row keeps its time
    assert (done["erased"], done["redacted"]) == (1, 0)


def test_an_edited_session_goes_whole(run, audit, location):
    run("bob1", "bob")
    with open_audit(location) as store:

        def edit(connection):
            with upkeep_of(store).updating(connection):
                change = "body = replace(body, 'SUSPEND', 'ALLOW')"
                connection.execute(f"UPDATE playbook_audit_records SET {change}")

        store.write(edit)
    assert audit(*erase("u_46"))["erased"] == 1
    assert "u_46" not in stored(location)
