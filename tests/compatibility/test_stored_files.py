"""Files that release 0.1.0 wrote or read: each still opens, and means what it meant."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from commands import as_json, edit, playbookc
from compatibility.surface import BUNDLE, PROJECT, SOURCE
from playbook_compiler import check_playbook, compile_playbook
from playbook_runtime import Bundle, RecordedEvidence, Runner, open_audit

DIGEST = "sha256:327e0827267f0404fb803ff2d56e550c7b523843c9dcbe48aaea6d7c671c41d6"
FILE_HASH = "b998751896b3938fa9c63727019517493df6573f93d222ba410874895c2a94bb"
HEAD = "5fe21cde840bc25daf188903eeb65710404e53692038bd2d93add8535a97faa3"
OPERATIONS = """
    const column input now variable list neg add sub mul div abs lower length least greatest clamp
    midnight coalesce if eq lt le gt ge in contains starts_with ends_with matches is_true is_null
    test and or not pick any all count count_distinct sum min max avg values
"""
NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
TESTS = yaml.safe_load((PROJECT / "operations.tests.yaml").read_text(encoding="utf-8"))["tests"]
CASES = [each for each in TESTS if each["name"].endswith((" fires", " misses"))]
AUDIT = ("--audit", "audit.sqlite")


def test_the_bundle_has_every_operation_and_each_rule_has_its_cases():
    content = json.loads((PROJECT / BUNDLE).read_bytes())
    assert content["format_version"] == 1
    assert {node[0] for node in content["expressions"]} == set(OPERATIONS.split())
    assert len(set(OPERATIONS.split())) == 46
    rules = [rule["id"] for rule in content["playbook"]["rules"]]
    expected = [(f"by_{case['input']['probe']}", case["expect"]["rule"]) for case in CASES]
    assert expected == [(rule, result) for rule in rules for result in (rule, None)]


def test_the_bundle_keeps_its_digest_and_bytes(tmp_path):
    stored = (PROJECT / BUNDLE).read_bytes()
    assert hashlib.sha256(stored).hexdigest() == FILE_HASH
    for bundle in (Bundle.load(PROJECT / BUNDLE), Bundle.from_bytes(stored)):
        bundle.save(tmp_path / "saved.json")
        assert (bundle.digest, bundle.to_bytes()) == (DIGEST, stored)
        assert (tmp_path / "saved.json").read_bytes() == stored


@pytest.fixture(scope="module", params=["stored", "compiled"])
def bundle(request):
    if request.param == "stored":
        return Bundle.load(PROJECT / BUNDLE)
    return compile_playbook(PROJECT / SOURCE)


def test_each_rule_fires_and_misses(bundle):
    by_run, by_first_match = {}, {}
    for case in CASES:
        inputs = {"account_id": "a1", **case["input"]}
        result = Runner(bundle, RecordedEvidence(case["evidence"])).run(inputs, NOW)
        assert result.undecided_rules == []
        by_run[case["name"]] = result.hard_rule_triggered
        rows = {query: case["evidence"].get(query, []) for query in result.queries_executed}
        by_first_match[case["name"]] = bundle.first_match(rows, inputs, now=NOW)
    assert by_run == by_first_match == {case["name"]: case["expect"]["rule"] for case in CASES}


def test_the_confidence_formula(bundle):
    evidence = RecordedEvidence({"logins": [{"failed": 10}], "account": [{}]})
    result = Runner(bundle, evidence).run({"account_id": "a1", "probe": "ge"}, NOW)
    # Two of the four baseline queries have rows, and there is one sign-in.
    expected = 0.35 * (0.7 * 2 / 4) + 0.25 * (1 / 3) + 0.25 * 1 + 0.15 * (1 - 0.3 * 2 / 4)
    assert result.confidence.score == pytest.approx(expected, abs=1e-4)


def test_the_sources_pass_their_tests(project):
    report = as_json("test", "--min-coverage", 100)
    assert [each["passed"] for each in report["tests"]] == [True] * len(TESTS)


def test_the_lock_accepts_its_queries_and_no_others(project):
    locked = json.loads(Path("playbookc.lock").read_text())["queries"]
    playbookc("check")
    playbookc("build", SOURCE, "-o", "built")
    assert json.loads(Path("playbookc.lock").read_text())["queries"] == locked
    Path("playbookc.lock").write_bytes((PROJECT / "playbookc.lock").read_bytes())
    edit(Path("catalog/queries.sql"), "ORDER BY seen", "ORDER BY ip")
    assert "version-reused" in [each.code for each in check_playbook(SOURCE)]


@pytest.mark.parametrize("playbook", [BUNDLE, SOURCE])
def test_the_golden_set(project, playbook):
    summary = as_json("eval", playbook, "--golden", "operations.golden.jsonl")
    # Rules lock three cases, of which one expects that. The fourth is left to a person.
    assert [summary[key] for key in ("cases", "automatic", "wrong_automatic")] == [4, 3, 2]


def test_the_recording_still_saves_the_calls(project):
    golden = ("--golden", "operations.golden.jsonl")
    summary = as_json("eval", BUNDLE, *golden, "--record", "recording.jsonl")
    assert [summary[key] for key in ("replies_reused", "model_errors", "automatic")] == [2, 0, 4]
    assert Path("recording.jsonl").read_bytes() == (PROJECT / "recording.jsonl").read_bytes()


def assert_replays(*options):
    """Three sessions compared values of unlike kinds, which now fails their query."""
    sessions = as_json("audit", "replay", *AUDIT, *options, status=1)["sessions"]
    others = {each["session_id"]: each["route"] for each in sessions if each["outcome"] != "same"}
    assert len(sessions) == 27
    assert others == {f"untyped-{name}": "review" for name in ("identifiers", "times", "count")}


def test_the_audit_store_verifies_and_replays_the_same(project):
    verified = as_json("audit", "verify", *AUDIT)
    assert (verified["head"], verified["records"]) == (HEAD, 27)
    assert_replays()
    assert Path("audit.sqlite").read_bytes() == (PROJECT / "audit.sqlite").read_bytes()


def test_the_sources_decide_the_stored_sessions_alike(project):
    # The upgrade step, for a query whose row is often absent.
    edit(Path("catalog/queries.sql"), "-- rows: one", "-- rows: one\n-- required: false")
    assert_replays("--with", SOURCE)


def test_the_audit_store_answers_a_repeat_and_takes_new_sessions(project):
    with open_audit("audit.sqlite") as audit:
        assert audit.bundle(DIGEST) == Path(BUNDLE).read_bytes()
        runner = Runner(Bundle.load(BUNDLE), RecordedEvidence({}), audit=audit)
        inputs = {"account_id": "a1", "probe": "sum"}
        repeat = runner.run(inputs, session_id="sum")
        assert repeat.explanation["values"]["sum(payouts.amount)"] == 105.75
        assert runner.run(inputs, session_id="new").hard_rule_triggered is None
    assert as_json("audit", "verify", *AUDIT, "--head", HEAD)["records"] == 28
    assert as_json("audit", "replay", "new", *AUDIT)["same"] == 1
