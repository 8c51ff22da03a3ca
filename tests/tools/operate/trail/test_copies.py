"""An erasure covers the rows that later sessions had from the erased one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import ROOT, as_json, playbookc
from own_decisions import minute, payments
from playbook_runtime import Runner, ScriptedModel, open_audit
from playbook_runtime.audit.markers import redacted
from playbookc.operate.trail import erasure
from playbookc.operate.trail.upkeep import upkeep_of

SECRET = "the vault code"
QUOTING = {"condition": "count(earlier) >= 2 and any(earlier.note contains 'vault')"}
QUOTING |= {
    "notice": "After {{ max(earlier.amount) }} {{ min(earlier.amount) }}",
    "unmatched": "ask",
}
KILLED_WHILE_INDEXING = """
import os, sys
from playbook_runtime import Bundle, Runner, open_audit
from playbook_runtime.adapters.databases.audit import chain
extend = chain.extend_index
chain.extend_index = lambda *given: (extend(*given), os.kill(os.getpid(), 9))
Runner(Bundle.load(sys.argv[1]), audit=open_audit(sys.argv[2]))
"""


def fill(location, **changes):
    with open_audit(location) as store:
        runner = Runner(payments(**changes), model=ScriptedModel(["{}"] * 20), audit=store)
        for number, note in enumerate([SECRET, "second", "third", "fourth"]):
            case = {"customer": "ann", "note": note, "amount": f"{number}.12345678901234567891"}
            runner.run(case, minute(number), f"s{number}")


def stored(location):
    with open_audit(location, create=False) as store:
        return [record.body for record in store.records()]


def notes_seen(location):
    with open_audit(location) as store:
        result = Runner(payments(), audit=store).run({"customer": "ann"}, minute(9))
    return [row["note"] for row in result.evidence["earlier"]]


@pytest.mark.parametrize(
    "command",
    [
        ("erase", "s0"),
        ("erase", "--containing", SECRET),
        ("prune", "--include-pending", "--before", minute(1).isoformat()),
    ],
)
def test_later_sessions_stay_and_lose_their_copies(location, command):
    fill(location, **QUOTING)
    assert all(SECRET in body for body in stored(location))
    audit = ("--audit", location)
    for flags in (["--dry-run"], []):
        done = as_json("audit", *command, *flags, "--reason=asked", "--by=dpo", *audit)
        assert (done["erased"], done["redacted"]) == (1, 3)
        assert not any("stays" in each for each in done["warnings"])
    text = "".join(stored(location))
    assert SECRET not in text and "0.1234567890" not in text
    if "://" not in location:
        assert SECRET.encode() not in Path(location).read_bytes()
    last = as_json("audit", "show", "s3", *audit)["result"]
    assert [row["note"] for row in last["evidence"]["earlier"]] == [
        "[not stored]",
        "second",
        "third",
    ]
    assert set(last["evidence"]["earlier"][0].values()) == {minute(0).isoformat(), "[not stored]"}
    assert (last["label"], last["notice"]) == ("DECLINE", "After [not stored] [not stored]")
    replayed = as_json("audit", "replay", *audit)
    assert (replayed["different"], replayed["refused"], replayed["erased"]) == (0, 0, 1)
    assert notes_seen(location) == ["second", "third", "fourth"]
    for again in ("s1", "s3"):  # a redacted session is redacted again, and erased
        playbookc("audit", "erase", again, "--reason=asked", "--by=dpo", *audit)
    assert '"second"' not in "".join(stored(location))
    assert as_json("audit", "verify", *audit)["erased"] == 3


def test_a_retry_of_a_redacted_session_has_its_label(location):
    fill(location, condition="count(earlier within 10m) >= 3")
    playbookc("audit", "erase", "s0", "--reason=asked", "--by=dpo", "--audit", location)
    with open_audit(location) as store:
        runner = Runner(payments(condition="count(earlier within 10m) >= 3"), audit=store)
        case = {"customer": "ann", "note": "fourth", "amount": "3.12345678901234567891"}
        again = runner.run(case, session_id="s3")
    assert (again.repeated, again.label) == (True, "DECLINE")


def test_an_interrupted_erasure_is_finished_by_running_it_again(location, monkeypatch):
    fill(location)
    command = ("audit", "erase", "s0", "--reason=asked", "--by=dpo", "--audit", location)
    with monkeypatch.context() as patch:
        patch.setattr(erasure.Eraser, "_redact", lambda *_: 0)
        playbookc(*command)
    assert as_json(*command)["redacted"] == 3
    assert SECRET not in "".join(stored(location))


def test_a_case_that_is_being_decided_stores_no_copy_either(location):
    fill(location)

    class Meanwhile:
        inline = True

        def complete(self, request):
            erasure.blank_sessions(store, [1, 2, 3], "dpo", "asked")
            raise ValueError

    with open_audit(location) as store:
        runner = Runner(payments(unmatched="ask"), model=Meanwhile(), audit=store)
        result = runner.run({"customer": "ann"}, minute(9))
        assert [row["note"] for row in result.evidence["earlier"]] == ["fourth"]
        assert SECRET not in store.find(result.session_id).body


def test_an_edit_cannot_pass_for_a_redaction(location):
    fill(location)
    audit = ("--audit", location)
    playbookc("audit", "erase", "s0", "--reason=asked", "--by=dpo", *audit)
    with open_audit(location) as store:
        record = store.find("s3")
        body = json.loads(record.body.replace("APPROVE", "DECLINE"))
        at, _ = body.pop("redacted_by"), body.pop("check")
        forged = redacted(record, json.dumps(body, separators=(",", ":")), at)

        def work(connection):
            with upkeep_of(store).updating(connection):
                update = "UPDATE playbook_audit_records SET body = ? WHERE sequence = 4"
                connection.execute(update, (forged.body,))

        store.write(work)
    done = as_json("audit", "erase", "s1", "--reason=asked", "--by=dpo", *audit)
    assert "copies stay in 1 damaged session" in done["warnings"][0]
    assert (
        "record 4 (session `s3`) was edited"
        in playbookc("audit", "verify", *audit, status=1).stdout
    )


@pytest.mark.slow
def test_a_kill_while_an_old_store_gains_its_index_changes_nothing(tmp_path, connect):
    def dump():
        with connect(location) as connection:
            return list(connection.iterdump())

    location = shutil.copy(ROOT / "tests/fixtures/audit-v1.sqlite", tmp_path)
    payments().save(tmp_path / "bundle.json")
    before = dump()
    program = [sys.executable, "-c", KILLED_WHILE_INDEXING, tmp_path / "bundle.json", location]
    assert (subprocess.run(program).returncode, dump()) == (-9, before)
    assert notes_seen(location) == []
    assert any("playbook_audit_keys" in line for line in dump())
    assert as_json("audit", "verify", "--audit", location)["ok"]


@pytest.mark.parametrize("flags", [["--dry-run"], []])
@pytest.mark.parametrize(("age", "warns"), [("29d", True), ("31d", False)])
def test_pruning_within_a_history_of_decisions_warns(tmp_path, flags, age, warns):
    fill(tmp_path / "a.db", history="{earlier: {of: decisions, same: customer, within: 30d}}")
    done = as_json(
        "audit", "prune", "--before", age, *flags, "--by=x", "--audit", tmp_path / "a.db"
    )
    assert any("`earlier` of `payments`" in each for each in done["warnings"]) == warns
