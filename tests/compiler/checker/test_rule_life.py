"""Status, expiry, roll-out, actions and `unmatched`, in a run and in every tool."""

import csv
import sqlite3
from contextlib import closing

import pytest

from commands import as_json, playbookc
from playbook_runtime import Bundle, RecordedEvidence, Runner, ScriptedModel
from projects import check_project, compile_project, errors, write_project

GUESSING = {"logins": [{"failed": 12}]}
PINNED = [2, 6, 7, 8, 11]
LABELS = [
    {"label_id": "REMOVE", "actions": ["hide", "log"], "notice": "It broke the rules."},
    {"label_id": "REVIEW", "review": True},
    {"label_id": "ALLOW"},
]


def playbook(unmatched="ask", **keys):
    rule = {"rule_id": "r", "condition": "logins.failed >= 10", "outcome": "REMOVE", **keys}
    return {"labels": LABELS, "decision_logic": {"hard_rules": [rule], "unmatched": unmatched}}


def share(percent):
    return {"percent": percent, "by": "account_id"}


def runner(folder, patch, evidence=GUESSING, **options):
    compile_project(folder, patch).save(folder / "bundle.json")
    return Runner(Bundle.load(folder / "bundle.json"), RecordedEvidence(evidence), **options)


def side(runner, account="a1", now=None):
    result = runner.run({"account_id": account}, now=now)
    assert not (result.hard_rule_triggered and result.shadow_matches)
    return "live" if result.hard_rule_triggered else "shadow" if result.shadow_matches else "off"


@pytest.mark.parametrize("status", ["live", "shadow", "off"])
def test_status(tmp_path, status):
    assert side(runner(tmp_path, playbook(status=status))) == status


def test_a_rule_expires_at_midnight_utc_by_the_clock_of_the_run(tmp_path):
    expiring = runner(tmp_path, playbook(expires="2099-03-01"))
    assert side(expiring, now="2099-03-01T00:59:59.999999+01:00") == "live"
    assert side(expiring, now="2099-03-01T00:00:00Z") == "shadow"


def test_a_value_keeps_its_side_in_every_release(tmp_path):
    # From `printf r:a1 | md5sum` and so on: those that start below 8 are in the first half.
    half = runner(tmp_path, playbook(rollout=share(50)))
    assert [n for n in range(1, 13) if side(half, f"a{n}") == "live"] == PINNED


def test_a_roll_out_takes_its_share_and_only_grows(tmp_path):
    before = set()
    for percent in (0, 0.5, 10, 50, 100):
        partial = runner(tmp_path, playbook(rollout=share(percent)))
        live = {n for n in range(2000) if side(partial, f"a{n}") == "live"}
        assert before <= live
        assert abs(len(live) - 20 * percent) <= 4 * (20 * percent * (1 - percent / 100)) ** 0.5
        before = live


def test_a_shadow_rule_on_failed_evidence_changes_nothing(tmp_path):
    patch = playbook()
    shadow = {"rule_id": "s", "condition": "reports.weight > 1", "outcome": "ALLOW"}
    patch["decision_logic"]["hard_rules"].insert(0, shadow | {"status": "shadow"})
    evidence = GUESSING | {"reports": {"error": "down"}}
    result = runner(tmp_path, patch, evidence).run({"account_id": "a1"})
    assert (result.label, result.route, result.shadow_matches) == ("REMOVE", "auto", [])


@pytest.mark.parametrize(
    ("keys", "actions", "notice"),
    [
        ({}, ["hide", "log"], "It broke the rules."),
        ({"actions": ["ban", "hide"], "notice": "Mine."}, ["hide", "log", "ban"], "Mine."),
        ({"outcome": "REVIEW", "actions": ["ban"]}, [], None),
    ],
)
def test_actions_and_notice(tmp_path, keys, actions, notice):
    result = runner(tmp_path, playbook(**keys)).run({"account_id": "a1"})
    assert (result.actions, result.notice) == (actions, notice)


@pytest.mark.parametrize(
    ("evidence", "reasons"),
    [
        ({}, []),
        ({"reports": {"error": "down"}}, ["missing_evidence"]),
        ({"logins": {"error": "down"}}, ["undecided_rule", "missing_evidence"]),
    ],
)
def test_unmatched_default_asks_no_model(tmp_path, evidence, reasons):
    alone = runner(tmp_path, playbook("default"), evidence, model=ScriptedModel([]))
    result = alone.run({"account_id": "a1"})
    assert (result.label, result.review_reasons, result.model_calls) == ("ALLOW", reasons, 0)


@pytest.mark.parametrize(
    "keys",
    [{"status": "shadow"}, {"status": "off"}, {"expires": "2099-01-01"}, {"rollout": share(10)}],
    ids=str,
)
def test_a_rule_that_is_not_always_in_force_is_known_to_the_prover(tmp_path, keys):
    promise = {"guarantee_id": "g", "when": "logins.failed >= 10", "label": "REMOVE"}
    assert check_project(tmp_path, playbook() | {"guarantees": [promise]}) == []
    found = check_project(tmp_path, playbook(**keys) | {"guarantees": [promise]})
    assert errors(found) == ["guarantee-broken"]
    old = write_project(tmp_path / "old", playbook())
    report = as_json("diff", old, write_project(tmp_path / "new", playbook(**keys)), status=1)
    assert [(each["before"], each["after"]) for each in report["changes"]] == [("REMOVE", None)]


def test_diff_sees_a_change_of_unmatched(tmp_path):
    old = write_project(tmp_path / "old", playbook())
    report = as_json("diff", old, write_project(tmp_path / "new", playbook("default")), status=1)
    assert [(each["before"], each["after"]) for each in report["changes"]] == [(None, "ALLOW")]


@pytest.mark.parametrize("mode", [(), ("--per-case",)])
def test_a_backtest_reports_each_side(tmp_path, mode):
    path = write_project(tmp_path, playbook("default", rollout=share(50)))
    with closing(sqlite3.connect(tmp_path / "data.sqlite")) as database:
        database.executescript(
            "CREATE TABLE logins (account_id, country, failed, ip, risk, vpn, seen);"
            "CREATE TABLE accounts (account_id, home, age_days, verified, email);"
            "CREATE TABLE reports (account_id, reason, weight, ip)"
        )
        for n in range(1, 13):
            database.execute("INSERT INTO logins (account_id, failed) VALUES (?, 12)", [f"a{n}"])
        database.commit()
    (tmp_path / "cases.csv").write_text("account_id\n" + "".join(f"a{n}\n" for n in range(1, 14)))
    files = ("--cases", tmp_path / "cases.csv", "--out", tmp_path / "out.csv")
    summary = as_json("backtest", path, "--db", tmp_path / "data.sqlite", *files, *mode)
    assert summary["shadow_rules"][0]["hits"] == 12 - len(PINNED)
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["status"], row["shadow_matches"]) for row in rows] == [
        ("rule", "") if n in PINNED else ("default", "r" if n < 13 else "") for n in range(1, 14)
    ]


@pytest.mark.parametrize(
    "wrong",
    ["shadow_matches: [r]", "actions: [log, hide]", "notice: Other.", "scores: {risk: 4}"],
)
def test_an_expectation_can_fail(tmp_path, wrong):
    signal = {"signal_id": "any", "when": "count(logins) > 0", "points": 5}
    patch = playbook(condition="risk > 1", expires="2099-01-01") | {"scores": {"risk": [signal]}}
    write_project(tmp_path, patch)
    right = (
        "shadow_matches: [], actions: [hide, log], notice: It broke the rules., scores: {risk: 5}"
    )
    for expect, status in ((right, 0), (wrong, 1)):
        (tmp_path / "case.tests.yaml").write_text(
            "tests:\n- {name: one, input: {account_id: a1}, evidence: {logins: [{failed: 1}]}, "
            f"expect: {{{expect}}}}}"
        )
        assert f"{status} failed" in playbookc("test", tmp_path, status=status).output


def test_diff_shows_a_case_that_a_larger_share_takes_in(tmp_path):
    old, new = (write_project(tmp_path / str(n), playbook(rollout=share(n))) for n in (30, 60))
    report = as_json("diff", old, new, status=1)
    assert [(each["before"], each["after"]) for each in report["changes"]] == [(None, "REMOVE")]
    assert report["unknown"] == []
    assert "from 30% by `account_id` to 60%" in report["other_changes"][0]


def test_diff_lists_a_new_order_of_rules_with_other_actions(tmp_path):
    old, new = playbook(actions=["warn"]), playbook(actions=["warn"])
    ban = {"rule_id": "s", "condition": "logins.vpn", "outcome": "REMOVE", "actions": ["ban"]}
    old["decision_logic"]["hard_rules"].append(ban)
    new["decision_logic"]["hard_rules"].insert(0, ban)
    report = as_json("diff", write_project(tmp_path / "a", old), write_project(tmp_path / "b", new))
    assert "differ in actions" in report["other_changes"][0]
