"""Alarms, on stored sessions and on simulated counts."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from math import comb

import pytest

from commands import as_json, playbookc
from playbook_runtime import RecordedEvidence, Runner, open_audit
from playbookc.operate.trail.alarms import (
    chance_at_rate,
    chance_of_fewer,
    chance_of_more,
    find_alarms,
)
from playbookc.operate.trail.outcomes import Answer, record_outcomes
from playbookc.operate.trail.tallies import Count, PlaybookTally, QueryTally, RuleTally
from projects import compile_project, rules

NOW = datetime(2026, 3, 9, tzinfo=UTC)
QUIET = {"logins": [{"failed": 0}], "reports": [{"weight": 1}], "account": [{"age_days": 5}]}
HIT = QUIET | {"logins": [{"failed": 12}]}


def usual(n):
    return HIT if n % 3 == 0 else QUIET


def fill(tmp_path, last_day, bundle=None, last_bundle=None):
    """Store 45 cases a day for three days. The last day's evidence is the test's to choose."""
    bundle = bundle or compile_project(tmp_path, rules("logins.failed >= 10"))
    with open_audit(tmp_path / "audit.db") as store:
        for day in (2, 1, 0):
            for n in range(45):
                if (rows := usual(n) if day else last_day(n)) is not None:
                    used = bundle if day else last_bundle or bundle
                    runner = Runner(used, RecordedEvidence(rows), audit=store)
                    runner.run({"account_id": f"a{n}"}, NOW - timedelta(days=day, minutes=n + 1))


def health(tmp_path, *more, status):
    options = ("--audit", tmp_path / "audit.db", "--now", NOW.isoformat(), "--baseline", "2d")
    return as_json("health", *options, *more, status=status)


def alarms(report):
    return {(each["kind"], each["rule"] or each["query"]) for each in report["alarms"]}


@pytest.mark.parametrize(
    ("last_day", "expected"),
    [
        (usual, set()),
        (lambda n: usual(n) if n < 9 else None, set()),  # a quiet day
        (lambda n: QUIET, {("stopped", "r0")}),
        (lambda n: HIT, {("surged", "r0")}),
        (lambda n: usual(n) | {"reports": {"error": "gone"}}, {("failing", "reports")}),
        (lambda n: usual(n) | {"reports": []}, {("empty", "reports")}),
        (lambda n: usual(n) | {"account": [{}]}, {("empty", "account")}),
        (lambda n: None, {("stopped", None)}),
    ],
)
def test_each_kind_of_change(tmp_path, last_day, expected):
    fill(tmp_path, last_day)
    report = health(tmp_path, status=int(bool(expected)))
    assert alarms(report) == expected
    [rule] = report["rules"]
    assert (rule["baseline_hits"], rule["baseline_cases"], rule["trend"][:2]) == (30, 90, [15, 15])


def test_the_page_puts_the_alarm_first_and_fits_a_phone(tmp_path, visit):
    fill(tmp_path, lambda n: QUIET)
    [alarm] = health(tmp_path, "--report", tmp_path / "health.html", status=1)["alarms"]
    page = visit((tmp_path / "health.html").read_text())
    assert alarm["message"].replace("`", "") in page.inner_text(".notice.bad").replace("`", "")
    assert page.locator("tbody svg").count() >= 1
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(("wrong", "expected"), [(4, set()), (12, {("overturned", "r0")})])
def test_a_rule_that_reviewers_overturn(tmp_path, wrong, expected):
    fill(tmp_path, usual)
    answers = [Answer(1 + 3 * n, "ALLOW", "kim") for n in range(20)]
    answers += [Answer(1 + 3 * n, "REMOVE", "lee") for n in range(wrong, 20)]  # these supersede
    with open_audit(tmp_path / "audit.db") as store:
        record_outcomes(store, answers)
    report = health(tmp_path, status=int(bool(expected)))
    assert (alarms(report), report["rules"][0]["overturn_rate"]) == (expected, wrong / 20)


@pytest.mark.parametrize(
    ("change", "status", "matches"),
    [
        ({"expires": "2026-03-08"}, "expired", 15),
        ({"status": "shadow"}, "shadow", 15),
        ({"status": "off"}, "removed", 0),
    ],
)
def test_a_rule_that_was_meant_to_stop_raises_no_alarm(tmp_path, change, status, matches):
    patch = rules("logins.failed >= 10", version="1.1.0")
    patch["decision_logic"]["hard_rules"][0] |= change
    fill(tmp_path, usual, last_bundle=compile_project(tmp_path / "new", patch))
    report = health(tmp_path, status=0)
    [rule] = report["rules"]
    assert rule["status"] == status and rule["hits"] == 0 and rule["shadow_matches"] == matches
    assert ("expired on 2026-03-08" in str(report["warnings"])) == (status == "expired")


@pytest.mark.parametrize(
    ("change", "still_counts"),
    [
        ({"expires": "2999-01-01"}, True),
        ({"rollout": {"percent": 99.9, "by": "account_id"}}, True),
        ({"condition": "logins.failed  IN [12, 13, 14]"}, True),
        ({"condition": "logins.failed in [12, 13] and account.age_days < 9"}, False),
    ],
)
def test_reviews_are_never_set_aside_in_silence(tmp_path, change, still_counts):
    old, new = (rules("logins.failed in [12, 13]", version=each) for each in ("1.0.0", "1.1.0"))
    new["decision_logic"]["hard_rules"][0] |= change
    fill(tmp_path, usual, compile_project(tmp_path, old), compile_project(tmp_path / "new", new))
    with open_audit(tmp_path / "audit.db") as store:
        record_outcomes(store, [Answer(1 + 3 * n, "ALLOW", "kim") for n in range(20)])
    report = health(tmp_path, status=int(still_counts))
    assert ("20 reviews of its earlier form" in str(report["warnings"])) != still_counts


def test_a_renamed_rule_is_said_to_have_no_baseline(tmp_path):
    patch = rules("logins.failed >= 99", version="1.1.0")
    patch["decision_logic"]["hard_rules"][0]["rule_id"] = "renamed"
    fill(tmp_path, usual, last_bundle=compile_project(tmp_path / "new", patch))
    [warning] = health(tmp_path, status=0)["warnings"]
    assert "`renamed`" in warning and "decided 0 of 45 cases" in warning


def test_what_was_not_checked_is_said(tmp_path):
    fill(tmp_path, usual, last_bundle=compile_project(tmp_path / "new", rules("logins.failed > 9")))
    assert "version is still 1.0.0" in health(tmp_path, status=0)["warnings"][0]
    early = playbookc("health", "--audit", tmp_path / "audit.db", "--now", "2020-01-01T00:00Z")
    assert "nothing was checked" in early.stderr and "Nothing was checked" in early.stdout
    assert health(tmp_path, "--recent=3m", status=0)["rules"][0]["too_rare"]
    assert (
        "`sign_in_triage`"
        in playbookc(
            "health", "--playbook=sign_in", "--audit", tmp_path / "audit.db", status=2
        ).stderr
    )
    assert "like 90m" in playbookc("health", "--recent=1", status=2).stderr


def test_the_chances_are_those_of_whole_number_arithmetic():
    chance = random.Random(2)
    for _ in range(200):
        n, m = chance.randint(1, 90), chance.randint(1, 400)
        a, b = chance.randint(0, n), chance.randint(0, m)
        ways = [
            Fraction(comb(n, k) * comb(m, a + b - k), comb(n + m, a + b)) for k in range(a + b + 1)
        ]
        assert chance_of_fewer(a, n, b, m) == pytest.approx(sum(ways[: a + 1]), rel=1e-9, abs=0)
        assert chance_of_more(a, n, b, m) == pytest.approx(sum(ways[a:]), rel=1e-9, abs=0)
        exact = Fraction(sum(comb(n, k) * 4 ** (n - k) for k in range(a, n + 1)), 5**n)
        assert chance_at_rate(a, n, 0.2) == pytest.approx(exact, rel=1e-9, abs=0)


@pytest.mark.parametrize("a_day", [100, 1000])
def test_steady_traffic_with_fifty_rules_seldom_raises_an_alarm(tmp_path, a_day):
    plan = compile_project(tmp_path, rules(*[f"logins.failed == {n}" for n in range(50)])).plan
    chance, runs, alarmed = random.Random(a_day), 200, 0
    weights = [0.1 / (n + 1) for n in range(50)]
    sizes = [7 * a_day, a_day]

    def some(rate, of):
        return [sum(chance.random() < rate for _ in range(count)) for count in of]

    for _ in range(runs):
        drawn = [
            Counter(chance.choices(range(51), [*weights, 1 - sum(weights)], k=k)) for k in sizes
        ]
        whole = PlaybookTally(plan, cases=Count(sizes))
        for n, rule in enumerate(plan.rules):
            hits = [period[n] for period in drawn]
            seen = some(0.5, hits)  # and overturned just as often as is allowed
            counts = sizes, hits, [0, 0], seen, some(0.2, seen)
            whole.rules[rule.id] = RuleTally(rule, *map(Count, counts))
        whole.queries["q"] = QueryTally(*map(Count, (sizes, some(0.01, sizes), some(0.1, sizes))))
        alarmed += bool(find_alarms([whole], NOW, 0.2).alarms)
    assert alarmed < runs / 20


def test_a_limit_that_changes_to_another_in_the_rule_is_a_rewrite(tmp_path):
    tests = "logins.failed > 10 and logins.failed < 100 and logins.failed != "
    old = compile_project(tmp_path, rules(tests + "10", version="1.0.0"))
    new = compile_project(tmp_path / "new", rules(tests + "100", version="1.1.0"))
    fill(tmp_path, usual, old, new)
    with open_audit(tmp_path / "audit.db") as store:
        record_outcomes(store, [Answer(1 + 3 * n, "ALLOW", "kim") for n in range(20)])
    assert "20 reviews of its earlier form" in str(health(tmp_path, status=0)["warnings"])
