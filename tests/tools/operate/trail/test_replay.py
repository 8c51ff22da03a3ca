import json
import math
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from ipaddress import ip_address
from uuid import UUID

import pytest

from commands import as_json, playbookc
from playbook_runtime import ModelReply, RecordedEvidence, Result, Runner, ScriptedModel, open_audit
from playbook_runtime.run.case import Case
from playbookc.operate.trail.replay import replay
from projects import compile_project, fixture_files, rules, write_project

CASE = {"account_id": "a1"}
ALL = ["logins@1.0.0", "account@1.0.0", "reports@1.0.0", "devices@1.0.0"]
ROWS = {"logins": [{"failed": 1}], "reports": [], "devices": [{"rooted": False}]}
ASK = json.dumps({"request_evidence": ["devices"]})
VERDICT = json.dumps({"verdict": "ALLOW", "rationale": "Ordinary use.", "confidence_score": 4})
ROUNDS = {"max_rounds": 3, "max_additional_queries": 2}
ASKING = rules("logins.failed >= 10", allowed_catalog_refs=ALL, evidence_request_policy=ROUNDS)
DIVE = {
    "module_id": "m",
    "query_refs": ["devices@1.0.0"],
    "entry_conditions": [{"expression": "true"}],
}
DIVING = rules("devices.rooted", allowed_catalog_refs=ALL, deep_dive_modules=[DIVE])


@pytest.fixture
def store(tmp_path):
    with open_audit(tmp_path / "audit.db") as store:
        yield store


def reproduce(store, bundle, evidence, model=None, timeout=None, **options):
    """Run a case, assert that its replay is the same down to the prompts, and return it."""
    evidence = RecordedEvidence(evidence) if isinstance(evidence, dict) else evidence
    result = Runner(bundle, evidence, model, store, **options).run(CASE, timeout=timeout)
    again = replay(store.find(result.session_id), bundle)
    assert (again.differences, again.notes) == ([], [])
    assert again.result.to_dict() | {"duration_ms": 0} == result.to_dict() | {"duration_ms": 0}
    return again.result


@pytest.mark.parametrize(
    ("replies", "reason"),
    [
        ([ASK, VERDICT], "low_confidence"),
        ([ASK], "model_error"),
        ([ModelReply(VERDICT, 5, 7, "it was cut off")] * 2, "no_verdict"),
        (["\0\ud800", VERDICT[:30]], "no_verdict"),
        ([ASK] * 3, "budget_exhausted"),
    ],
)
def test_the_models_part(store, tmp_path, replies, reason):
    bundle = compile_project(tmp_path, ASKING)
    result = reproduce(store, bundle, ROWS, ScriptedModel(replies), evidence_budget=100)
    assert reason in result.review_reasons


def test_always_asking(store, bundle):
    rows, model = {"logins": [{"failed": 12}]}, ScriptedModel([VERDICT])
    assert reproduce(store, bundle, rows, model, always_ask=True).model_calls == 1


def test_failed_queries_and_deep_dives(store, tmp_path):
    evidence = {"logins": {"error": "x " * 600}, "devices": [{"rooted": True}]}
    result = reproduce(store, compile_project(tmp_path, DIVING), evidence)
    assert (result.hard_rule_triggered, list(result.evidence["logins"])) == ("r0", ["error"])


def test_a_query_that_the_store_could_not_serve(store, tmp_path):
    evidence = RecordedEvidence(ROWS)
    evidence.can_serve = lambda query: query.id != "devices"
    model = ScriptedModel([ASK, VERDICT])
    result = reproduce(store, compile_project(tmp_path, ASKING), evidence, model)
    assert "devices" not in result.queries_executed


@pytest.mark.parametrize(("patch", "calls"), [(ASKING, 2), (DIVING, 1)])
def test_time_running_out_at_every_point(store, tmp_path, monkeypatch, patch, calls):
    bundle, outcomes = compile_project(tmp_path, patch), set()
    for moment in range(14):
        monkeypatch.setattr(Case, "seconds_left", lambda case, at=moment: at - case.checks)
        result = reproduce(store, bundle, ROWS, ScriptedModel([ASK, VERDICT]))
        outcomes.add((result.model_calls, "devices" in result.queries_executed))
    assert {(0, False), (calls, True)} < outcomes


def test_a_model_that_outlasts_the_deadline(store, bundle):
    class Silent(threading.Event):
        def complete(self, request):
            self.wait()

    model = Silent()
    assert "budget_exhausted" in reproduce(store, bundle, ROWS, model, 0.1).review_reasons
    model.set()


@pytest.mark.slow
def test_awkward_values_come_back_as_they_were(location, bundle):
    values = [
        math.inf, [-math.inf, (1, 2.5)], Decimal("0.10000000000000000001"), b"\0\xff", UUID(int=1),
        datetime(2026, 1, 1, 1, 2, 3, 4), date(2026, 1, 1), time(1, 2), timedelta(10**6, 0, 1),
        {True: {"a": None}}, ip_address("2001:db8::1"), 10**40, "\0 \ud800 é 😀 \\ud800",
    ]  # fmt: skip
    row = {"failed": 1, "ip": "\0\udfff", "seen": datetime(2026, 1, 1, tzinfo=UTC)}
    rows = [row | {"extra": value} for value in [*values, [math.nan], Fraction(1, 3)]]
    with open_audit(location) as store:
        for evidence in (rows[-3:-2], rows):
            result = reproduce(store, bundle, {"logins": evidence}, ScriptedModel([VERDICT]))
        assert all("é 😀" in record.body for record in store.records())
    assert [each["extra"] for each in result.evidence["logins"][:-2]] == values


def test_a_difference_is_reported(store, bundle, tmp_path, monkeypatch):
    Runner(bundle, RecordedEvidence({"logins": [{"failed": 12}]}), audit=store).run(CASE, None, "s")
    monkeypatch.setattr("playbook_runtime.run.decision.Result", partial(Result, taints=["x"]))
    output = playbookc("audit", "replay", "--audit", tmp_path / "audit.db", status=1).output
    assert output == 's: different\n  taints: [] -> ["x"]\n1 session: 1 different\n'


@pytest.fixture
def what_if(tmp_path, fill):
    fill(tmp_path / "audit.db", 1)

    def what_if(patch, files=None, status=1):
        playbook = write_project(tmp_path / "new", patch, files)
        arguments = ("--audit", tmp_path / "audit.db", "--with", playbook)
        return as_json("audit", "replay", *arguments, status=status)["sessions"]

    return what_if


def test_another_playbook(what_if):
    assert what_if({"version": "2.0.0"}, status=0)[0]["outcome"] == "same"
    [entry] = what_if(rules("logins.failed >= 20"))
    assert entry["differences"][0] == {"field": "label", "before": "REMOVE", "after": "ALLOW"}
    assert what_if({"use_case_id": "unrelated"}, status=2) == []
    fields = [{"field_name": name, "field_type": "string"} for name in ("account_id", "org")]
    assert what_if({"input_context": fields})[0]["error"] == "input `org` is required"


@pytest.mark.parametrize(
    ("query", "old", "new", "note"),
    [
        ("devices@1.0.0", "", "", "it was not recorded"),
        ("reports@2.0.0", "1.0.0", "2.0.0", "version 1.0.0 was recorded, not 2.0.0"),
        ("reports@1.0.0", "weight", "heft", "its column `heft` was not recorded"),
    ],
)
def test_what_was_not_recorded_fails_and_is_never_empty(what_if, query, old, new, note):
    name = query.partition("@")[0]
    path = f"catalog/{name}.sql"
    patch = rules(f"count({name}) == 0", baseline_catalog_refs=[query])
    [entry] = what_if(patch, {path: fixture_files()[path].replace(old, new)})
    assert (entry["label"], entry["route"]) == ("ALLOW", "review")
    assert entry["notes"] == [f"`{name}` counts as failed: {note}"]
