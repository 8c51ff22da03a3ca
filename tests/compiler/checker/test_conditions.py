import pytest

from playbook_runtime.expressions.describe import describe
from projects import check_project, compile_project, errors, fixture_files, rules

NO_CATALOG = {name: None for name in fixture_files() if name.endswith(".sql")}


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["logins.x > 1"], "number"),
        (["logins.x"], "boolean"),
        (["logins.x in ['a']"], "string"),
        (["lower(logins.x) == 'a'"], "string"),
        (["logins.x > now - 1h"], "datetime"),
        (["logins.x > '2026-01-01'"], "datetime"),
        (["now - logins.x < 1h"], "datetime"),
        (["sum(logins.x) > input.ceiling"], "number"),
        (["logins.x in reports.y", "reports.y == logins_limit"], "number"),
        (["logins.x is null", "count_distinct(logins.x) > 1"], "any"),
    ],
)
def test_with_no_catalog_a_column_is_typed_by_its_use(conditions, expected, tmp_path):
    patch = rules(*conditions, definitions={"logins_limit": "5"})
    assert compile_project(tmp_path, patch, NO_CATALOG).plan.queries[0].columns == (
        ("x", expected),
    )


def test_uses_that_disagree(tmp_path):
    found = check_project(tmp_path, rules("logins.x > 1", "logins.x contains 'a'"), NO_CATALOG)
    assert [each.code for each in found] == ["no-catalog", "type-mismatch"]
    assert "-- columns:" in found[1].help


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("logins.failed > 3", []),
        ("the evidence is unclear, e.g. mixed signals", ["prose-condition"]),
        ("links point to example.com in the bio", ["prose-condition"]),
        ("confidence is above 0.9", ["prose-condition"]),
        ("logins.failed is high", ["syntax"]),
        ("logns.failed = 3", ["syntax"]),
        ("count(logins) >", ["syntax"]),
        ("logns.failed > 3", ["unknown-query"]),
    ],
)
def test_prose_or_condition(text, codes, tmp_path):
    patch = {"evidence_request_policy": {"stop_investigation_if": text}}
    assert [each.code for each in check_project(tmp_path, patch)] == codes


def test_a_hard_rule_is_never_prose(tmp_path):
    assert errors(check_project(tmp_path, rules("the account looks bad"))) == ["syntax"]


@pytest.mark.parametrize(("switch", "expected"), [("true", "r0"), ("false", None)])
def test_a_constant_does_not_hide_the_query_of_a_quantifier(switch, expected, tmp_path):
    patch = rules("any(enabled and logins.vpn)", definitions={"enabled": switch})
    assert compile_project(tmp_path, patch).first_match({"logins": [{"vpn": True}]}) == expected


@pytest.mark.parametrize(
    "text",
    [
        "logins.failed > 3 and logins.country not in ['CA', 'US']",
        "count(logins where logins.vpn) / (count(logins) + 1) > 0.5",
        "logins.ip in (reports.ip where reports.weight > 1) or logins.seen > now - 1d",
    ],
)
def test_a_description_reads_as_the_condition_was_written(text, tmp_path):
    assert describe(compile_project(tmp_path, rules(text)).plan.rules[0].condition) == text
