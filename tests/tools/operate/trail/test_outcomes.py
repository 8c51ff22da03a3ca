"""Outcomes, and the cases and golden sets that are made of them."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from commands import NOW, as_json, edit, playbookc
from playbook_runtime import RecordedEvidence, Runner, SessionConflictError, open_audit
from playbook_runtime.adapters.queues import Queues
from playbookc.operate.trail.outcomes import (
    Answer,
    AnsweredError,
    record_outcomes,
)
from projects import PLAYBOOK, compile_project, rules

ANY_ID = {"input_context": [{"field_name": "account_id", "field_type": "string"}]}


def resolve(location, session, label, *more, **options):
    arguments = [session, "--label", label, "--by", "kim", *more]
    return playbookc("audit", "resolve", *arguments, "--audit", location, **options)


def store_cases(location, bundle, cases, **options):
    with open_audit(location) as store:
        for n, (account, evidence) in enumerate(cases.items(), 1):
            runner = Runner(bundle, RecordedEvidence(evidence), audit=store, **options)
            runner.run({"account_id": account}, NOW, f"s{n}")


@pytest.mark.slow
def test_a_later_outcome_supersedes_and_both_stay(location, fill):
    fill(location, 2)
    resolve(location, "s1", "ALLOW", "--note", "a \x00 false alarm")
    assert "REVIEW supersedes ALLOW by kim" in resolve(location, "s1", "REVIEW").stdout
    assert resolve(location, "s1", "REVIEW").stdout.startswith("0 outcomes recorded; 1 had been")
    first, second = as_json("audit", "list", "--audit", location)["sessions"]
    assert (first["outcome"]["label"], first["outcome"]["by"], second["outcome"]) == (
        "REVIEW",
        "kim",
        None,
    )
    assert first["inputs"]["account_id"] == "a1"
    shown = as_json("audit", "show", "s1", "--audit", location)["outcomes"]
    assert [(x["label"], x["note"]) for x in shown] == [
        ("ALLOW", "a \x00 false alarm"),
        ("REVIEW", ""),
    ]
    found = as_json("audit", "verify", "--audit", location)
    assert (found["records"], found["outcomes"]) == (4, 2)
    assert playbookc("audit", "replay", "--audit", location).stdout == "2 sessions: 2 same\n"
    assert "did you mean `ALLOW`?" in resolve(location, "s1", "allow", status=2).stderr


@pytest.mark.slow
def test_of_reviewers_who_race_one_is_first(location, fill):
    fill(location, 1)

    def answer(name):
        with open_audit(location) as store:
            try:
                return record_outcomes(store, [Answer(1, "ALLOW", name, seen=0)])[0].outcome.by
            except AnsweredError as error:
                return error.outcome.by

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(answer, "abcd"))) == 1


def test_a_mistyped_store_is_not_created(tmp_path):
    assert "no such file" in resolve(tmp_path / "adit.db", "s1", "ALLOW", status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_file_of_answers_is_taken_whole_or_not_at_all(tmp_path, fill):
    fill(location := tmp_path / "audit.db", 3)
    file = tmp_path / "answers.csv"
    command = ("audit", "resolve", "--file", file, "--by", "kim", "--audit", location)
    file.write_text("session_id,label\ns1,ALLOW\ns9,ALLOW\ns2,BAN\ns1,REMOVE\n")
    said = playbookc(*command, status=2).stderr
    assert all(f"line {line}:" in said for line in (3, 4, 5))
    assert as_json("audit", "verify", "--audit", location)["outcomes"] == 0
    file.write_text("Session_ID;Label;by\r\ns1; ALLOW ;\r\ns2;;\r\ns3;REMOVE;lee\r\n", "utf-8-sig")
    done = as_json(*command)
    assert [(x["session_id"], x["label"], x["by"]) for x in done["outcomes"]] == [
        ("s1", "ALLOW", "kim"),
        ("s3", "REMOVE", "lee"),
    ]
    assert "1 row with no label" in done["warnings"][0]


def test_exported_cases(tmp_path):
    location, bundle = tmp_path / "audit.db", compile_project(tmp_path, ANY_ID)
    accounts = ['a,"1"\né', "+4477", "=1+1", "unreviewed"]
    store_cases(location, bundle, {account: {} for account in accounts})
    for n in (1, 2, 3):
        resolve(location, f"s{n}", "REMOVE")
    export = ("audit", "export", "--audit", location, "--out")
    said = playbookc(*export, tmp_path / "cases.csv").stderr
    assert "biased sample" in said and "1 case will not be read back" in said
    with open(tmp_path / "cases.csv", newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [
            ["account_id", "now", "expected_label"],
            *[[cell, NOW, "REMOVE"] for cell in (accounts[0], "'+4477", "'=1+1")],
        ]
    playbookc(*export, tmp_path / "cases.jsonl")
    lines = (tmp_path / "cases.jsonl").read_text("utf-8").splitlines()
    assert [json.loads(line)["account_id"] for line in lines] == accounts[:3]
    assert "would overwrite" in playbookc(*export, location, status=2).stderr


def test_a_golden_set_has_the_recorded_evidence_and_no_guess(tmp_path):
    location, out, bundle = tmp_path / "audit.db", tmp_path / "set.jsonl", compile_project(tmp_path)
    cases = {"a1": {"logins": [{"failed": 12}]}, "a2": {"logins": {"error": "down"}}, "a3": {}}
    store_cases(location, bundle, cases)
    resolve(location, "s1", "ALLOW"), resolve(location, "s2", "REMOVE")
    golden = ("golden", tmp_path / PLAYBOOK, "--audit", location, "--out", out)
    assert "left out 1 session: the query `logins` failed: down" in playbookc(*golden).stderr
    [row] = map(json.loads, out.read_text().splitlines())
    assert (row["id"], row["now"], row["expected"]) == ("s1", NOW, {"label": "ALLOW"})
    assert row["evidence"]["logins"][0]["failed"] == 12
    assert as_json("eval", tmp_path / PLAYBOOK, "--golden", out)["wrong_automatic"] == 1
    edit(tmp_path / PLAYBOOK, "  - reports@1.0.0", "  - reports@1.0.0\n  - devices@1.0.0")
    assert "`devices` failed: it was not recorded" in playbookc(*golden, status=2).stderr


def test_a_share_of_automatic_decisions_gets_a_second_look(tmp_path, bundle):
    cases = {f"a{n}": {"logins": [{"failed": 12}]} for n in range(400)}
    store_cases(location := tmp_path / "audit.db", bundle, cases, second_look=0.1)
    pending = as_json("audit", "list", "--pending", "--audit", location)["sessions"]
    assert 22 <= len(pending) <= 58  # three standard deviations
    assert {(each["route"], each["second_look"]) for each in pending} == {("auto", True)}


def test_a_retry_on_a_new_build_does_not_blame_the_version(tmp_path, fill):
    fill(location := tmp_path / "audit.db", 1)
    rebuilt = compile_project(tmp_path, rules("logins.failed > 99"))
    with open_audit(location) as store:
        runner = Runner(rebuilt, RecordedEvidence({}), audit=store)
        with pytest.raises(SessionConflictError, match="another build of this playbook version"):
            runner.run({"account_id": "a1"}, session_id="s1")


def test_a_retry_on_another_version_carries_the_stored_result(tmp_path, fill):
    fill(location := tmp_path / "audit.db", 1)
    more = [{"field_name": "account_id", "field_type": "string"}]
    more += [{"field_name": "ceiling", "field_type": "integer", "default": 20}]
    newer = compile_project(
        tmp_path, rules("logins.failed > 99", version="2.0.0", input_context=more)
    )
    with open_audit(location) as store:
        runner = Runner(newer, RecordedEvidence({}), audit=store)
        with pytest.raises(SessionConflictError, match="use that result") as raised:
            runner.run({"account_id": "a1"}, session_id="s1")
        assert (raised.value.result.label, raised.value.result.playbook_version) == (
            "REMOVE",
            "1.0.0",
        )
        for other in ({"account_id": "a2"}, {"account_id": "a1", "ceiling": 3}):
            with pytest.raises(SessionConflictError, match="other inputs") as raised:
                runner.run(other, session_id="s1")
            assert raised.value.result is None
        failure = Queues({"q": runner}).try_job(
            "o", "q", "i", "t", {"account_id": "a1"}, session_id="s1"
        )
        assert (failure.cause, failure.result.label) == ("session_conflict", "REMOVE")


def test_build_warns_of_a_reused_version(tmp_path):
    def build(*patch, **more):
        compile_project(tmp_path, rules(*patch, **more))
        return playbookc("build", tmp_path / PLAYBOOK, "-o", tmp_path / "out").stderr

    assert build("logins.failed > 1") == build("logins.failed > 1") == ""
    assert "version is still 1.0.0" in build("logins.failed > 2")
    assert build("logins.failed > 3", version="1.0.1") == ""


def with_inputs(folder, version, **parameters):
    fields = [{"field_name": name, "catalog_parameter_name": x} for name, x in parameters.items()]
    patch = rules("logins.failed >= 10", version=version, input_context=fields)
    return compile_project(folder / version, patch)


def test_rows_are_not_replayed_for_another_value_of_a_parameter(tmp_path):
    old = with_inputs(tmp_path, "1.0.0", sender="account_id", receiver="other", text="text")
    with_inputs(tmp_path, "2.0.0", sender="other", receiver="account_id")
    with open_audit(location := tmp_path / "audit.db") as store:
        runner = Runner(old, RecordedEvidence({"logins": [{"failed": 12}]}), audit=store)
        runner.run({"sender": "a1", "receiver": "a2", "text": "hi"})
    replay = ("audit", "replay", "--with", tmp_path / "2.0.0" / PLAYBOOK, "--audit", location)
    [session] = as_json(*replay, status=1)["sessions"]
    assert session["route"] == "review"
    assert "another value of `:account_id`" in str(session["notes"])
    assert "input `text` was left out" in str(session["notes"])


@pytest.mark.parametrize(("user", "is_same_case"), [("a1", True), ("a3", False)])
def test_a_renamed_input_is_compared_on_a_retry(tmp_path, user, is_same_case):
    old = with_inputs(tmp_path, "1.0.0", account="account_id", org="org")
    new = with_inputs(tmp_path, "2.0.0", user="account_id", org="org")
    with open_audit(tmp_path / "audit.db") as store:
        Runner(old, RecordedEvidence({}), audit=store).run({"account": "a1", "org": "o"}, NOW, "s")
        with pytest.raises(SessionConflictError) as caught:
            Runner(new, RecordedEvidence({}), audit=store).run({"user": user, "org": "o"}, NOW, "s")
    assert (caught.value.result is not None) == is_same_case


def test_a_file_of_answers_names_exact_sessions_and_drops_no_answer(tmp_path, bundle):
    with open_audit(location := tmp_path / "audit.db") as store:
        for session in ("k", "k "):
            Runner(bundle, RecordedEvidence({}), audit=store).run(
                {"account_id": "a1"}, NOW, session
            )
    command = ("audit", "resolve", "--by=kim", "--audit", location, "--file", tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text('session_id,label\n"k ",ALLOW\n')
    assert [each["session_id"] for each in as_json(*command)["outcomes"]] == ["k "]
    (tmp_path / "a.csv").write_text("session_id,label,by\nk,ALLOW,ann\nk,ALLOW,bo\n")
    assert "another reviewer or note" in playbookc(*command, status=2).stderr


def test_two_renamed_inputs_that_swap_values_are_another_case(tmp_path):
    old = with_inputs(tmp_path, "1.0.0", payer="account_id", payee="other")
    new = with_inputs(tmp_path, "2.0.0", sender="account_id", recipient="other")
    with open_audit(tmp_path / "audit.db") as store:
        Runner(old, RecordedEvidence({}), audit=store).run({"payer": "x", "payee": "y"}, NOW, "s")
        runner = Runner(new, RecordedEvidence({}), audit=store)
        with pytest.raises(SessionConflictError, match="other inputs"):
            runner.run({"sender": "y", "recipient": "x"}, NOW, "s")
