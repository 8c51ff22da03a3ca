import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from playbook_runtime import InputError, RecordedEvidence, Runner
from projects import compile_project, rules

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
CASE = {"account_id": "a1"}
ALL = ["logins@1.0.0", "account@1.0.0", "reports@1.0.0", "devices@1.0.0"]


@pytest.fixture
def decide(tmp_path):
    def run(patch, evidence, inputs=CASE, **options):
        store = RecordedEvidence(evidence) if isinstance(evidence, dict) else evidence
        return Runner(compile_project(tmp_path, patch), store, **options).run(inputs, NOW).to_dict()

    return run


def dive(entry, exit=None, **patch):
    module = {
        "module_id": "m",
        "query_refs": ["devices@1.0.0"],
        "entry_conditions": [{"expression": entry}],
        "exit_conditions": [{"expression": exit}] if exit else [],
    }
    return rules(
        "devices.rooted",
        "account.verified",
        allowed_catalog_refs=ALL,
        deep_dive_modules=[module],
        **patch,
    )


class Store:
    def __init__(self, **queries):
        self.queries, self.requests = queries, []

    def fetch(self, request):
        self.requests.append(request)
        return self.queries.get(request.query.id, list)()


@pytest.mark.parametrize(
    ("inputs", "field"),
    [
        ({}, "account_id"),
        ({"account_id": "a1\n"}, "account_id"),
        ({"account_id": "a1", "ceiling": "2.5"}, "ceiling"),
        ({"account_id": "a1", "ceiling": True}, "ceiling"),
        ({"account_id": "a1", "strict": "maybe"}, "strict"),
    ],
)
def test_a_bad_input_is_refused_before_any_query(decide, inputs, field):
    store = Store()
    with pytest.raises(InputError, match=field):
        decide(None, store, inputs)
    assert store.requests == []


def test_queries_get_only_declared_and_converted_inputs(decide):
    store = Store()
    decide(None, store, {"account_id": "a1", "strict": "TRUE", "secret": "x"})
    assert store.requests[0].parameters == {"account_id": "a1", "strict": True, "ceiling": 10}


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (lambda: [{"failed": 12}], "no column `country`"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: iter(dict, None), "limit of 10,000 rows"),
        (lambda: [(1, 2)], "map column names"),
        (dict, "gave a dict, not rows"),
        (str, "gave a str, not rows"),
    ],
)
def test_a_store_fault_fails_that_query_alone(decide, rows, said):
    result = decide(None, Store(logins=rows))
    assert said in result["evidence"]["logins"]["error"]
    assert result["evidence"]["reports"] == []
    assert (result["undecided_rules"], result["route"]) == (["r"], "review")


@pytest.mark.parametrize(
    ("evidence", "said"),
    [
        ({"logins": [{"faild": 12}]}, "has no column `failed`, but has `faild`"),
        ({"login": [{"failed": 12}]}, "is not in the recorded evidence, but `login` is"),
    ],
)
def test_a_misspelling_in_recorded_evidence_fails_its_query(decide, evidence, said):
    result = decide(None, evidence)
    assert (result["evidence"]["logins"], result["route"]) == ({"error": said}, "review")


def test_recorded_evidence_may_hold_more_than_the_playbook_reads(decide):
    evidence = {"logins": [{"failed": 12, "faild": 0, "note": "x"}], "login": [], "payouts": []}
    assert decide(None, evidence)["hard_rule_triggered"] == "r"


@pytest.mark.parametrize(
    "wrong", [{"bundle": "a.json"}, {"evidence": "data"}, {"model": "openai:x"}, {"max_rows": 0}]
)
def test_a_wrong_argument_is_named_at_once(tmp_path, wrong):
    right = {"bundle": compile_project(tmp_path), "evidence": RecordedEvidence({})}
    with pytest.raises((TypeError, ValueError), match=f"`{next(iter(wrong))}`"):
        Runner(**right | wrong)


def test_a_store_that_hangs_is_abandoned(decide):
    release = threading.Event()
    result = decide(None, Store(logins=release.wait), query_timeout=0.3)
    release.set()
    assert "timed out" in result["evidence"]["logins"]["error"]


def test_baseline_queries_run_side_by_side(decide):
    barrier = threading.Barrier(3)

    def meet():
        barrier.wait(5)
        return []

    result = decide(None, Store(logins=meet, account=meet, reports=meet))
    assert result["evidence"] == {"logins": [], "account": [], "reports": []}


def test_a_second_row_fails_a_one_row_query(decide):
    result = decide(rules("account.verified"), {"account": [{"verified": True}] * 2})
    assert result["undecided_rules"] == ["r0"]


def test_values_are_converted_on_arrival(decide):
    row = {
        "FAILED": Decimal("12.0"),
        "risk": float("nan"),
        "vpn": 0,
        "ip": 7,
        "seen": "2026-06-01 13:00+02:00",
    }
    assert decide(None, {"logins": [row]})["evidence"]["logins"] == [
        {
            "failed": 12,
            "risk": None,
            "vpn": False,
            "ip": "7",
            "seen": "2026-06-01T11:00:00+00:00",
            "country": None,
        }
    ]


@pytest.mark.parametrize(
    "row", [{"failed": 1.5}, {"vpn": 2}, {"risk": "inf"}, {"seen": "01/02/2026"}, {"ip": True}]
)
def test_a_value_that_does_not_fit_fails_its_query(decide, row):
    assert (
        f"column `{next(iter(row))}` of row 1"
        in decide(None, {"logins": [row]})["evidence"]["logins"]["error"]
    )


@pytest.mark.parametrize(
    ("patch", "reports", "rule", "undecided", "waiting"),
    [
        (dive("reports.weight > 0"), [{"weight": 1}], "r0", [], []),
        (dive("reports.weight > 0"), [], "r1", [], ["r0"]),
        (dive("reports.weight > 0"), {"error": "down"}, "r1", ["r0"], []),
        (dive("reports.weight > 0", "account.verified"), [{"weight": 1}], "r1", [], ["r0"]),
        (
            dive("reports.weight > 0", phase_budget={"max_queries": 3}),
            [{"weight": 1}],
            "r1",
            ["r0"],
            [],
        ),
        (dive("Many reports lately"), [{"weight": 1}], "r1", [], ["r0"]),
        (
            dive("true", evidence_request_policy={"trigger_deep_dive_if": "count(reports) > 0"}),
            [],
            "r1",
            [],
            ["r0"],
        ),
        (
            dive("true", evidence_request_policy={"trigger_deep_dive_if": "count(reports) > 0"}),
            {"error": "down"},
            "r1",
            ["r0"],
            [],
        ),
    ],
)
def test_deep_dives(decide, patch, reports, rule, undecided, waiting):
    evidence = {"reports": reports, "devices": [{"rooted": True}], "account": [{"verified": True}]}
    result = decide(patch, evidence)
    assert (result["hard_rule_triggered"], result["undecided_rules"], result["waiting_rules"]) == (
        rule,
        undecided,
        waiting,
    )
    assert ("devices" in result["queries_executed"]) == (rule == "r0")
    assert result["route"] == ("review" if undecided else "auto")


def test_an_undecided_rule_after_the_match_does_not_matter(decide):
    evidence = {"logins": [{"vpn": True}], "reports": {"error": "down"}}
    result = decide(rules("logins.vpn", "reports.weight > 0"), evidence)
    assert (result["route"], result["undecided_rules"]) == ("auto", [])


def test_the_explanation_has_the_rows_and_values_that_matched(decide):
    evidence = {
        "logins": [{"failed": 99, "ip": "a"}, {"failed": 11, "ip": "b"}],
        "reports": [{"ip": "c", "weight": 1}, {"ip": "b", "weight": 2}],
    }
    condition = (
        "account.verified or logins.failed > input.ceiling and logins.ip in reports.ip"
        " and max(reports.weight) > 1"
    )
    explanation = decide(rules(condition), evidence)["explanation"]
    assert [(each["query"], each["index"]) for each in explanation["rows"]] == [
        ("logins", 1),
        ("reports", 1),
    ]
    assert explanation["values"] == {
        "logins.failed": 11,
        "input.ceiling": 10,
        "logins.ip": "b",
        "max(reports.weight)": 2,
    }


def test_confidence_with_no_verdict(decide):
    confidence = decide(None, {"logins": [{"failed": 0}] * 5, "reports": {"error": "down"}})[
        "confidence"
    ]
    completeness, quality = 0.7 * (1 / 3) * 0.7, 0.8 * 0.9
    c_ground = 0.35 * completeness + 0.25 * 0.5 + 0.25 * 0.5 + 0.15 * quality
    assert (confidence["c_ground"], confidence["score"]) == (
        round(c_ground, 4),
        round(c_ground * 0.6, 4),
    )


@pytest.mark.parametrize(("logins", "strength"), [([{}] * 3, 0.1), ({"error": "down"}, 0.0)])
def test_a_factor_replaces_the_built_in_one(decide, logins, strength):
    patch = {
        "confidence_computation": {"factors": {"signal_strength": "min(1, count(logins) / 30)"}}
    }
    assert decide(patch, {"logins": logins})["confidence"]["signal_strength"] == strength


@pytest.mark.parametrize(
    ("row", "unmet"),
    [
        ({"seen": "2026-06-01T11:59:00Z", "risk": 0.5}, []),
        ({"seen": "2026-06-01T11:58:59Z", "risk": 0.5}, ["fresh"]),
        ({"seen": "2026-06-01T11:59:00Z", "risk": 0.4}, ["fresh"]),
        ({"risk": 0.5}, ["fresh"]),
    ],
)
def test_evidence_quality(decide, row, unmet):
    kind = {
        "evidence_id": "fresh",
        "quality": {"freshness_max_age_ms": 60_000, "minimum_confidence": 0.5},
        "sources": [{"query": "logins", "observed_at": "seen", "confidence": "risk"}],
    }
    result = decide({"evidence_ontology": {"evidence_types": [kind]}}, {"logins": [row]})
    assert result["unmet_evidence_types"] == unmet


def test_arun(tmp_path):
    runner = Runner(compile_project(tmp_path), RecordedEvidence({"logins": [{"failed": 10}]}))
    assert asyncio.run(runner.arun(CASE, session_id="s")).label == "REMOVE"


def test_threads_that_share_a_runner_get_the_answers_of_one(tmp_path):
    conditions = [f"logins.failed == {n} and logins.vpn" for n in range(60)]
    bundle = compile_project(tmp_path, rules(*conditions))

    class ByAccount:
        def fetch(self, request):
            login = {"failed": request.parameters["account_id"][1:], "vpn": 1}
            return [dict.fromkeys(c.name for c in request.query.columns) | login]

    runner = Runner(bundle, ByAccount())
    with ThreadPoolExecutor(32) as pool:
        found = pool.map(
            lambda n: runner.run({"account_id": f"a{n % 70}"}).hard_rule_triggered, range(1400)
        )
        assert list(found) == [f"r{n % 70}" if n % 70 < 60 else None for n in range(1400)]
