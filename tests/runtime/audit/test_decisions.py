"""The rows of a history that is `of: decisions`."""

import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from commands import ROOT
from own_decisions import NOON, minute, payments
from playbook_runtime import AuditError, RecordedEvidence, Runner, open_audit
from playbook_runtime.adapters.databases.audit import earlier
from playbook_runtime.audit.body import read_body
from playbookc.operate.trail.outcomes import Answer, record_outcomes
from playbookc.operate.trail.search import build_index
from playbookc.operate.trail.upkeep import upkeep_of
from playbookc.operate.trail.verify import index_faults, verify

ANN = {"customer": "ann"}


@pytest.fixture
def store(location):
    with open_audit(location) as store:
        yield store


def rows(runner, inputs=ANN, now=NOON):
    return runner.run(inputs, now).evidence["earlier"]


def with_no_history(store, **changes):
    """Like an older replica, it takes no turn and leaves its newest records out of the index."""
    plain = {"version": "0.9.0", "history": "{}", "condition": "input.note == 'x'"}
    return Runner(payments(**plain | changes), audit=store)


def tamper(store, statement):
    def work(connection):
        with upkeep_of(store).updating(connection):
            if store.dialect == "sqlite":
                connection.execute("DROP TRIGGER playbook_audit_records_no_delete")
            connection.execute(statement)

    store.write(work)


def test_a_row_has_the_decision_and_its_inputs(store):
    runner = Runner(payments(condition="count(earlier) >= 1"), audit=store)
    runner.run(ANN | {"shop": "s1", "amount": 2.5}, minute(-60), "a")
    runner.run(ANN | {"shop": "s1", "amount": 2.5}, minute(-1), "a")  # a retry
    runner.run(ANN, NOON)
    first = {"at": minute(-60), "label": "APPROVE", "rule": None, "route": "auto"}
    first |= {"tags": ("in_shop",), "outcome": None, "note": None, **ANN}
    second = {"at": NOON, "label": "DECLINE", "rule": "burst", "tags": ()}
    assert rows(runner) == [
        first | {"shop": "s1", "amount": 2.5},
        first | second | {"shop": None, "amount": None},
    ]


@pytest.mark.parametrize("same", ["customer", "[customer, shop]", "{shop: customer}", "[]"])
def test_it_agrees_with_a_plain_list(store, same, monkeypatch):
    monkeypatch.setattr(earlier, "_FEW", 2)
    pairs = {"customer": [("customer", "customer")], "{shop: customer}": [("shop", "customer")]}
    pairs |= {"[customer, shop]": [("customer", "customer"), ("shop", "shop")], "[]": []}
    bundle = payments(history=f"{{earlier: {{of: decisions, same: {same}, within: 10m}}}}")
    runner, older = Runner(bundle, audit=store), with_no_history(store)
    other, chance, stored = with_no_history(store, name="other"), random.Random(24), []
    for number in range(120):
        case = {name: chance.choice(["7", "007", "7", None]) for name in ("customer", "shop")}
        case["note"], now = str(number), minute(number // 3 + chance.choice([0, 0, 0, -12, 5]))
        who = chance.choice([runner, runner, older, other])
        result = who.run(case, now)
        if who is runner:
            assert [row["note"] for row in result.evidence["earlier"]] == [
                was["note"]
                for at, was in sorted(stored, key=lambda each: each[0])
                if now - timedelta(minutes=10) <= at <= now
                and all(case[b] is not None and was[a] == case[b] for a, b in pairs[same])
            ]
        if who is not other:
            stored.append((now, case))
    assert (verify(store).problems, index_faults(store)) == ([], [])


def test_the_inputs_of_other_versions_take_this_ones_types(store):
    with_no_history(store, customer="integer").run({"customer": 7, "amount": 1}, NOON)
    with_no_history(store, amount="string").run({"customer": "7", "amount": "2.5"}, NOON)
    with_no_history(store, amount="string").run({"customer": "7", "amount": "lots"}, NOON)
    with_no_history(store, customer="boolean").run({"customer": True}, NOON)
    runner = Runner(payments(), audit=store)
    assert rows(runner, {"customer": "007"}) == rows(runner, {"customer": "true"}) == []
    found = rows(runner, {"customer": "7"})
    assert [(x["customer"], x["amount"]) for x in found] == [("7", 1), ("7", 2.5), ("7", None)]
    summing = Runner(payments(condition="sum(earlier.amount) > 99"), audit=store)
    result = summing.run({"customer": "7"}, NOON)
    assert result.route == "review"
    assert "another version stored something else in record 3" in str(result.evidence)


def test_an_outcome_counts_from_when_it_was_given(store):
    runner = Runner(payments(), audit=store)
    runner.run(ANN)
    times = [datetime.now(UTC)]
    for label in ("DECLINE", "APPROVE"):
        record_outcomes(store, [Answer(1, label, "reviewer")])
        times.append(datetime.now(UTC))
    found = [rows(runner, now=now)[0]["outcome"] for now in (*times, None)]
    assert found == [None, "DECLINE", "APPROVE", "APPROVE"]


def test_an_escalation_is_no_outcome(store):
    Runner(payments(more_labels=", {label_id: ASK, review: true}"), audit=store).run(ANN)
    # What a label meant is up to the version that decided the case.
    runner = Runner(payments(version="2.0.0", more_labels=", {label_id: ASK}"), audit=store)
    runner.run(ANN)
    found = []
    for label in ("DECLINE", "ASK", "APPROVE"):
        record_outcomes(store, [Answer(case, label, "reviewer") for case in (1, 2)])
        found.append([row["outcome"] for row in rows(runner, now=None)[:2]])
    assert found == [["DECLINE", "DECLINE"], [None, "ASK"], ["APPROVE", "APPROVE"]]


def test_a_replica_whose_clock_is_ahead_is_not_missed(store):
    runner, ahead = Runner(payments(), audit=store), datetime.now(UTC) + timedelta(seconds=20)
    runner.run(ANN, ahead)
    runner.run(ANN, ahead + timedelta(minutes=30))
    result = runner.run(ANN)
    assert (result.ran_at, [row["at"] for row in result.evidence["earlier"]]) == (ahead, [ahead])
    assert rows(runner, now=ahead - timedelta(seconds=1)) == []  # a given clock is exact


def test_too_many_rows_fail_and_are_not_skipped(store):
    runner = Runner(payments(on_failure="skip"), audit=store, max_rows=2)
    runner.run({"customer": "07"}, NOON)
    results = [runner.run({"customer": "7"}, NOON) for _ in range(4)]
    assert [each.route for each in results] == ["auto", "auto", "auto", "review"]
    assert results[3].evidence["earlier"] == {"error": "returned more than the limit of 2 rows"}


def test_a_look_up_that_runs_out_of_time_is_not_skipped(store):
    rows(Runner(payments(), audit=store))
    result = Runner(payments(on_failure="skip"), audit=store, query_timeout=1e-9).run(ANN, NOON)
    assert (result.route, result.undecided_rules) == ("review", ["burst"])


def test_large_sessions_are_counted_again_and_again(store):
    runner = Runner(payments(), audit=store)
    counts = [len(rows(runner, ANN | {"note": "x" * 5000})) for _ in range(4)]
    assert counts == [0, 1, 2, 3]


@pytest.mark.parametrize("is_indexed", [True, False])
@pytest.mark.parametrize("body", ["replace(body, 'ann', 'bob')", "'{'"])
def test_a_damaged_session_is_never_just_left_out(store, is_indexed, body):
    runner, older = Runner(payments(), audit=store), with_no_history(store)
    older.run({"customer": "cy"}, NOON)
    (runner if is_indexed else older).run(ANN, NOON)
    tamper(store, f"UPDATE playbook_audit_records SET body = {body} WHERE sequence = 2")
    for _ in range(2):  # the first run indexes it
        assert "record 2 of the audit store is damaged" in rows(runner)["error"]
    other = Runner(payments(name="other"), audit=store)
    assert rows(other) == []


def test_a_removed_session_is_never_just_left_out(store):
    runner = Runner(payments(), audit=store)
    rows(runner), rows(runner)
    tamper(store, "DELETE FROM playbook_audit_records WHERE sequence = 1")
    assert "record 1 of the audit store is damaged or missing" in rows(runner)["error"]


def test_a_rebuild_of_the_index_loses_nothing(store):
    runner = Runner(payments(), audit=store)
    for _ in range(20):
        rows(runner)
    for table in ("index", "keys"):  # its first step
        store.write(lambda connection: connection.execute(f"DELETE FROM playbook_audit_{table}"))  # noqa: B023
    assert len(rows(runner)) == 20
    list(build_index(store, rebuild=True))
    assert len(rows(runner)) == 21


def test_it_needs_a_store_that_can_look_decisions_up():
    class Own:
        append = find = records = bundle = None

    recorded = RecordedEvidence({"earlier": [{"at": NOON}] * 5})
    with pytest.raises(AuditError, match=r"`earlier` of `payments` .* there is no audit store"):
        Runner(payments())
    with pytest.raises(AuditError, match="this audit store cannot find them"):
        Runner(payments(), RecordedEvidence({}), audit=Own())
    assert Runner(payments(), recorded).run(ANN, NOON).label == "DECLINE"


@pytest.mark.parametrize(
    "name", ["audit-v1.sqlite", "operations-v1/audit.sqlite", "operations-v3/audit.sqlite"]
)
def test_the_sessions_of_earlier_releases_count(tmp_path, name):
    with open_audit(shutil.copy(ROOT / "tests/fixtures" / name, tmp_path)) as store:
        whole = [x for x in store.records() if x.is_intact() and x.session_id[0] != "\t"]
        results = [read_body(record)["result"] for record in whole]
        playbook = results[0]["playbook_id"]
        results = sorted(
            (each for each in results if each["playbook_id"] == playbook),
            key=lambda each: datetime.fromisoformat(each["ran_at"]),
        )
        history = "{earlier: {of: decisions, same: [], within: 9000d}}"
        runner = Runner(payments(name=playbook, history=history), audit=store)
        found = rows(runner, now=datetime(2040, 1, 1, tzinfo=UTC))
        assert [row["label"] for row in found] == [each["label"] for each in results]
        assert (verify(store).problems, index_faults(store)) == ([], [])
