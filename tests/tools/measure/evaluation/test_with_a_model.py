"""Evaluations that call a loopback server."""

import json
from dataclasses import replace

import pytest

from commands import playbookc
from model_servers import ModelServer, error_answer, openai_answer

NOTE = "---\ntags: [giftcard]\nclaim: {}\n---\n"


def asking(server, name="small"):
    return "--model", f"openai:{name}", "--base-url", server.url


@pytest.fixture
def answer(project):
    return openai_answer(json.dumps(project.reply("ALLOW")))


@pytest.fixture
def rows(project):
    return [project.row(f"case-{n}", "ALLOW", failed=n) for n in range(3)]


def test_tokens_are_summed(project, rows, answer):
    with ModelServer(answer) as server:
        summary = project.summary(rows, *asking(server))
    assert summary["tokens"] == {"input_tokens": 3 * 9000, "output_tokens": 3 * 35}
    assert (summary["automatic"], summary["replies_recorded"]) == (3, False)


def test_a_bad_row_costs_no_call(project, rows, answer):
    with ModelServer(answer) as server:
        project.output([*rows, rows[0]], *asking(server), "--limit", 1, status=2)
    assert server.requests == []


def test_an_interrupted_run_pays_only_for_the_rest(project, rows, answer):
    record = ("--record", saved := project.folder / "replies.jsonl")
    with ModelServer(answer, error_answer(400), answer) as server:
        assert project.summary(rows, *asking(server), *record)["model_errors"] == 1
        with saved.open("ab") as file:
            file.write(saved.read_bytes()[:40])  # as when killed in mid-line
        summary = project.summary(rows, *asking(server), *record)
        assert (summary["automatic"], summary["replies_reused"], len(server.requests)) == (3, 2, 4)
        # Another prompt, or another model, is asked again.
        rows[0]["evidence"]["logins"][0]["failed"] = 9
        assert project.summary(rows, *asking(server), *record)["replies_reused"] == 2
        assert project.summary(rows, *asking(server, "large"), *record)["replies_reused"] == 0
    offline = project.summary(rows, *record)
    assert (offline["automatic"], offline["replies_recorded"]) == (3, True)
    assert offline["model"] == "openai:small, openai:large"
    assert any("mixes the replies of several models" in each for each in offline["warnings"])
    assert "no such file to replay" in project.output(rows, "--record", f"{saved}x", status=2)


def test_a_failing_model_passes_no_gate(project, rows, answer):
    with ModelServer(answer, error_answer(401), answer) as server:
        summary = project.summary(rows, *asking(server), "--max-wrong-automatic", 0, status=1)
    assert (summary["unmeasured"], summary["model"]) == (1, "openai:small")
    assert summary["warnings"][0].startswith("the model failed on 1 case; most often: ")


@pytest.mark.parametrize("failure", [error_answer(401), openai_answer("Hmm.")])
def test_a_failure_is_neither_right_nor_wrong(project, failure):
    # Whatever the default label is, it would be right for one of these, and wrong for two.
    rows = [project.row(x, x, route="review") for x in ("ALLOW", "REVIEW", "REMOVE")]
    rows.append(project.row("by-rule", "REMOVE", failed=10))
    with ModelServer(failure) as server:
        summary = project.summary(rows, *asking(server))
    assert [summary[key] for key in ("cases", "failed", "correct", "accuracy")] == [4, 3, 1, 1]
    assert [each["id"] for each in summary["failed_cases"]] == ["ALLOW", "REVIEW", "REMOVE"]
    assert summary["wrong_cases"] == [] and summary["review_recall"] is None
    assert summary["honest_wrong"] == summary["tainted_failures"] == summary["defaulted"] == 0
    assert sum(sum(row.values()) for row in summary["confusion"].values()) == 1


def test_a_gate_holds_an_unreadable_reply_against_the_playbook(project):
    rows = [project.row("unread", "ALLOW"), project.row("right", "ALLOW", "ALLOW", 0.9)]
    gates = ("--max-wrong-automatic", 0, "--min-accuracy", 0.5, "--max-calibration-error", 0.2)
    with ModelServer(openai_answer("Hmm.")) as server:
        summary = project.summary(rows, *asking(server), *gates, status=1)
    found = [(gate["value"], gate["passed"]) for gate in summary["gates"]]
    assert found == [(1, False), (0.5, True), (pytest.approx((0.1 + 1) / 2), False)]


def test_a_model_that_runs_out_of_time_passes_no_gate(project, rows, answer):
    project.playbook.write_text(
        project.playbook.read_text() + "phase_budget: {max_duration_ms: 50}"
    )
    with ModelServer(replace(answer, delay=0.3)) as server:
        summary = project.summary(rows[:1], *asking(server), "--max-wrong-automatic", 9, status=1)
    assert (summary["failed"], summary["unmeasured"], summary["wrong_cases"]) == (1, 1, [])


@pytest.mark.slow
def test_the_gate_and_the_failures_come_first(project, rows, visit):
    report = project.folder / "report.html"
    with ModelServer(error_answer(401)) as server:
        more = (*asking(server), "--min-accuracy", 0.5, "--report", report)
        lines = playbookc(*project.command(rows, *more), status=1).stdout.splitlines()
    assert lines[0] == "FAILED --min-accuracy 0.5: the database or the model failed on 3 cases"
    assert lines[3].startswith("3 of 3 cases failed")
    page = visit(report.read_text())
    assert page.locator("#verdict").bounding_box()["y"] < 200
    assert "1 gate failed" in page.inner_text("#verdict") and "401" in page.inner_text("#failures")
    assert page.locator("#wrong").count() == 0


def test_cases_with_no_verdict_are_counted_aloud(project, rows):
    assert "no model and no reply for 3 cases" in project.output(rows)
    with ModelServer(openai_answer("Hmm.")) as server:
        assert "no usable verdict on 3 cases" in project.output(rows, *asking(server))


def test_secondary_labels_are_asked_for_through_the_contract(project, rows):
    contract = "output_contract: {schema: {properties: {secondary_labels: {type: array}}}}\n"
    project.playbook.write_text(project.playbook.read_text() + contract)
    reply = project.reply("ALLOW", secondary_labels=["REMOVE"])
    row = rows[0] | {"expected": {"label": "REMOVE", "labels": ["REMOVE"]}}
    with ModelServer(openai_answer(json.dumps(reply))) as server:
        [wrong] = project.summary([row], *asking(server))["wrong_cases"]
    assert "secondary_labels" in json.dumps(server.requests[0].body["messages"])
    assert "response_format" not in server.requests[0].body
    assert (wrong["secondary_labels"], wrong["rationale"]) == (["REMOVE"], reply["rationale"])


def test_another_file_is_not_taken_for_a_recording(project, rows):
    (notes := project.folder / "notes.txt").write_text("keep me")
    assert "not a saved reply" in project.output(rows, "--record", notes, status=2)
    assert notes.read_text() == "keep me"


@pytest.mark.parametrize(("option", "hidden"), [("--firewall", 2), ("--no-firewall", 0)])
def test_the_firewall(project, answer, option, hidden):
    claims = {
        "quotes": "We removed one that said BUY my   giftcard, today only.",
        "names": "Appeal-77, about a giftcard, was upheld.",
        "general": "Appeal-778 showed that giftcard resale is common.",
    }
    project.write({f"knowledge/{name}.md": NOTE.format(claim) for name, claim in claims.items()})
    evidence = {"logins": [{"country": "Buy my giftcard today only"}]}
    with ModelServer(answer) as server:
        row = project.row("appeal-77", "ALLOW", evidence=evidence)
        assert project.summary([row], *asking(server), option)["knowledge_hidden"] == hidden
    prompt = json.dumps(server.requests[0].body)
    shown = [name for name, claim in claims.items() if claim[:20] in prompt]
    assert shown == list(claims)[hidden:]
