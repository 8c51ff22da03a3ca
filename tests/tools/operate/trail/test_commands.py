import shutil

import pytest

from commands import DATA, NOW, ROOT, as_json, json_lines, playbookc
from playbook_runtime import Bundle, RecordedEvidence, Runner, open_audit

pytestmark = pytest.mark.slow

FIXTURES = ROOT / "tests" / "fixtures"
FIXTURE_HEAD = "c8b55674155e4c93254530b429edfd892be7299ef64c945e7e0299075776b194"
RUN = ("run", ROOT / "playbooks" / "account_takeover.playbook.yaml", "--db", DATA, "--now", NOW)
CASHOUT = (*RUN, "--input", "account_id=acct_cashout")


def test_run_list_and_show(location):
    named = ("--audit", location, "--session-id", "one")
    result = as_json(*CASHOUT, *named)
    assert as_json(*CASHOUT, *named) == result
    assert as_json("audit", "show", "one", "--audit", location)["result"] == result
    [entry] = as_json("audit", "list", env={"PLAYBOOKC_AUDIT": location})["sessions"]
    assert (entry["session_id"], entry["label"]) == ("one", "COMPROMISED")
    assert "COMPROMISED  auto\n1 session" in playbookc("audit", "list", "--audit", location).output
    assert "one (record 1)" in playbookc("audit", "show", "one", "--audit", location).output
    assert '"verdict",' in playbookc(*CASHOUT, *named, "--format", "coop").output
    assert "other inputs" in playbookc(*RUN, "-i", "account_id=acct_x", *named, status=2).output
    for subcommand in ("list", "show", "verify", "replay"):
        output = playbookc("audit", subcommand, "two", "--audit", location, status=2).output
        assert "there is no session `two`" in output


@pytest.mark.parametrize("name", ["account_takeover", "comment_spam", "known_hash_match"])
def test_the_sample_cases_replay(tmp_path, name):
    audit = ("--audit", f"sqlite:///{tmp_path}/a ?#.db")
    cases = ("--cases", ROOT / "examples" / "cases" / f"{name}.csv", "--jobs", 4)
    reply = ("--reply", ROOT / "examples" / "replies" / "verdict.md")
    playbook = ROOT / "playbooks" / f"{name}.playbook.yaml"
    results = json_lines("run", playbook, "--db", DATA, *cases, *reply, *audit)
    assert as_json("audit", "replay", *audit)["same"] == len(results)


def test_showing_the_prompt_stores_nothing(tmp_path):
    playbookc(*CASHOUT, "--show-prompt", "--audit", tmp_path / "audit.db")
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_printed_unless_it_is_stored(tmp_path):
    assert playbookc(*CASHOUT, "--audit", tmp_path, status=2).stdout == ""
    assert "not both" in playbookc(*RUN, "--cases", "x", "--session-id", "s", status=2).output


def test_the_first_audit_format_still_verifies_and_replays(tmp_path):
    original = FIXTURES / "audit-v1.sqlite"
    path = shutil.copy(original, tmp_path / "audit.db")
    assert as_json("audit", "verify", "--audit", path)["head"] == FIXTURE_HEAD
    assert playbookc("audit", "replay", "--audit", path).output == "6 sessions: 6 same\n"
    shown = as_json("audit", "show", "two-rounds", "--audit", path)
    assert (len(shown["exchanges"]), shown["result"]["decided_by"]) == (2, "model")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], original.read_bytes())


def test_the_first_bundle_format_still_runs_and_extends_that_trail(tmp_path):
    path = shutil.copy(FIXTURES / "audit-v1.sqlite", tmp_path / "audit.db")
    with open_audit(path) as store:
        runner = Runner(Bundle.load(FIXTURES / "bundle-v1.json"), RecordedEvidence({}), audit=store)
        assert runner.run({"account_id": "acct_cashout"}, session_id="rule").label == "COMPROMISED"
        assert runner.run({"account_id": "acct_new"}).route == "review"
    assert as_json("audit", "verify", "--audit", path, "--head", FIXTURE_HEAD)["records"] == 7
