"""Finding sessions. What is expected comes from the test's own list of what it sent."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from commands import as_json, playbookc
from playbook_runtime import RecordedEvidence, Runner, open_audit
from playbook_runtime.adapters.databases.audit import chain
from playbookc.operate.trail.search import Search, Wanted
from projects import compile_project

START = datetime(2026, 3, 1, tzinfo=UTC)


def ids(location, *filters):
    return [
        x["session_id"] for x in as_json("audit", "list", "--audit", location, *filters)["sessions"]
    ]


@pytest.mark.slow
def test_every_filter_agrees_with_a_plain_list(location, bundle):
    chance, sent = random.Random(1), []
    with open_audit(location) as store:
        for n in range(230):
            account, fires = f"a{chance.randrange(9)}", chance.random() < 0.4
            clock = START + timedelta(hours=chance.randrange(100))  # not in the order of storing
            evidence = RecordedEvidence({"logins": [{"failed": 12 * fires}]})
            Runner(bundle, evidence, audit=store).run({"account_id": account}, clock, f"s{n}")
            sent.append((f"s{n}", account, fires, clock))
        assert 0 < store.read(chain.last_indexed) < 230  # so both ways of finding are tried
    answered = {"s3", "s4", "s5", "s228", "s229"}
    for name in answered:
        playbookc("audit", "resolve", name, "--label", "ALLOW", "--by", "kim", "--audit", location)
    middle = START + timedelta(hours=50)
    options = {
        ("--input", "account_id=a3"): lambda name, account, fires, clock: account == "a3",
        ("--rule", "r"): lambda name, account, fires, clock: fires,
        ("--label", "ALLOW"): lambda name, account, fires, clock: not fires,
        ("--route", "auto"): lambda name, account, fires, clock: fires,
        ("--playbook", "sign_in_triage"): lambda *_: True,
        ("--since", middle.isoformat()): lambda name, account, fires, clock: clock >= middle,
        ("--until", "2026-03-04"): lambda name, account, fires, clock: clock.day < 4,
        ("--pending",): lambda name, account, fires, clock: not fires and name not in answered,
    }
    for _ in range(30):
        chosen = chance.sample(list(options), chance.randint(1, 3))
        expected = [each[0] for each in sent if all(options[x](*each) for x in chosen)]
        assert ids(location, *[word for x in chosen for word in x]) == expected, chosen

    paged, after = [], 0
    while after is not None:
        page = as_json(
            "audit", "list", "--audit", location, "--rule=r", "--limit=40", "--after", after
        )
        paged, after = paged + [each["session_id"] for each in page["sessions"]], page["next"]
    assert paged == [name for name, _, fires, _ in sent if fires]


@pytest.mark.slow
def test_indexed_records_are_not_read(location, fill, monkeypatch):
    fill(location, 30)
    assert as_json("audit", "index", "--rebuild", "--audit", location) == {"indexed": 30}
    read, select = [], chain.select
    monkeypatch.setattr(chain, "select", lambda *x: read.extend(found := select(*x)) or found)
    assert ids(location, "-i", "account_id=a7") == ["s7"]
    assert [record.session_id for record in read] == ["s7"]


@pytest.mark.parametrize(
    ("kind", "stored", "same", "other"),
    [
        ("integer", 7, "7.0", "70"),
        ("float", 2.5, "2.50", "2"),
        ("float", "0.12345678901234567890123", "0.12345678901234567890123", "0.12345678901234568"),
        ("boolean", True, "True", "false"),
        ("datetime", "2026-03-01T01:00:00+01:00", "2026-03-01T00:00:00Z", "2026-03-01T01:00:00Z"),
        ("string", "007", "007", "7"),
        ("string", "a=b ' %_é", "a=b ' %_é", "a=b"),
    ],
)
def test_an_input_is_found_however_it_is_typed(tmp_path, kind, stored, same, other):
    fields = [{"field_name": "account_id", "field_type": "string"}]
    fields += [{"field_name": "x", "field_type": kind}]
    bundle, location = compile_project(tmp_path, {"input_context": fields}), tmp_path / "audit.db"
    with open_audit(location) as store:
        runner = Runner(bundle, RecordedEvidence({}), audit=store)
        runner.run({"account_id": "a1", "x": stored}, session_id="s")
    assert (ids(location, "-i", f"x={same}"), ids(location, "-i", f"x={other}")) == (["s"], [])


def test_a_misspelt_filter_is_not_an_empty_list_in_silence(tmp_path, fill):
    fill(location := tmp_path / "audit.db", 1)
    said = playbookc(
        "audit", "list", "--audit", location, "-i", "acount_id=a1", "--label=REMOV"
    ).stderr
    assert "did you mean `account_id`?" in said and "did you mean `REMOVE`?" in said
    assert (
        "like 7d" in playbookc("audit", "list", "--audit", location, "--since=May", status=2).stderr
    )


def test_a_search_says_that_it_passed_over_damage(tmp_path, fill, connect):
    fill(location := tmp_path / "audit.db", 3)
    with connect(location) as connection:
        connection.execute("DROP TRIGGER playbook_audit_records_no_update")
        connection.execute("UPDATE playbook_audit_records SET body = '{' WHERE sequence = 2")
    for _ in ("outside the index", "in it"):
        with open_audit(location) as store:
            search = Search(store)
            assert [x.sequence for x in search.summaries(Wanted(rule="r"))] == [1, 3]
            assert search.damaged == 1
        playbookc("audit", "index", "--audit", location)
