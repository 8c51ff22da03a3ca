"""Each learned rule earns its place, and the estimate suits events."""

from collections import Counter
from datetime import datetime, timedelta

import pytest

from commands import as_json
from playbookc.measure.learning.folds import _burst

pytestmark = pytest.mark.slow

LEARN = ("learn", ".", "--label", "BAD")
START = datetime(2026, 1, 1)


def sale(rng, share_by_post):
    price, by_post = rng.randrange(1000), rng.random() < 0.06
    is_bad = price >= 700 or (by_post and rng.random() < share_by_post)
    return {"price": price, "way": "post" if by_post else "web", "label": "BAD" if is_bad else "OK"}


@pytest.mark.parametrize(
    ("share", "target", "stays"), [(0.4, 0.8, 0), (0.75, 0.9, 0), (0.7, 0.95, 0), (1, 0.9, 1)]
)
def test_a_strong_rule_does_not_carry_a_weak_one(table, share, target, stays):
    table(lambda rng, _: sale(rng, share), size=3000)
    found = as_json(*LEARN, "--precision", target)
    assert sum("t.way" in rule["condition"] for rule in found["rules"]) == stays


def test_nor_one_that_shares_many_of_its_cases(table):
    def row(rng, _):
        price = rng.randrange(1000)
        by_post = rng.random() < (0.5 if price >= 700 else 0.1)
        is_bad = price >= 700 or (by_post and rng.random() < 0.75)
        return {
            "price": price,
            "way": "post" if by_post else "web",
            "label": "BAD" if is_bad else "OK",
        }

    table(row, size=3000)
    found = as_json(*LEARN, "--precision", 0.9)
    assert [rule["condition"] for rule in found["rules"]] == ["t.price >= 700"]


def test_a_rule_that_stays_below_the_target_is_named(table):
    def row(rng, number):
        price, by_post = rng.randrange(700 if number % 20 == 0 else 1000), number % 20 == 0
        is_bad = price >= 700 or (by_post and number < 1940)  # 17 of the newest 20 by post
        cells = {"price": price, "way": "post" if by_post else "web"}
        return cells | {"at": START + timedelta(hours=number), "label": "BAD" if is_bad else "OK"}

    table(row, "--time", "at", size=2000)
    found = as_json(*LEARN, "--precision", 0.9)
    [warning] = [each for each in found["warnings"] if "below the target" in each]
    assert "t.way" in found["rules"][1]["condition"]
    assert "`learned_2`" in warning and "85.0%" in warning


def test_the_estimate_claims_no_more_than_the_printed_rules_catch(table):
    def row(rng, number):
        return sale(rng, 1 if number < 1600 else 0) | {"at": START + timedelta(hours=number)}

    rows, _ = table(row, "--time", "at", size=2000)
    found = as_json(*LEARN, "--precision", 0.9)
    # The earlier searches also have a rule on `way`, which is not printed.
    assert [rule["condition"] for rule in found["rules"]] == ["t.price >= 700"]
    caught = [x["price"] >= 700 for x in rows[800:] if x["label"] == "BAD"]
    assert found["estimate"]["recall"] == pytest.approx(sum(caught) / len(caught))


def test_a_rule_that_fails_on_the_newest_cases_is_dropped(table):
    def row(rng, number):
        return sale(rng, 1 if number < 1600 else 0) | {"at": START + timedelta(hours=number)}

    _, playbook = table(row, "--time", "at", size=2000)
    found = as_json(*LEARN, "--precision", 0.9, "--report", "r.html")
    assert [rule["condition"] for rule in found["rules"]] == ["t.price >= 700"]
    [dropped] = found["dropped"]
    assert "t.way" in dropped["condition"] and dropped["estimate"]["precision"] == 0
    assert "False alarms</dt><dd><b>0</b>" in playbook.with_name("r.html").read_text()


def test_events_are_parted_by_time_only_and_the_early_ones_left_out(table, monkeypatch):
    monkeypatch.setattr("playbookc.measure.learning.early._ENOUGH", 50)

    def event(rng, number):
        at = START + timedelta(hours=2 * number)
        return {"card": f"c{number % 40}", "at": at} | sale(rng, 0)

    rows, _ = table(event, "--time", "at", "--entity", "card", size=860)
    found = as_json(*LEARN)
    # The history is of 30 days, which hold 360 events. Three fifths of the rest judge.
    assert (found["early"], found["searched"], found["estimate"]["cases"]) == (360, 500, 300)
    assert found["together"]["right"] == sum(row["label"] == "BAD" for row in rows)


def test_hits_in_bursts_count_as_fewer():
    assert _burst(Counter(range(900)), Counter(range(900, 1000))) == pytest.approx(1)
    right, wrong = Counter(dict.fromkeys(range(90), 10)), Counter(dict.fromkeys(range(90, 100), 10))
    assert _burst(right, wrong) == pytest.approx(10)
    assert _burst(right, Counter()) == pytest.approx(10)
