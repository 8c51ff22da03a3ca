"""Mistakes that people make in their first hour."""

import pytest

from projects import PLAYBOOK, check_project, errors, fixture_files, rules

LOGINS = "-- catalog_id: logins\n-- version: 1.0.0\nSELECT failed FROM logins WHERE id = {}\n"


@pytest.mark.parametrize("value", ["':account_id'", "'{{account_id}}'", "'%:account_id%'"])
def test_a_parameter_in_quotes(tmp_path, value):
    [found] = check_project(tmp_path, None, {"catalog/logins.sql": LOGINS.format(value)})
    assert (found.code, found.place.text) == ("quoted-parameter", value)


def test_two_queries_with_no_semicolon(tmp_path):
    both = LOGINS.format(":account_id") + fixture_files()["catalog/reports.sql"]
    found = check_project(tmp_path, None, {"catalog/logins.sql": both, "catalog/reports.sql": None})
    assert (errors(found), found[0].help) == (["sql-syntax"], "end each query with `;`")


@pytest.mark.parametrize(
    ("condition", "help"),
    [
        ("logins.vpn == no", "`false`"),
        ("logins.country == 'US' or 'CA'", "in [..., 'CA']"),
        ("logins.country != 'US' and 'CA'", "not in [..., 'CA']"),
        ("logins.ip contains 'a' or 'b'", "`logins.ip contains [..., 'b']`"),
        ("logins.ip contains 'a' and 'b'", "`and logins.ip contains 'b'`"),
        ("logins.ip not ends_with 'a' or 'b'", "`logins.ip not ends_with [..., 'b']`"),
        ("has_word(logins.ip, 'a') or 'b'", "`has_word(logins.ip, [..., 'b'])`"),
        ("logins.ip contians 'a'", "did you mean `contains`?"),
        ("logins.ip not start_with 'a'", "did you mean `starts_with`?"),
        ("logins.failed > $100", "plain number"),
        ("logins.ip > '12/01/2026'", "'2026-01-31'"),
    ],
)
def test_the_help_fits_the_slip(tmp_path, condition, help):
    [found] = check_project(tmp_path, rules(condition))
    assert help in found.help


def test_a_comma_in_a_flow_mapping(tmp_path):
    text = fixture_files()[PLAYBOOK].replace("Clear abuse.", "Abuse, likely")
    [found] = check_project(tmp_path, None, {PLAYBOOK: text})
    assert "in quotes" in found.help


@pytest.mark.parametrize(("word", "meant"), [("home", "`account.home`"), ("None", "`null`")])
def test_a_bare_word_that_may_be_a_name_is_not_fixed_unseen(tmp_path, word, meant):
    [found] = check_project(tmp_path, rules(f"logins.country == {word}"))
    assert meant in found.help and not found.fix.safe
