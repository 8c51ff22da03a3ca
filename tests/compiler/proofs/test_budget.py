"""The prover tries cheap reasons first, has a budget, and says when that runs out."""

import pytest

from playbook_compiler.proofs import dead_rules, guarantees
from playbook_compiler.proofs.dead_rules import RuleAnalysis
from playbook_compiler.proofs.search import Search
from projects import check_project, compile_project, rules

pytestmark = pytest.mark.slow

FORMS = [
    "peak(count(logins where logins.failed > {n}) within {n}m) > 5",
    "peak(count_distinct(logins.ip) within {n}m) > 5",
    "peak(sum(logins.failed) within {n}m) > 100",
    "count(logins where logins.vpn within {n}h) > {n}",
    "sum(logins.risk within {n}h) >= {n}00",
]
# The last is covered only by the other two together, on a case that cannot be guessed.
HARD = ["logins.failed + 1 > 5", "logins.risk + 1 > 5", "logins.failed > 9 or logins.risk > 9"]


def without_budget(monkeypatch, *names):
    for name in names:
        monkeypatch.setattr(dead_rules, f"_{name}_BUDGET", 0)
        monkeypatch.setattr(dead_rules, f"_{name}_BUDGET_A_RULE", 0, raising=False)


@pytest.mark.parametrize("form", FORMS)
def test_window_rules_are_seen_to_fire_with_no_solver(tmp_path, monkeypatch, form):
    plan = compile_project(tmp_path, rules(*[form.format(n=n) for n in range(1, 21)])).plan
    monkeypatch.delattr(Search, "_solve")
    assert [each.kind for each in RuleAnalysis(plan).findings()] == ["fires"] * 20


@pytest.mark.parametrize("on_failure", ["review", "skip", "match"])
def test_plain_dead_rules_need_no_search(tmp_path, monkeypatch, on_failure):
    without_budget(monkeypatch, "SHORT", "LONG")
    peak = "peak(count(logins) within 1d)"
    others = [FORMS[0].format(n=n) for n in range(1, 51)]
    patch = rules(*others[:25], f"{peak} > 9", *others[25:], f"{peak} > 5000", f"{peak} < 0")
    patch["decision_logic"]["on_failure"] = on_failure
    plan = compile_project(tmp_path, patch).plan
    *alive, covered, never = RuleAnalysis(plan).findings()
    assert {each.kind for each in alive} == {"fires"}
    assert covered[1:] == ("shadowed", (25,))
    # With `match`, a failure makes it match, and only a search shows that the first rule does too.
    assert never.kind == ("cut short" if on_failure == "match" else "never")


def test_a_search_that_is_cut_short_says_so(tmp_path, monkeypatch):
    assert [each.code for each in check_project(tmp_path, rules(*HARD))] == ["rule-shadowed"]
    without_budget(monkeypatch, "SHORT", "LONG")
    [note] = check_project(tmp_path, rules(*HARD))
    ids = [rule.id for rule in compile_project(tmp_path, rules(*HARD)).plan.rules]
    assert note.code == "search-cut-short" and f"`{ids[2]}`" in note.message


def test_so_does_one_for_a_tag(tmp_path, monkeypatch):
    patch = {"tags": [{"tag_id": "odd", "when": "logins.failed > 1 and logins.failed < 2"}]}
    assert [each.code for each in check_project(tmp_path, patch)] == ["rule-never-fires"]
    without_budget(monkeypatch, "QUICK")
    [note] = check_project(tmp_path, patch)
    assert note.code == "search-cut-short" and "`odd`" in note.message


def test_a_guarantee_that_runs_out_of_budget_is_an_error(tmp_path, monkeypatch):
    def codes(when):
        promise = {"guarantee_id": "g", "when": when, "label": "REMOVE"}
        return [x.code for x in check_project(tmp_path, rules(*HARD[:2], guarantees=[promise]))]

    assert codes(HARD[2]) == []
    monkeypatch.setattr(guarantees, "_BUDGET", 0)
    assert codes(HARD[2]) == ["guarantee-undecided"]
    assert codes("logins.failed + 1 > 6") == []  # a rule that is like it is enough
