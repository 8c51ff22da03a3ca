import json
import logging
import threading

import pytest

from playbook_compiler import compile_playbook
from playbook_runtime import AuditError, PlaybookError, RecordedEvidence, Runner, Store, open_audit
from playbook_runtime.adapters import queues as module
from playbook_runtime.adapters.queues import Failure, Queues

INPUTS = [
    {"field_name": "item_id"},
    {"field_name": "tenant", "catalog_parameter_name": "ORG_ID"},
    {"field_name": "Queue_Id"},
    {"field_name": "itemTypeId"},
    {"field_name": "reports", "field_type": "integer", "default": 0},
]
JOB = ("org_1", "spam", "item_1", "comment")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queues")
    (folder / "catalog").mkdir()
    (folder / "catalog" / "flags.sql").write_text(
        "-- catalog_id: flags\n-- version: 1.0.0\nSELECT 1 AS n WHERE :item_id <> ''\n"
    )
    rule = {"rule_id": "flagged", "condition": "flags.n > 0", "outcome": "BAD"}
    playbook = {
        "use_case_id": "spam",
        "version": "1.0.0",
        "input_context": INPUTS,
        "baseline_catalog_refs": ["flags@1.0.0"],
        "labels": [{"label_id": "BAD"}, {"label_id": "UNSURE"}],
        "decision_logic": {"hard_rules": [rule], "default_label": "UNSURE"},
    }
    (folder / "spam.playbook.yaml").write_text(json.dumps(playbook))
    return compile_playbook(folder / "spam.playbook.yaml")


@pytest.fixture
def runner(bundle):
    return Runner(bundle, RecordedEvidence({"flags": [{"n": 1}]}))


class Hung(Store):
    """A store and a model that answer only when the test is over."""

    def __init__(self):
        self.released = threading.Event()
        self.calls = []

    def fetch(self, request):
        self.calls.append(request)
        self.released.wait(60)
        return []

    complete = fetch


@pytest.fixture
def hung():
    part = Hung()
    yield part
    part.released.set()


def test_item_data_cannot_overwrite_the_ids_of_the_job(runner):
    names = ["item_id", "tenant", "org_id", "ORG_ID", "Queue_Id", "queue_id", "itemTypeId"]
    data = dict.fromkeys(names, "forged") | {"reports": 3}
    result = Queues({"spam": runner}).run_for_job(*JOB, data)
    assert (result.label, result.route) == ("BAD", "auto")
    assert result.inputs == {
        "item_id": "item_1",
        "tenant": "org_1",
        "Queue_Id": "spam",
        "itemTypeId": "comment",
        "reports": 3,
    }


def test_a_default_does_not_stand_in_for_a_field_that_is_spelt_otherwise(runner):
    failure = Queues({"spam": runner}).try_job(*JOB, {"Reports": 9})
    assert failure.message == "input `reports` is spelt `Reports` in the item's data"


def test_item_data_does_not_stand_in_for_a_missing_id(runner):
    failure = Queues({"spam": runner}).try_job(None, *JOB[1:], {"tenant": "forged"})
    assert failure == Failure("bad_input", "input `tenant` is required", "tenant")


@pytest.mark.parametrize(("queue", "cause"), [("other", "not_found"), (["spam"], "internal")])
def test_a_queue_with_no_playbook(runner, queue, cause):
    queues = Queues({"spam": runner})
    assert queues.run_for_job("o", queue, "i", "t", {}) is None
    assert queues.try_job("o", queue, "i", "t", {}).cause == cause


def test_bad_item_data_is_logged_without_its_value(runner, caplog):
    queues = Queues({"spam": runner})
    assert queues.run_for_job(*JOB, {"reports": "private"}) is None
    assert caplog.messages == [
        "queue `spam`, item `item_1`: no decision (bad_input): "
        "input `reports` should be a whole number"
    ]
    assert queues.try_job(*JOB, [1]).field == "item_data"


@pytest.mark.parametrize(
    ("kind", "cause"),
    [(AuditError, "audit_unavailable"), (TimeoutError, "internal"), (SystemExit, "internal")],
)
def test_whatever_is_raised_is_logged_without_passwords(runner, caplog, monkeypatch, kind, cause):
    def fail(*_, **__):
        raise kind("no way to postgresql://me:hunter2@db/audit")

    monkeypatch.setattr(runner, "run", fail)
    assert Queues({"spam": runner}).run_for_job(*JOB, {}) is None
    assert f"({cause})" in caplog.text
    assert "no way to postgresql://me:***@db/audit" in caplog.text


def test_a_log_filter_that_raises_does_not_reach_the_caller(runner, monkeypatch):
    monkeypatch.setattr(logging.getLogger(module.__name__), "filters", [lambda _: 1 / 0])
    assert Queues({"spam": runner}).run_for_job(*JOB, {"reports": "x"}) is None


def test_a_hung_store_sends_the_job_to_review(bundle, hung, caplog):
    queues = Queues({"spam": Runner(bundle, hung, query_timeout=0.01)})
    result = queues.run_for_job(*JOB, {})
    assert (result.label, result.route) == ("UNSURE", "review")
    assert "the query `flags` failed: timed out" in caplog.text


def test_a_hung_model_does_not_hold_the_job(bundle, hung):
    queues = Queues({"spam": Runner(bundle, RecordedEvidence({}), hung)}, timeout=0.2)
    outcome = queues.try_job(*JOB, {})
    assert outcome.cause == "timeout" if isinstance(outcome, Failure) else outcome.route == "review"


def test_hung_jobs_keep_their_places_but_only_in_their_own_queue(bundle, runner, hung):
    hung.inline = True  # so that the run itself hangs
    queues = Queues({"spam": Runner(bundle, hung), "other": runner}, 0.3, max_concurrent=2)
    assert [queues.try_job(*JOB).cause for _ in range(4)] == ["timeout"] * 2 + ["busy"] * 2
    assert queues.run_for_job("o", "other", "i", "t").label == "BAD"


def test_abandoned_queries_cannot_pile_up(bundle, hung, monkeypatch):
    monkeypatch.setattr("playbook_runtime.workers._MAX_WORKERS", 5)
    queues = Queues({"spam": Runner(bundle, hung, query_timeout=0.005)})
    outcomes = [queues.try_job(*JOB) for _ in range(20)]
    assert outcomes[-1].cause == "busy"
    assert len(hung.calls) <= 5


def test_a_hung_audit_store_gives_no_decision(bundle, hung):
    class HungAudit:
        def __getattr__(self, name):
            return lambda *_, **__: hung.fetch(name)

    runner = Runner(bundle, RecordedEvidence({}), audit=HungAudit())
    assert Queues({"spam": runner}, 0.05).try_job(*JOB).cause == "timeout"


def test_a_repeated_session_gives_the_stored_result(bundle, tmp_path):
    with open_audit(tmp_path / "audit.db") as audit:
        queues = Queues({"spam": Runner(bundle, RecordedEvidence({}), audit=audit)})
        first, again = (queues.run_for_job(*JOB, session_id="s1") for _ in range(2))
        assert again.to_dict() == first.to_dict()
        assert queues.try_job(*JOB, {"reports": 1}, session_id="s1").cause == "session_conflict"


@pytest.mark.parametrize("timeout", [0, -1, float("inf"), float("nan")])
def test_a_deadline_is_needed(timeout):
    with pytest.raises(PlaybookError, match="finite and above 0"):
        Queues({}, timeout)
