"""What cannot be read or known sends a case to a person, in a run and in a backtest alike."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise, product

import pytest

from commands import as_json, playbookc
from playbook_runtime import RecordedEvidence, Runner, open_audit
from projects import compile_project, rules, write_project
from reference import across

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
HEAD = "-- catalog_id: {}\n-- version: 1.0.0\n"
LOGINS = (
    HEAD.format("logins")
    + "-- columns: kind string, ip string, net string, n integer, seen datetime\n"
    + "SELECT kind, ip, net, n, seen FROM logins WHERE account_id = :account_id"
)
FILES = {"catalog/logins.sql": LOGINS}


def playbook(*conditions, **keys):
    patch = rules(*conditions, **keys)
    patch["decision_logic"]["unmatched"] = "default"
    return patch


def decide(tmp_path, patch, logins=(), files=None, inputs=None, **others):
    bundle = compile_project(tmp_path, patch, FILES | (files or {}))
    evidence = RecordedEvidence({"logins": list(logins), **others})
    return Runner(bundle, evidence).run({"account_id": "a1", **(inputs or {})}, NOW)


def outcome(result):
    return f"{result.label} {result.route}"


def at(minute, kind="a", ip="x", n=1):
    seen = None if minute is None else NOW - timedelta(minutes=100 - minute)
    return {"seen": seen, "kind": kind, "ip": ip, "n": n}


RANGES = "in_network(logins.ip, ['10.1.2.0/24', '2001:db8::/32'])"
ENTRY, ZONE = "in_network(logins.ip, logins.net)", "hour(logins.seen, logins.net) == 14"
DOMAIN, LINK = "in_domain(logins.ip, logins.net)", "links_to(logins.ip, logins.net)"
HOST, NAME = "in_domain(logins.ip, 'bad.example')", "domain(logins.ip) == 'bad.example'"
STEPS = "sequence(logins.kind == 'a' then logins.kind == 'b' within 10m)"
NO_STEP = "sequence(logins.kind == 'a' then no logins.kind == 'b' within 10m)"
PEAK = "peak(count(logins) per logins.ip within 10m) >= 3"
RISE = "logins.n > previous(logins.n) + 5"
LAST = "last(logins.kind) == 'b'"
SKIPPING = "logins.n > previous(logins.n where logins.kind == 'a') + 5"
CASES = [
    (RANGES, [{"ip": "10.1.2.9:443"}], "REMOVE auto"),
    (RANGES, [{"ip": "[2001:db8::1]:443"}], "REMOVE auto"),
    (RANGES, [{"ip": "10.1.2.9/16"}], "REMOVE auto"),
    (RANGES, [{"ip": "10.1.3.9:443"}, {"ip": None}], "ALLOW auto"),
    (RANGES, [{"ip": "10.1.2.9, 10.9.9.9"}], "ALLOW review"),
    (RANGES, [{"ip": "10.1.0.0/16"}], "ALLOW review"),
    (RANGES, [{"ip": "unknown"}, {"ip": "10.1.2.9"}], "REMOVE auto"),
    (f"none({RANGES})", [{"ip": "unknown"}], "REMOVE review"),
    (f"{RANGES} and logins.n > 5", [{"ip": "unknown", "n": 1}], "ALLOW auto"),
    (f"count(logins where {RANGES}) > 1", [{"ip": "unknown"}], "ALLOW auto"),
    (f"count(logins where {RANGES}) > 1", [{"ip": "?"}, {"ip": "10.1.2.9"}], "ALLOW review"),
    (f"sum(logins.n where {RANGES}) > 5", [{"ip": "?", "n": 5}], "ALLOW auto"),
    (f"sum(logins.n where {RANGES}) > 5", [{"ip": "?", "n": 6}], "ALLOW review"),
    (f"if(any({RANGES}), 30, 0) + 10 > 50", [{"ip": "?"}], "ALLOW auto"),
    (f"if(any({RANGES}), 30, 0) + 30 > 50", [{"ip": "?"}], "ALLOW review"),
    (ENTRY, [{"ip": "10.1.2.9", "net": "10.1.2.3/24"}], "REMOVE auto"),
    (ENTRY, [{"ip": "10.1.2.9", "net": "10.1.2.*"}], "ALLOW review"),
    (ENTRY, [{"ip": "10.1.2.9", "net": None}, {"ip": None, "net": "?"}], "ALLOW auto"),
    (DOMAIN, [{"ip": "a@x.bad.example", "net": "*.bad.example"}], "REMOVE auto"),
    (DOMAIN, [{"ip": "a@bad.example", "net": "bad example"}], "ALLOW review"),
    (HOST, [{"ip": "kim@bad.example (Kim)"}], "REMOVE auto"),
    (HOST, [{"ip": "kim@ok.example"}, {"ip": "n/a"}, {"ip": ""}], "ALLOW auto"),
    (HOST, [{"ip": "bad.example/u?e=kim@ok.example"}], "ALLOW review"),
    (HOST, [{"ip": "kim@bad.example, jo@ok.example"}], "ALLOW review"),
    (HOST, [{"ip": "see bad.example"}, {"ip": "bad.example"}], "REMOVE auto"),
    (NAME, [{"ip": "<https://bad.example/x>"}], "REMOVE auto"),
    (NAME, [{"ip": "bad.example/@a.team"}], "ALLOW review"),
    (NAME, [{"ip": "ok.example/x@bad.example"}], "REMOVE review"),
    (LINK, [{"ip": "plain words", "net": "https://bad.example/"}], "ALLOW review"),
    (ZONE, [{"seen": NOW, "net": "Europe/Oslo"}], "REMOVE auto"),
    (ZONE, [{"seen": NOW, "net": "Europe/Olso"}], "ALLOW review"),
    (ZONE, [{"seen": NOW, "net": None}], "ALLOW auto"),
    (STEPS, [at(0), at(0, "b")], "ALLOW review"),
    (STEPS, [at(0), at(0, "b"), at(1, "b")], "REMOVE auto"),
    (STEPS, [at(0), at(0), at(0, "c"), at(20, "b")], "ALLOW auto"),
    (STEPS, [at(0), at(None, "b")], "ALLOW review"),
    (STEPS, [at(0), at(None, "c")], "ALLOW auto"),
    ("sequence(logins then logins)", [at(None)], "ALLOW auto"),
    ("sequence(logins then logins then logins)", [at(0), at(0)], "ALLOW auto"),
    (NO_STEP, [at(0), at(0, "b")], "REMOVE review"),
    (NO_STEP, [at(0), at(0, "b"), at(5, "b")], "ALLOW auto"),
    (NO_STEP, [at(0), at(None, "b")], "REMOVE review"),
    (PEAK, [at(0), at(1), at(None)], "ALLOW review"),
    (PEAK, [at(0), at(1), at(2, ip=None)], "ALLOW review"),
    (PEAK, [at(0), at(1), at(50, ip=None), at(None, ip="y")], "ALLOW auto"),
    (PEAK, [at(0), at(1), at(2), at(None)], "REMOVE auto"),
    (PEAK.replace("(logins)", "(logins where logins.ip is not null)"),
     [at(0), at(1), at(2, ip=None)], "ALLOW auto"),
    ("logins.kind != previous(logins.kind)", [at(0)], "ALLOW auto"),
    ("lower(logins.kind) not in [previous(logins.kind), 'z']", [at(0)], "ALLOW auto"),
    ("logins.kind != previous(logins.kind)", [at(0, None), at(1)], "REMOVE auto"),
    ("logins.kind != coalesce(previous(logins.kind), '')", [at(0)], "REMOVE auto"),
    ("previous(logins.kind) is null", [at(0)], "REMOVE auto"),
    ("logins.kind != previous(logins.kind)", [at(0), at(None, "b")], "ALLOW review"),
    ("logins.kind != previous(logins.kind)", [at(0), at(None), at(0)], "ALLOW auto"),
    (RISE, [at(0, n=1), at(0, n=9)], "REMOVE review"),
    (RISE, [at(0, n=9), at(0, n=1)], "ALLOW review"),
    (RISE, [at(0, n=2), at(0, n=1), at(None, n=3)], "ALLOW auto"),
    (RISE, [at(0, n=2), at(0, n=1), at(1, n=9)], "REMOVE auto"),
    ("logins.seen - previous(logins.seen) < 1m", [at(0), at(None)], "ALLOW review"),
    ("count(logins within 10m) >= 2", [at(90), at(100), at(None)], "REMOVE auto"),
    ("count(logins within 10m) >= 2", [at(89), at(101), at(None)], "ALLOW auto"),
    ("count(logins within 10m) >= 2", [at(90), at(None)], "ALLOW review"),
    ("all(logins.n == 1 within 10m)", [at(95), at(0, n=2), at(None)], "REMOVE auto"),
    ("all(logins.n == 1 within 10m)", [at(95), at(None, n=2)], "REMOVE review"),
    ("all(logins.n == 1 within 10m)", [at(0)], "ALLOW auto"),
    (LAST, [at(2, "b"), at(1), at(1, "c"), at(3, None)], "REMOVE auto"),
    (LAST, [at(1), at(1, "b")], "REMOVE review"),
    (LAST, [at(1), at(1, "c"), at(0, "b")], "ALLOW auto"),
    (LAST, [at(1), at(None, "b")], "ALLOW review"),
    (LAST, [at(None, "b")], "ALLOW review"),
    (SKIPPING, [at(0, n=1), at(1, "b", n=8), at(2, "b", n=9)], "REMOVE auto"),
    (SKIPPING, [at(0, "b", n=1), at(1, n=9), at(None, "b")], "ALLOW auto"),
    (SKIPPING, [at(0, n=1), at(0, n=8), at(1, "b", n=9)], "REMOVE review"),
    (f"at_least(2, {LAST}, logins.n == 1, logins.n == 2)", [at(1), at(1, "b", n=2)], "REMOVE auto"),
    (f"at_least(2, {LAST}, logins.n == 1, logins.n == 2)", [at(1, "b"), at(1)], "ALLOW review"),
]  # fmt: skip


@pytest.mark.parametrize(("condition", "logins", "expected"), CASES)
def test_a_value_is_read_or_else_reviewed_where_it_matters(tmp_path, condition, logins, expected):
    result = decide(tmp_path, playbook(condition), logins)
    assert outcome(result) == expected
    assert result.review_reasons == (["unknown_value"] if "review" in expected else [])


@pytest.mark.parametrize("condition", dict.fromkeys(each[0] for each in CASES))
def test_a_backtest_and_try_agree(tmp_path, condition):
    own = [each[1:] for each in CASES if each[0] == condition]
    blank = dict.fromkeys(["kind", "ip", "net", "n", "seen"])
    rows = [blank | x | {"account_id": f"a{n}"} for n, (each, _) in enumerate(own) for x in each]
    rows.append(at(0) | {"account_id": "other", "net": "x"})
    files = FILES | {
        "data/logins.jsonl": "\n".join(json.dumps(row, default=str) for row in rows),
        "cases.csv": "account_id\n" + "".join(f"a{n}\n" for n in range(len(own))),
    }
    path = write_project(
        tmp_path, playbook(condition, baseline_catalog_refs=["logins@1.0.0"]), files
    )
    options = ("--db", tmp_path / "data", "--cases", tmp_path / "cases.csv", "--now", NOW)
    summary = as_json("backtest", path, *options)
    reviewed = sum("review" in expected for _, expected in own)
    assert summary["routes"]["review"] == summary["statuses"]["undecided"] == reviewed
    tried = as_json("try", path, condition, "--label", "REMOVE", *options)
    assert tried["hits"] == summary["rules"][0]["hits"] == sum("REMOVE" in x for _, x in own)
    said = f"the condition could not be decided on {reviewed} case"
    assert any(said in each for each in tried["warnings"]) == bool(reviewed)


@pytest.mark.parametrize(
    ("order", "route"),
    [("seen, id", "auto"), ("seen DESC, id", "auto"), ("seen DESC, id DESC", "review"),
     ("kind, seen", "review"), ("seen, kind", "review"), ("seen, kind, id", "review"),
     ("seen, paid", "review"), ("event_id", "auto")],
)  # fmt: skip
def test_a_query_may_say_which_row_of_a_moment_came_first(tmp_path, order, route):
    files = {"catalog/logins.sql": f"{LOGINS} ORDER BY {order}"}
    result = decide(tmp_path, playbook(RISE), [at(0, n=1), at(0, n=9)], files)
    assert outcome(result) == f"REMOVE {route}"


@pytest.mark.parametrize("condition", [RANGES, ZONE])
def test_an_empty_text_comes_with_a_remedy(tmp_path, condition):
    result = decide(tmp_path, playbook(condition), [{"ip": "", "net": "", "seen": NOW}])
    assert "is empty" in str(result.unknowns) and "NULLIF" in str(result.unknowns)


def test_the_result_names_the_value(tmp_path):
    patch = playbook("hour(now, input.zone) < 5")
    patch["input_context"] = [{"field_name": "account_id"}, {"field_name": "zone"}]
    result = decide(tmp_path, patch, inputs={"zone": "CEST"})
    problem = "`input.zone` is `CEST`, which is not a time zone"
    assert result.to_dict()["unknowns"] == [{"rule": "r0", "problem": problem}]


def test_a_value_that_is_never_stored_is_not_named_in_the_trail(tmp_path):
    bundle = compile_project(tmp_path, playbook(RANGES, never_store=["logins.ip"]), FILES)
    with open_audit(tmp_path / "audit.db") as audit:
        runner = Runner(bundle, RecordedEvidence({"logins": [{"ip": "secret"}]}), audit=audit)
        assert "secret" in runner.run({"account_id": "a1"}, session_id="s").unknowns[0]["problem"]
        assert "secret" not in audit.find("s").body


@pytest.mark.parametrize(
    ("label", "expected"), [("REMOVE", "REMOVE auto"), ("ALLOW", "ALLOW review")]
)
def test_a_doubt_that_cannot_change_the_label_needs_no_person(tmp_path, label, expected):
    patch = playbook(STEPS, "count(logins) > 1")
    patch["decision_logic"]["hard_rules"][1]["outcome"] = label
    assert outcome(decide(tmp_path, patch, [at(0), at(0, "b")])) == expected


@pytest.mark.parametrize(
    ("entry", "logins", "expected"),
    [
        (RANGES, [{"ip": "?"}], "ALLOW review"),
        (RANGES, [{"ip": "10.9.9.9"}], "ALLOW auto"),
        ("account.age_days < 7", [], "ALLOW review"),
    ],
)
def test_a_doubt_about_a_deep_dive_reaches_the_rule_that_waits(tmp_path, entry, logins, expected):
    baseline = ["logins@1.0.0", "account@1.0.0"]
    dive = {"module_id": "d", "query_refs": ["reports@1.0.0"]}
    dive["entry_conditions"] = [{"condition_id": "c", "expression": entry}]
    patch = playbook("count(reports) > 0", baseline_catalog_refs=baseline, deep_dive_modules=[dive])
    patch["allowed_catalog_refs"] = [*baseline, "reports@1.0.0"]
    assert outcome(decide(tmp_path, patch, logins)) == expected


ACCOUNT = HEAD.format("account") + "{}-- columns: verified boolean\nSELECT verified FROM accounts "
ACCOUNT += "WHERE account_id = :account_id LIMIT 1"


@pytest.mark.parametrize(
    ("conditions", "header", "keys", "expected"),
    [
        (["not account.verified"], "", {}, "REMOVE review"),
        (["account.verified and count(logins) > 0"], "", {}, "ALLOW review"),
        (["not account.verified"], "-- required: false\n", {}, "REMOVE auto"),
        (["count(account) == 0", "account.verified"], "", {}, "REMOVE auto"),
        (["none(account.verified)"], "", {}, "REMOVE auto"),
        (["not account.verified"], "", {"status": "shadow"}, "ALLOW auto"),
        (["not account.verified"], "", {"expires": "2026-01-01"}, "ALLOW auto"),
    ],
)
def test_a_row_that_is_read_and_is_not_there(tmp_path, conditions, header, keys, expected):
    patch = playbook(*conditions, baseline_catalog_refs=["account@1.0.0", "logins@1.0.0"])
    patch["decision_logic"]["hard_rules"][0] |= keys
    files = {
        "catalog/account.sql": ACCOUNT.format(header),
        "data/accounts.csv": "account_id,verified\na2,true\n",
        "data/logins.jsonl": json.dumps(at(0) | {"account_id": "a2", "net": ""}, default=str),
        "cases.csv": "account_id\na1\n",
    }
    result = decide(tmp_path, patch, files=files)
    assert outcome(result) == expected
    assert result.review_reasons == (["missing_evidence"] if "review" in expected else [])
    assert result.undecided_shadow_rules == (["r0"] if keys else [])
    options = ("--db", tmp_path / "data", "--cases", tmp_path / "cases.csv", "--now", NOW)
    assert as_json("backtest", tmp_path, *options)["routes"][result.route] == 1
    shown = playbookc("run", tmp_path, *options).stdout
    assert ("`account` has no row" in shown) == ("review" in expected)


def readings(rows):
    """Every way to give each row a time and a key, and to order the rows of one moment."""
    times = sorted({-25, 25, 95, *(t + d for t, *_ in rows if t is not None for d in (-5, 0, 5))})
    nudges = [0, 0.01, 0.02]
    choices = [
        [
            (time + nudge, key, kind)
            for time in (times if t is None else [t])
            for nudge in nudges
            for key in ("xyz" if k is None else k)
        ]
        for t, k, kind in rows
    ]
    return product(*choices)


def events(rows, kinds="ab"):
    return [across.Event(time, (key,), 1) for time, key, kind in rows if kind in kinds]


def neighbours(rows):
    return pairwise(sorted(rows, key=lambda row: row[0]))


FORMS = {
    "any(logins.kind == 'b' and previous(logins.kind) == 'a')":
        lambda rows: any((a[2], b[2]) == ("a", "b") for a, b in neighbours(rows)),
    "count(logins where logins.kind == 'b' and logins.seen - previous(logins.seen) < 12m) >= 1":
        lambda rows: any(b[2] == "b" and b[0] - a[0] < 12 for a, b in neighbours(rows)),
    "peak(count(logins) per logins.ip within 12m) >= 2":
        lambda rows: across.peak(len, events(rows), 12) >= 2,
    "sequence(logins.kind == 'a' then logins.kind == 'b' per logins.ip within 12m)":
        lambda rows: across.sequence([events(rows, "a"), events(rows, "b")], 12),
    "sequence(logins then logins.kind == 'b' then logins per logins.ip within 12m)":
        lambda rows: across.sequence([events(rows), events(rows, "b"), events(rows)], 12),
    "sequence(logins.kind == 'a' then no logins.kind == 'b' per logins.ip within 12m)":
        lambda rows: across.absence(events(rows, "a"), events(rows, "b"), 12, 100),
}  # fmt: skip


@pytest.mark.parametrize("condition", FORMS)
def test_a_case_is_automatic_only_if_every_reading_agrees(tmp_path, condition):
    bundle, draw = compile_project(tmp_path, playbook(condition), FILES), random.Random(1).choice
    counts = {(doubted, differ): 0 for doubted in (True, False) for differ in (True, False)}
    while sum(counts.values()) < 150:
        rows = [(draw([0, 0, 5, 20, None]), draw(["x", "x", "y", None]), draw("ab")) for _ in "123"]
        if sum(row.count(None) for row in rows) > 2:
            continue
        evidence = RecordedEvidence({"logins": [at(t, kind, key) for t, key, kind in rows]})
        result = Runner(bundle, evidence).run({"account_id": "a1"}, NOW)
        matched = result.label == "REMOVE"
        differs = any(FORMS[condition](each) != matched for each in readings(rows))
        counts[result.route == "review", differs] += 1
    assert counts[False, True] == 0
    assert min(counts[True, True], counts[False, False]) > 10
    # Under `previous`, each row is doubted by itself, and a null time may be any at all.
    assert counts[True, False] < (40 if "previous" in condition else 15)
