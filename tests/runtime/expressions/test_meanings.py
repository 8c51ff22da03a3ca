"""Answers that were worked out by hand, on the compiled rules and on the interpreter alike."""

from datetime import date
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

import pytest

from playbook_runtime import Bundle, RecordedEvidence, Runner
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from projects import check_project, compile_project, errors, rules

HEADER = "-- catalog_id: logins\n-- version: 1.0.0\n"
KEY = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")


def decide(folder, condition, rows, headers="", others=None):
    """Return whether the rule matched, or the error of the query."""
    files = {"catalog/logins.sql": f"{HEADER}{headers}\nSELECT a, b FROM t"}
    bundle = Bundle.from_bytes(compile_project(folder, rules(condition), files).to_bytes())
    evidence = RecordedEvidence({"logins": rows, **(others or {})})
    result = Runner(bundle, evidence).run({"account_id": "a1"})
    if isinstance(result.evidence["logins"], dict):
        assert result.route == "review"
        return result.evidence["logins"]["error"]
    interpreter = Interpreter(result.evidence, result.inputs, result.ran_at, {})
    matched = result.hard_rule_triggered is not None
    assert (interpreter.truth(bundle.plan.rules[0].condition) is Truth.TRUE) == matched
    return matched


@pytest.mark.parametrize("spell", [float, str, Decimal])
@pytest.mark.parametrize(
    ("condition", "values", "expected"),
    [
        ("logins.a - 28.20 >= 100", ["128.20"], True),
        ("logins.a - 24.10 >= 1000", ["1024.10"], True),
        ("sum(logins.a) > 52.98", ["19.99", "32.99"], False),
        ("sum(logins.a) >= 0.8", ["0.7", "0.1"], True),
        ("avg(logins.a) == 0.2", ["0.1", "0.2", "0.3"], True),
        ("logins.a * 3 in [0.3]", ["0.1"], True),
        ("logins.a / 3 * 3 == logins.a", ["0.1"], True),
        ("logins.a + 1 == logins.a", ["1e17"], False),
    ],
)
def test_numbers_are_what_was_written(tmp_path, condition, values, expected, spell):
    rows = [{"a": spell(value)} for value in values]
    assert decide(tmp_path, condition, rows, "-- columns: a float") is expected


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"\bказино\b", "лучшее казино тут", True),
        (r"\bass\b", "assécher", False),
        (r"\bспам\b", "спамер", False),
        (r"\b赌场\b", "来赌场玩", True),
        (r"\bvip\b", "成为vip会员", True),
        (r"^\w+$", "नमस्ते", True),
        (r"\d{3}", "١٢٣", True),
        (r"a\sb", "a\u00a0b", True),
        (r"\W", "é", False),
        ("spam$", "spam\n", True),
        ("spam$", "spam\r\n", True),
        ("spam$", "spam\nham", False),
        ("(?m)spam$", "spam\r\nham", True),
        (r"spam\z", "spam\n", False),
        ("(?i)bahis", "BAHİS", True),
    ],
)
def test_patterns_know_unicode(tmp_path, pattern, text, expected):
    assert decide(tmp_path, f"logins.a matches '{pattern}'", [{"a": text}]) is expected


def test_a_turkish_capital_i_gains_no_dot(tmp_path):
    assert decide(tmp_path, "lower(logins.a) contains 'bahis'", [{"a": "CANLI BAHİS"}]) is True


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (912345678901234567, "912345678901234567", True),
        (7, "007", False),
        (7, 7.0, True),
        (KEY, str(KEY), True),
        (ip_address("192.0.2.1"), "192.0.2.1", True),
        (KEY, str(KEY).upper(), "would spell as"),
        (1.5, "1.5", "has a number"),
        (True, 1, "has true or false"),
        (date(2026, 1, 31), "2026-01-31", "has a date or time"),
    ],
)
@pytest.mark.parametrize("condition", ["logins.a == logins.b", "any(logins.a in logins.b)"])
def test_untyped_values_of_two_kinds(tmp_path, condition, a, b, expected):
    answer = decide(tmp_path, condition, [{"a": a, "b": b}])
    assert expected in answer if isinstance(expected, str) else answer is expected


def test_an_aggregate_does_not_need_the_row_of_a_one_row_query(tmp_path):
    condition = "count(logins where logins.a == 'spam' or account.verified) >= 1"
    assert decide(tmp_path, condition, [{"a": "spam"}], others={"account": []}) is True


def test_a_missing_required_row_goes_to_review_even_if_another_rule_matches(tmp_path):
    files = {"catalog/logins.sql": f"{HEADER}-- required: true\nSELECT a FROM t"}
    bundle = compile_project(tmp_path, rules("count(reports) == 0"), files)
    result = Runner(bundle, RecordedEvidence({})).run({"account_id": "a1"})
    assert (result.hard_rule_triggered, result.review_reasons) == ("r0", ["missing_evidence"])


@pytest.mark.parametrize("note", ["-- required: by legal", "-- required: a\n-- required: b"])
def test_a_note_called_required_still_compiles(tmp_path, note):
    files = {"catalog/logins.sql": f"{HEADER}{note}\nSELECT a FROM t"}
    assert errors(check_project(tmp_path, rules("logins.a == 1"), files)) == []
    assert decide(tmp_path, "count(logins) == 0", [], note) is True
