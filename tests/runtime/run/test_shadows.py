"""A shadow rule, or one that is off, changes nothing about a decision."""

import pytest

from commands import as_json
from playbook_runtime import Bundle, RecordedEvidence, Runner
from projects import compile_project, write_project

UNTYPED = "-- catalog_id: logins\n-- version: 1.0.0\nSELECT {} FROM logins WHERE id = :account_id"
LIVE = {"rule_id": "r", "condition": "count_distinct(logins.device) >= 2", "outcome": "REMOVE"}


def playbook(*trials, live=LIVE, **keys):
    rules = [live, *({"rule_id": "s", "outcome": "REVIEW"} | each for each in trials)]
    return {"decision_logic": {"hard_rules": rules, "unmatched": "default"}, **keys}


def decide(folder, patch, evidence, select="device", inputs=None):
    bundle = compile_project(folder, patch, {"catalog/logins.sql": UNTYPED.format(select)})
    runner = Runner(Bundle.from_bytes(bundle.to_bytes()), RecordedEvidence(evidence))
    return runner.run({"account_id": "a1", **(inputs or {})})


SIGNAL = {"signal_id": "a", "when": "logins.device > 100", "points": 2}
TRIALS = [
    ("logins.device > 100", {}),
    ("big", {"definitions": {"big": "logins.device > 100"}}),
    ("risk > 1", {"scores": {"risk": [SIGNAL]}}),
]


@pytest.mark.parametrize(("condition", "names"), TRIALS)
@pytest.mark.parametrize("status", ["shadow", "off"])
@pytest.mark.parametrize(
    ("devices", "matches", "undecided"),
    [(["007", "7"], [], []), (["0700", "700"], ["s"], []), (["A1", "700"], [], ["s"])],
)
def test_it_gives_no_type_to_a_column(
    tmp_path, condition, names, status, devices, matches, undecided
):
    patch = playbook({"condition": condition, "status": status}, **names)
    result = decide(tmp_path, patch, {"logins": [{"device": each} for each in devices]})
    assert (result.label, result.route) == ("REMOVE", "auto")
    assert [row["device"] for row in result.evidence["logins"]] == devices
    expected = (matches, undecided) if status == "shadow" else ([], [])
    assert (result.shadow_matches, result.undecided_shadow_rules) == expected


def test_nor_does_a_definition_that_nothing_uses(tmp_path):
    patch = playbook(definitions={"big": "logins.device > 100"})
    result = decide(tmp_path, patch, {"logins": [{"device": "007"}, {"device": "7"}]})
    assert (result.label, result.route) == ("REMOVE", "auto")


def test_it_makes_no_column_needed(tmp_path):
    patch = playbook({"condition": "logins.missing > 1", "status": "shadow"})
    result = decide(tmp_path, patch, {"logins": [{"device": "a"}, {"device": "b"}]}, "*")
    assert (result.label, result.route, result.undecided_shadow_rules) == ("REMOVE", "auto", ["s"])


def test_a_backtest_reads_a_column_both_ways(tmp_path):
    patch = playbook({"condition": "logins.device > 100", "status": "shadow"})
    files = {
        "catalog/logins.sql": UNTYPED.format("device"),
        "data/logins.csv": "id,device\na1,0700\na1,700\na2,A1\na3,7\n",
        "cases.csv": "account_id\na1\na2\na3\n",
    }
    path = write_project(tmp_path, patch | {"baseline_catalog_refs": ["logins@1.0.0"]}, files)
    summary = as_json(
        "backtest", path, "--db", tmp_path / "data", "--cases", tmp_path / "cases.csv"
    )
    assert (summary["routes"]["auto"], summary["rules"][0]["hits"]) == (3, 1)
    [example] = summary["shadow_rules"][0]["examples"]
    assert (example["case"], example["values"]) == (1, {"logins.device": 700})
    assert any("`s` could not be decided on 1 case" in each for each in summary["warnings"])


@pytest.mark.parametrize(
    ("keys", "route", "undecided"),
    [
        ({"status": "shadow"}, "auto", ["s"]),
        ({"status": "off"}, "auto", []),
        ({"expires": "2020-01-01"}, "auto", ["s"]),
        ({"rollout": {"percent": 0.001, "by": "account_id"}}, "auto", ["s"]),
        ({}, "review", []),
    ],
)
def test_a_failed_query_that_only_it_reads_leaves_the_route(tmp_path, keys, route, undecided):
    patch = playbook({"condition": "reports.weight > 1", **keys})
    result = decide(tmp_path, patch, {"reports": {"error": "timed out"}})
    assert (result.label, result.route, result.undecided_shadow_rules) == (
        "ALLOW",
        route,
        undecided,
    )


@pytest.mark.parametrize(("device", "rule", "shadows"), [("d", "r", []), (None, None, ["r"])])
def test_a_whole_rollout_still_leaves_out_null(tmp_path, device, rule, shadows):
    live = LIVE | {"condition": "count(logins) == 0", "rollout": {"percent": 100, "by": "device"}}
    fields = [{"field_name": "account_id"}, {"field_name": "device", "required": False}]
    patch = playbook(live=live, input_context=fields)
    result = decide(tmp_path, patch, {}, inputs={"device": device})
    assert (result.hard_rule_triggered, result.shadow_matches) == (rule, shadows)
