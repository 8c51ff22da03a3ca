import subprocess
import sys

import pytest

from playbook_compiler import CompileError
from projects import check_project, compile_project, rules, write_project

pytestmark = pytest.mark.slow

ALL = ["logins@1.0.0", "account@1.0.0", "reports@1.0.0", "devices@1.0.0"]


def codes(folder, patch):
    return [each.code for each in check_project(folder, patch)]


def guarantee(when, *conditions, label="REMOVE", **patch):
    return rules(
        *conditions, guarantees=[{"guarantee_id": "g", "when": when, "label": label}], **patch
    )


@pytest.mark.parametrize(
    "condition",
    [
        "logins.failed > 1 and logins.failed < 2",
        "logins.country is null and logins.country starts_with 'U'",
        "lower(logins.country) == 'US'",
        "lower(logins.country) contains 'U'",
        "logins.ip starts_with '10.' and logins.ip starts_with '192.'",
        "logins.ip == 'a' and logins.ip matches '[0-9]'",
        "logins.ip contains 'abc' and length(logins.ip) < 3",
        "logins.ip in []",
        "account.verified and count(account) == 0",
        "count(account) > 1",
        "count(logins where logins.vpn) > count(logins)",
        "count(logins where logins.failed > 5) > 60 and count(logins where logins.failed > 1) < 50",
        "count_distinct(logins.ip) > count(logins)",
        "all(logins.vpn) and any(not logins.vpn)",
        "logins.failed > max(logins.failed)",
        "max(logins.risk) < 1 and avg(logins.risk) > 2",
        "sum(logins.failed) > 0 and none(logins.failed > 0)",
        "logins.ip in reports.ip and count(reports) == 0",
        "logins.seen > now and logins.seen < now - 1h",
        "logins.risk * 2 > 10 and logins.risk < 1",
        "count(logins where logins.vpn) / count(logins) > 1",
        "input.ceiling is null",
        "sum(logins.failed) > 100 and count(logins) <= 3 and max(logins.failed) <= 10",
        "logins.risk + 1 == logins.risk",
    ],
)
def test_never_fires(tmp_path, condition):
    found = codes(tmp_path, rules(condition))
    assert [code for code in found if code != "letter-case"] == ["rule-never-fires"]


@pytest.mark.parametrize(
    "condition",
    [
        "count(logins) > 500000",
        "count_distinct(logins.ip) > 500 and sum(logins.failed) == 77",
        "logins.risk > 1 and logins.risk < 2",
        "logins.country != 'US' or logins.country == 'US'",
        "logins.failed > 3 or logins.failed <= 3",
        "all(logins.ip in reports.ip) and all(reports.ip not in logins.country)",
        "logins.ip matches '^a+$' and logins.ip not matches '^a{1,900}$'",
    ],
)
def test_no_false_alarm(tmp_path, condition):
    assert codes(tmp_path, rules(condition)) == []


@pytest.mark.parametrize(
    "condition", ["account.verified or not account.verified", "none(logins.vpn) or logins.vpn"]
)
def test_always_fires(tmp_path, condition):
    assert codes(tmp_path, rules(condition)) == ["rule-always-fires"]


def test_shadowing_names_just_the_rules_that_cover(tmp_path):
    patch = rules(
        "logins.failed > 5",
        "logins.vpn",
        "logins.failed <= 5",
        "logins.failed != 99 and logins.failed > 0",
    )
    [found] = check_project(tmp_path, patch)
    assert "`r3` never decides, because `r0` or `r2` always" in found.message


def test_a_long_list_shadows_a_part_of_itself(tmp_path):
    lists = {"every": [f"ip{n}" for n in range(5000)], "some": [f"ip{n}" for n in range(400)]}
    assert codes(tmp_path, rules("logins.ip in every", "logins.ip in some", definitions=lists)) == [
        "rule-shadowed"
    ]
    assert (
        codes(tmp_path, rules("logins.ip in some", "logins.ip in every", definitions=lists)) == []
    )


def test_a_rule_on_a_query_that_may_not_run_covers_nothing(tmp_path):
    patch = rules("count(devices) >= 0", "logins.vpn", allowed_catalog_refs=ALL)
    assert codes(tmp_path, patch) == ["rule-needs-optional-query"]


@pytest.mark.parametrize(
    ("when", "condition", "holds"),
    [
        ("count(logins) > 600", "count(logins) > 500", True),
        ("count(logins) > 500", "count(logins) > 600", False),
        ("logins.failed > 9", "logins.failed >= 10", True),
        ("logins.risk > 9", "logins.risk >= 10", False),
        (
            "logins.country != 'US'",
            "logins.country == 'FR' or logins.country not in ['US', 'FR']",
            True,
        ),
        ("not account.verified", "account.verified == false", False),
        ("logins.vpn and logins.failed > 3", "any(logins.vpn) and max(logins.failed) > 3", True),
        ("any(logins.vpn) and any(logins.failed > 3)", "logins.vpn and logins.failed > 3", False),
        ("reports.reason contains 'free money'", "reports.reason contains 'money'", True),
        ("reports.reason matches '[0-9]{3}-x'", "lower(reports.reason) contains 'money'", False),
        ("logins.failed >= 10", "logins.failed >= input.ceiling", False),
        ("logins.seen > now - 1h", "now - max(logins.seen) < 2h", True),
        ("count_distinct(logins.ip) >= 30", "count(logins) > 40", False),
        ("now - logins.seen < 24h", "logins.seen > now - 24h", True),
        ("all(logins.vpn)", "count(logins where logins.vpn) / count(logins) > 0.5", True),
        ("count(reports) >= 5 and all(reports.weight >= 2)", "sum(reports.weight) >= 10", True),
        ("count(reports) >= 4 and all(reports.weight >= 2)", "sum(reports.weight) >= 10", False),
        ("count(logins) >= 4 and all(logins.risk >= 0.5)", "sum(logins.risk) >= 2", True),
        (
            "sum(logins.failed where logins.vpn) > 9 and all(logins.failed >= 0)",
            "sum(logins.failed) > 9",
            True,
        ),
        ("sum(logins.failed where logins.vpn) > 9", "sum(logins.failed) > 9", False),
        (
            "any(logins.ip == 'a') and any(logins.ip == 'b') and any(logins.ip == 'c')",
            "count_distinct(logins.ip) >= 3",
            True,
        ),
        ("account.email contains 'Spam'", "lower(account.email) matches 'spam|scam'", True),
        ("logins.risk >= 5", "logins.risk * 2 >= 10", True),
        ("avg(logins.risk) > 0.5", "all(logins.risk > 0.5)", False),
    ],
)
def test_guarantees(tmp_path, when, condition, holds):
    assert codes(tmp_path, guarantee(when, condition)) == ([] if holds else ["guarantee-broken"])


@pytest.mark.parametrize(
    ("entry", "holds"), [("count(logins) > 0", True), ("logins.failed > 1", False)]
)
def test_a_guarantee_needs_the_deep_dive_to_run(tmp_path, entry, holds):
    dive = {"module_id": "m", "query_refs": ALL[3:], "entry_conditions": [{"expression": entry}]}
    patch = guarantee(
        "logins.vpn and devices.rooted",
        "devices.rooted",
        allowed_catalog_refs=ALL,
        deep_dive_modules=[dive],
    )
    assert codes(tmp_path, patch) == ([] if holds else ["guarantee-broken"])


def test_a_guarantee_of_every_label_holds_whatever_the_model_says(tmp_path):
    assert codes(tmp_path, guarantee("logins.vpn", label=["REMOVE", "REVIEW", "ALLOW"])) == []
    assert codes(tmp_path, guarantee("logins.vpn", label="ALLOW")) == ["guarantee-broken"]
    assert codes(tmp_path, guarantee("logins.vpn", label=["ALLOW", "REMOV"])) == ["unknown-label"]


def test_a_broken_guarantee_does_not_compile(tmp_path):
    with pytest.raises(CompileError, match="guarantee-broken"):
        compile_project(tmp_path, guarantee("logins.vpn"))


def test_compiling_without_guarantees_never_loads_the_solver(tmp_path):
    code = "import sys, playbook_compiler as c; c.compile_playbook(sys.argv[1]); "
    code += "sys.exit('z3' in sys.modules)"
    path = write_project(tmp_path, rules("count(logins) < 0"))
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 0


@pytest.mark.parametrize(
    "condition",
    [
        "has_lookalike(logins.ip, ['casino', 'poker'])",
        "fold(account.email) contains ['a', 'b'] and similarity(account.email, 'x') > 0.5",
        "in_network(logins.ip, '203.0.113.0/24') or links_outside(reports.reason, 'a.example')",
        "hour(logins.seen, 'Europe/Oslo') < 5",
        "logins.risk > median(logins.risk) + 2 * stddev(logins.risk)",
        "sequence(logins.vpn then logins.failed > 3 per logins.ip within 1h)",
        "sequence(logins.vpn then no logins within 1h)",
        "any(logins.country != previous(logins.country))",
        "any(logins.risk > 2 * previous(logins.risk))",
        "peak(count(logins) within 1h) / count(logins) > 0.5",
        "peak(sum(logins.risk) per logins.ip) - 1 > lookup(limits, account.home, 1) * risk",
    ],
)
def test_a_guarantee_that_repeats_a_newer_expression(tmp_path, condition):
    signal = {"signal_id": "s", "when": "logins.vpn", "points": 2}
    names = {"tables": {"limits": {"US": 5}}, "scores": {"risk": [signal]}}
    assert codes(tmp_path, guarantee(condition, condition, **names)) == []


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("peak(count(logins) within 1h) >= 5", True),
        ("peak(count(logins) within 1h) >= 2", False),
        ("peak(count(logins) within 2h) >= 5", False),
        ("peak(count_distinct(logins.ip) per logins.vpn) >= 5", False),
    ],
)
def test_a_peak_implies_only_a_lower_one(tmp_path, when, holds):
    found = codes(tmp_path, guarantee(when, "peak(count(logins) within 1h) >= 3"))
    assert found in ([[]] if holds else [["guarantee-broken"], ["guarantee-undecided"]])
