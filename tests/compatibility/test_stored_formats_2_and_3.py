"""Bundles of formats 2 and 3, and a store with outcomes and an erasure: each still opens whole."""

import hashlib
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from commands import as_json, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import Bundle, Runner, open_sources

PROJECT = Path(__file__).parents[1] / "fixtures" / "operations-v3"
STORED = {
    "balances": (2, "fd2df50040886874af55d6655f84d23d3bc26383ddd3c6fd4e14973a91bf24b7"),
    "accounts": (3, "1c4aff757d7e059c576ccb2cfcf3ca77aea20539d496493dde8562cb648db64f"),
}
HEAD = "9fc398ea0863c93278bd136dfae81698e1d5d3e4a01da0024fe05ec32825ee39"
NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
AUDIT = ("--audit", "audit.sqlite")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(PROJECT, tmp_path / "project"))


@pytest.fixture(scope="module")
def evidence():
    with open_sources({"people": PROJECT / "data"}, PROJECT / "data") as store:
        yield store


@pytest.fixture(params=["bundle.json", "playbook.yaml"])
def load(request):
    opened = Bundle.load if request.param == "bundle.json" else compile_playbook
    return lambda name: opened(PROJECT / f"{name}.{request.param}")


@pytest.mark.parametrize("name", STORED)
def test_a_bundle_keeps_its_bytes(name):
    stored = (PROJECT / f"{name}.bundle.json").read_bytes()
    version = json.loads(stored)["format_version"]
    assert (version, hashlib.sha256(stored).hexdigest()) == STORED[name]
    assert Bundle.from_bytes(stored).to_bytes() == stored


def test_format_2_keeps_its_digits_values_and_required_row(load, evidence):
    runner = Runner(load("balances"), evidence)
    results = [runner.run({"account_id": id}) for id in ("busy", "shut", "calm", "nobody")]
    assert [each.hard_rule_triggered for each in results] == ["rich", "closed", None, None]
    assert "missing_evidence" in results[3].review_reasons


def test_each_operation_of_format_3_fires_and_misses(load, evidence):
    runner = Runner(load("accounts"), evidence)
    probes = [rule.id[3:] for rule in runner.bundle.plan.rules if rule.id.startswith("by_")]
    assert len(probes) == 28
    for probe in probes:
        busy = runner.run({"account_id": "busy", "probe": probe}, NOW)
        calm = runner.run({"account_id": "calm", "probe": probe}, NOW)
        assert (busy.hard_rule_triggered, busy.route) == (f"by_{probe}", "auto")
        assert (busy.actions[0], busy.shadow_matches) == ("freeze", ["trial"])
        assert (calm.label, calm.route) == ("PASS", "auto")


def test_the_lock_accepts_its_queries(project):
    locked = json.loads(Path("playbookc.lock").read_text())["queries"]
    playbookc("build", "accounts.playbook.yaml", "-o", "built")
    assert json.loads(Path("playbookc.lock").read_text())["queries"] == locked


def test_the_store_verifies_and_replays_untouched(project):
    verified = as_json("audit", "verify", *AUDIT)
    counts = [verified[key] for key in ("head", "records", "outcomes", "erased")]
    assert counts == [HEAD, 39, 2, 1]
    replayed = as_json("audit", "replay", *AUDIT)
    counts = [replayed[key] for key in ("same", "different", "limited", "erased")]
    assert counts == [22, 0, 12, 1]
    [notes] = [x["notes"] for x in replayed["sessions"] if x["session_id"] == "no-profile"]
    assert notes[0].startswith("today a person would look: `profile` has no row")
    assert Path("audit.sqlite").read_bytes() == (PROJECT / "audit.sqlite").read_bytes()


def test_the_store_keeps_its_outcomes_and_its_erasure(project):
    sessions = {each["session_id"]: each for each in as_json("audit", "list", *AUDIT)["sessions"]}
    assert sessions["answered"]["outcome"]["label"] == "PASS"
    pending = [name for name, each in sessions.items() if each["pending"]]
    assert pending == ["waiting", "balance-nobody"]
    again = ("-i", "account_id=gone", "-i", "probe=ask", "--session-id", "erased")
    playbookc("run", "accounts.bundle.json", *AUDIT, *again, status=2)
