"""Moving the numbers of a rule."""

import html
from datetime import datetime, timedelta

import pytest

from commands import as_json, edit, playbookc
from playbookc.measure.learning.rounding import cuts

pytestmark = pytest.mark.slow

TUNE = ("tune", ".", "mine")


def start(table, is_bad, condition, more="", size=900):
    def order(rng, number):
        row = {"amount": rng.randrange(100_000) / 100, "age": rng.randrange(60)}
        row |= {name: int(rng.random() < 0.4) for name in ("vpn", "new", "night")}
        return row | {"label": "BAD" if is_bad(row, rng) else "OK"}

    rows, playbook = table(order, size=size)
    rule = f"    - rule_id: mine  # keep me\n      condition: {condition}\n      outcome: BAD\n"
    playbook.write_text(playbook.read_text() + rule + more)
    return rows, playbook


def planted(row, rng):
    return row["amount"] > 500 and row["age"] < 30


def test_two_thresholds_move_to_round_numbers(table):
    _, playbook = start(table, planted, "t.amount > 123.45 and 7 > t.age and t.vpn in [0, 1]")
    before = playbook.read_text()
    found = as_json(*TUNE, "--precision", 0.99, "--write")
    assert found["condition"] == "t.amount > 500 and 30 > t.age and t.vpn in [0, 1]"
    assert playbook.read_text() == before.replace("123.45", "500").replace(" 7 >", " 30 >")
    assert [each["test"] for each in found["changes"]] == ["t.amount > 123.45", "7 > t.age"]
    assert as_json(*TUNE, "--precision", 0.99)["changes"] == []


def test_behind_another_rule_every_figure_is_of_the_cases_that_reach_it(table):
    first = "    - {rule_id: first, condition: t.age >= 30 or t.vpn == 1, outcome: OK}\n"
    rows, playbook = start(table, planted, "t.amount > 100")
    edit(playbook, "    - rule_id: mine", f"{first}    - rule_id: mine")
    reaching = [x for x in rows if x["age"] < 30 and not x["vpn"]]
    right = sum(x["label"] == "BAD" for x in reaching)
    wrong = sum(100 < x["amount"] <= 500 for x in reaching)
    shown = " ".join(playbookc(*TUNE, "--precision", 0.99, "--report", "r.html").stdout.split())
    assert f"before {right + wrong} {right} {wrong} " in shown
    assert f"after {right} {right} 0 100.0% 100.0%" in shown
    assert "100.0% 100.0% 100 → 500 in t.amount > 100 ← chosen" in shown
    assert "these same cases, so they flatter" in shown
    page = html.unescape(playbook.with_name("r.html").read_text())
    assert f"False alarms</dt><dd><b>{wrong} → 0</b>" in page
    assert f"Caught</dt><dd><b>{right} → {right}</b>" in page
    assert "recall on unseen" not in page + shown  # a second recall, of other cases


@pytest.mark.parametrize("target", [0.6, 0.8, 0.9])
def test_recall_is_near_the_best_that_any_threshold_has(table, target):
    def sloping(row, rng):
        return rng.random() < (row["amount"] / 900) ** 2

    rows, _ = start(table, sloping, "t.amount >= 10", size=3000)
    marks = [x["label"] == "BAD" for x in sorted(rows, key=lambda x: -x["amount"])]
    best = max(sum(marks[:n]) for n in range(1, len(marks)) if sum(marks[:n]) >= target * n)
    found = as_json(*TUNE, "--precision", target)
    assert found["right"] >= target * found["hits"] and 0.9 * best <= found["right"] <= best
    recalls = [point["recall"] for point in found["curve"]]
    assert len(recalls) > 5 and recalls == sorted(recalls)


def test_the_points_of_a_score(table):
    signals = [f"{{signal_id: {x}, when: t.{x} == 1, points: 10}}" for x in ("vpn", "new", "night")]
    more = f"scores:\n  risk: [{', '.join(signals)}]\n"
    rows, _ = start(table, lambda x, _: x["vpn"] or (x["new"] and x["night"]), "risk >= 20", more)
    found = as_json(*TUNE, "--write")
    assert "the points of risk, vpn" in [each["where"] for each in found["changes"]]
    [rule] = as_json("backtest", ".")["rules"]
    assert rule["hits"] == found["right"] == sum(row["label"] == "BAD" for row in rows)


def test_a_duration(bank):
    playbook = bank().playbook
    rule = "{rule_id: mine, condition: peak(count(payments) within 7d) >= 5, outcome: BAD}"
    playbook.write_text(f"{playbook.read_text()}    - {rule}\n")
    found = as_json(*TUNE, "--precision", 0.9)
    assert "within 7d" not in found["condition"] and found["point"]["recall"] > 0.4


def test_a_definition_moves_unless_it_has_other_uses(table):
    other = "    - {rule_id: other, condition: young and t.vpn == 2, outcome: OK}\n"
    more = other + "definitions: {limit: 100, young: t.age < 30}\n"
    start(table, planted, "t.amount > limit and young", more)
    found = as_json(*TUNE, "--precision", 0.99)
    assert found["changes"] == [{"where": "limit", "test": "100", "old": "100", "new": "500"}]
    assert found["warnings"] == ["the numbers of `young` stay as they are, since it has other uses"]


def test_an_alias_is_not_written(table):
    other = "    - {rule_id: other, condition: *big, outcome: OK, status: shadow}\n"
    _, playbook = start(table, planted, "&big t.amount > 1 and t.age < 9", other)
    before = playbook.read_text()
    assert "alias" in playbookc(*TUNE, "--write", status=2).stderr
    assert playbook.read_text() == before


def test_a_target_out_of_reach(table):
    _, playbook = start(table, planted, "t.amount > 100")
    before, found = playbook.read_text(), as_json(*TUNE, "--write", status=1)
    assert not found["target_met"] and playbook.read_text() == before


def test_refusals(table):
    start(table, planted, "t.vpn == 1")
    assert "no threshold" in playbookc(*TUNE, status=2).stderr
    assert "did you mean `mine`" in playbookc("tune", ".", "mien", status=2).stderr


def test_a_rule_that_fails_on_the_newest_cases_is_not_written(table):
    def drifting(rng, number):
        amount, at = rng.randrange(1000), datetime(2026, 1, 1) + timedelta(hours=number)
        is_bad = amount >= (700 if number < 1200 else 900)
        return {"amount": amount, "at": at, "label": "BAD" if is_bad else "OK"}

    _, playbook = table(drifting, "--time", "at", size=1500)
    rule = "{rule_id: mine, condition: t.amount >= 950, outcome: BAD}"
    playbook.write_text(f"{playbook.read_text()}  - {rule}\n")
    found = as_json(*TUNE, "--precision", 0.7, "--write", status=1)
    assert "on the newest fifth" in found["warnings"][0] and found["written"] is None


def test_the_counts_of_all_cases_overrule_the_estimate(bank):
    project = bank()
    edit(project.folder / "catalog/payments.sql", "-- columns", "-- required: true\n-- columns")
    rule = "{rule_id: mine, condition: account.age >= 50, outcome: BAD}"
    project.playbook.write_text(f"{project.playbook.read_text()}    - {rule}\n")
    # Only the first 200 have payments, and only among those does age tell the label.
    accounts = [x for x in project.tables["accounts"] if x[1] is not None]
    is_early = {x[0]: int(x[0][1:]) < 200 for x in accounts}
    cases = [f"{x[0]},{'BAD' if x[1] >= 50 and is_early[x[0]] else 'OK'}" for x in accounts]
    (project.folder / "cases.csv").write_text("\n".join(["user,expected_label", *cases]))
    edit(project.folder / "catalog/payments.sql", "paid <= :now", "substr(name, 2)::INT < 200")
    found = as_json(*TUNE, status=1)
    assert found["estimate"]["precision"] > 0.95 and "over all cases only" in found["warnings"][-1]


def test_numbers_too_long_to_write_are_not_tried():
    assert cuts([1e-200, 2e-200, 1.5, 7, 1e200, 2e200], 200) == [1, 5]
