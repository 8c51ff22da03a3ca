"""`learn` and `tune` on events with histories: what they find, and what they must never read."""

import random
import re
from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

from commands import as_json, edit, playbookc
from playbook_runtime.expressions.tree import walk
from playbookc.actions.drafts import open_cases, open_draft
from playbookc.actions.listener import SILENT
from playbookc.engines.engine import OnlyByRuns
from playbookc.measure.backtest.columns import values_for_cases
from playbookc.measure.learning.columns import columns_of
from playbookc.measure.learning.history import History
from playbookc.measure.learning.sets import set_of
from playbookc.measure.learning.tests import Multiples
from playbookc.measure.learning.vocabulary import Vocabulary
from playbookc.project.narrowing import narrowed
from playbookc.project.services import Flags, Services
from playbookc.reports.terminal.rule_search import render_learn

PLAYBOOK = """\
use_case_id: pay
version: 1.0.0
input_context:
  - {field_name: id, field_type: integer}
  - {field_name: paid, field_type: datetime}
  - {field_name: card}
  - {field_name: shop}
  - {field_name: country}
  - {field_name: amount, field_type: float}
history:
  past: {of: payments@1.0.0, same: card, within: 30d}  # a month
  known: {of: outcomes@1.0.0, same: shop, within: 9d}
labels: [{label_id: STOP}, {label_id: OK}]
decision_logic:
  default_label: OK
  unmatched: default
"""
HEAD = "-- catalog_id: {}\n-- version: 1.0.0\n-- rows: history\n-- time: paid\n-- id: id\n"
PAYMENTS = HEAD.format("payments") + (
    "-- columns: id integer, paid datetime, card string, country string, amount float\n"
    "SELECT id, paid, card, country, amount FROM payments\n"
)
OUTCOMES = HEAD.format("outcomes") + (
    "-- known_at: told\n"
    "-- columns: id integer, paid datetime, told datetime, shop string, is_bad boolean\n"
    "SELECT id, paid, paid + INTERVAL 2 DAY AS told, shop, verdict = 'STOP' AS is_bad "
    "FROM payments\n"
)
CASES = "SELECT id, paid, card, shop, country, amount, paid AS now, verdict AS expected_label"
START = datetime(2026, 1, 1)


def unusual(rng, row, earlier):
    if len(earlier) >= 3 and rng.random() < 0.08:
        row["amount"] *= 8
        return True
    return False


def burst(rng, row, earlier):
    if earlier and rng.random() < 0.08:
        row["card"] = earlier[-1]["card"] = f"stolen{row['id']}"
        earlier[-1]["paid"] = row["paid"] - timedelta(minutes=3)
        return True
    return False


def bad_shop(rng, row, earlier):
    return row["shop"] in ("s0", "s1") and rng.random() < 0.98


def by_chance(rng, row, earlier):
    return rng.random() < 0.1


@pytest.fixture
def events(tmp_path, monkeypatch):
    """Writes 40 days of payments, each card with its own usual amount and country."""
    monkeypatch.chdir(tmp_path)

    def write(is_bad, size=1000, least=5):
        rng, rows = random.Random(1), []
        usual = {f"c{n}": (least + 2 ** rng.uniform(0, 9), "ABCDEFGHJK"[n % 10]) for n in range(60)}
        for number in range(size):
            card = rng.choice(list(usual))
            row = {
                "id": number,
                "paid": START + timedelta(seconds=number * 40 * 86400 // size),
                "card": card,
                "shop": f"s{rng.randrange(12)}",
                "country": usual[card][1],
                "amount": round(usual[card][0] * rng.uniform(0.8, 1.2), 2),
            }
            bad = is_bad(rng, row, [x for x in rows if x["card"] == card])
            refunded = row["paid"] + timedelta(days=1) if bad and number % 20 else ""
            rows.append(row | {"verdict": "STOP" if bad else "OK", "refunded": refunded})
        lines = [",".join(map(str, x)) for x in (rows[0], *(row.values() for row in rows))]
        files = {
            "p.playbook.yaml": PLAYBOOK,
            "catalog/payments.sql": PAYMENTS,
            "catalog/outcomes.sql": OUTCOMES,
            "data/payments.csv": "\n".join(lines) + "\n",
            "playbookc.toml": f'database = "data"\ncases = "{CASES} FROM payments"\n',
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / "p.playbook.yaml"

    return write


def learn(*flags, **options):
    found = as_json("learn", ".", "--precision", 0.7, *flags, **options)
    return found, " | ".join(rule["condition"] for rule in found["rules"])


@contextmanager
def searched(playbook, most=1000):
    draft, cases = open_draft(playbook), f"{CASES} FROM payments"
    with (
        Services(playbook, Flags()) as services,
        open_cases(services, draft, cases, None, SILENT) as source,
    ):
        yield draft, History(source, "STOP", most, 0)


def add_rule(playbook, condition, outcome="STOP"):
    rule = f"  hard_rules:\n    - {{rule_id: mine, condition: '{condition}', outcome: {outcome}}}\n"
    playbook.write_text(playbook.read_text() + rule)


@pytest.mark.parametrize(
    ("is_bad", "expected"),
    [
        (unusual, r"input.amount > [\d.]+ \* (avg|median)\(past.amount"),
        (bad_shop, r"known.is_bad"),
    ],
)
def test_it_finds_the_behaviour_and_counts_as_a_backtest_does(events, is_bad, expected):
    events(is_bad)
    found, conditions = learn("--write")
    assert re.search(expected, conditions) and found["estimate"]["recall"] > 0.6
    shadows = as_json("backtest", ".")["shadow_rules"]
    assert [(x["hits"], x["right"]) for x in found["rules"]] == [
        (x["hits"], x["hit_precision"]["count"]) for x in shadows
    ]
    assert not re.search(r"input\.(id|card|shop|paid)\b", conditions)
    playbookc("check", ".", "--strict")


def test_writing_narrows_a_history_and_names_one_that_is_not_read(events):
    playbook = events(burst)
    found, conditions = learn("--write")
    assert conditions == "count(past within 10m) >= 1"
    assert found["narrowed"] == [{"where": "past", "old": "30d", "new": "10m"}]
    assert playbook.read_text().startswith(PLAYBOOK.replace("30d}", "10m}"))
    shown = render_learn(found | {"written": None})
    assert "--write narrows `past` from 30d to 10m" in shown and "No rule reads `known`" in shown


@pytest.mark.parametrize(
    ("more", "within"),
    [
        ("", "1h"),
        ("tags: [{tag_id: t, when: all(past.amount > 1 within 2d)}]", "2d"),
        ("tags: [{tag_id: t, when: input.country in (past.country within 3d)}]", "3d"),
        ("tags: [{tag_id: t, when: past.amount > 1}]", None),
        ("tags: [{tag_id: t, when: peak(count(past) within 1h) > 1}]", None),
        ("tags: [{tag_id: t, when: any(past.amount > previous(past.amount) within 1h)}]", None),
        ("tags: [{tag_id: t, when: any(past.amount > avg(past.amount) within 1h)}]", None),
        ("definitions: {spare: sum(past.amount within 5d)}", "5d"),
        (("{label_id: STOP}", "{label_id: STOP, notice: 'Of {{ count(past) }}.'}"), None),
        (("unmatched: default", "unmatched: ask"), None),
        (("outcome: STOP", "outcome: STOP, status: 'off'"), "1h"),
        (("outcome: STOP", "outcome: STOP, bypass_llm: false"), None),
        (
            ("30d}  # a month", "&w 30d}\n  twin: {of: payments@1.0.0, same: card, within: *w}"),
            None,
        ),
    ],
)
def test_narrowing_keeps_all_that_is_read(events, more, within):
    playbook = events(by_chance, size=5)
    add_rule(playbook, "count(past within 1h) > 2")
    text = playbook.read_text()
    text = text + more if isinstance(more, str) else text.replace(*more)
    draft = open_draft(playbook, {playbook: text})
    expected = text.replace("30d}", f"{within}}}") if within else text
    assert narrowed(draft.root, draft.checked, ()).text == expected


@pytest.mark.parametrize("has_statement", [True, False])
def test_each_test_holds_for_the_cases_that_a_run_matches(events, monkeypatch, has_statement):
    def refuse(*_):
        raise OnlyByRuns("there is no statement")

    if not has_statement:
        monkeypatch.setattr("playbookc.measure.learning.totals.values_for_cases", refuse)
    with searched(events(unusual, size=500, least=-20), 90) as (draft, history):
        vocabulary, source = (
            Vocabulary(draft.checked, columns_of(history), history, ()),
            history.source,
        )
        keys = f"SELECT pb_key {source.cases.valid}"
        ran = {case.key: case for case in source.run(draft.bundle.plan, keys, "Running")}
    assert not history.warnings and not any(case.rows for case in history.cases)
    assert sum(case.expected == "STOP" for case in history.cases) == history.wanted
    scales = [x for x in vocabulary.tests.scales if x.cuts]
    tests = [x.test(at) for x in scales for at in {0, len(x.cuts) // 2}] + vocabulary.tests.plain
    texts = [test.text for test in tests]
    assert {
        "any(known.is_bad within 3d)",
        "last(known.is_bad)",
        "input.country not in past.country",
    } <= set(texts)
    assert not [x for x in texts if re.search(r"known.*within (1h|1d|9d)|within 30d|input.paid", x)]
    runs = [ran[case.key].interpreter() for case in history.cases]
    for test in (side for each in tests for side in (each, each.opposite)):
        condition = vocabulary.condition(test.text)
        assert test.cases == set_of(run.value(condition, {}) for run in runs), test.text


def test_a_share_is_one_number_whether_a_statement_or_a_run_gave_it(events, monkeypatch):
    def only_even(engine, cases, *rest):
        table = values_for_cases(engine, cases, *rest)
        cases.scratch.run(f"DELETE FROM {table} WHERE pb_key % 2 = 1")
        return table

    monkeypatch.setattr("playbookc.measure.learning.totals.values_for_cases", only_even)
    playbook = events(by_chance, size=400)
    add_rule(playbook, "count(known where known.is_bad) / count(known) > 2")
    with searched(playbook) as (draft, history):
        share = next(x for x in walk(draft.bundle.plan.rules[0].condition) if x.op == "div")
        [values] = history.values([share])
    assert len({x for x in values if x == pytest.approx(1 / 7)}) == 1


def test_multiples_of_nothing_of_zero_and_of_a_debt():
    pairs = [(x, m) for x in (None, -30, -6, 0, 6, 30) for m in (None, -2, 0, 2)]
    scale = Multiples("x", [x for x, _ in pairs], "m", [m for _, m in pairs], 1)
    for factor in (1, 3, 20):
        test = scale.test(scale.cuts.index(factor))
        known = [None if x is None or m is None else x > factor * m for x, m in pairs]
        assert test.cases == set_of(known)
        assert test.opposite.cases == set_of(x is False for x in known)


def test_tune_moves_a_factor_and_a_window(events):
    playbook = events(unusual, size=900)
    add_rule(playbook, "input.amount > 1.1 * avg(past.amount within 20d)")
    found = as_json("tune", ".", "mine", "--precision", 0.9, "--write")
    [rule] = as_json("backtest", ".")["rules"]
    assert found["before"]["wrong"] > 50 and found["wrong"] < 5 < 30 < found["right"]
    assert (found["hits"], found["right"]) == (rule["hits"], rule["hit_precision"]["count"])


def test_shuffled_labels_give_nothing(events):
    events(by_chance)
    assert learn("--precision", 0.3, status=1)[1] == ""


LATER = {
    "a column of the history": ("is_bad boolean", "verdict = 'STOP' AS is_bad", "is_bad"),
    "the label's text": ("verdict string", "verdict", "verdict"),
    "a time after the clock": ("refunded datetime", "refunded", "refunded"),
}


@pytest.mark.parametrize("form", LATER)
def test_a_label_in_a_history_with_no_known_at_is_not_read(events, tmp_path, form):
    """It would give the shop's fraud away from its second payment, two days too soon."""
    playbook = events(bad_shop, size=300)
    declared, cell, name = LATER[form]
    text = PAYMENTS.replace("card string", f"shop string, {declared}").replace(
        "card,", f"shop, {cell},"
    )
    (tmp_path / "catalog/payments.sql").write_text(text)
    edit(playbook, "same: card", "same: shop")
    with searched(playbook) as (_, history):
        reasons = {column.text: column.left_out for column in columns_of(history)}
    assert reasons[f"past.{name}"] in ("gives the label away", "can see the future")
    assert reasons["known.is_bad"] is None


@pytest.fixture
def refunds(events, tmp_path):
    """Whether a payment was refunded is known a day after it."""
    playbook = events(by_chance, size=400)
    (tmp_path / "catalog/refunds.sql").write_text(
        "-- catalog_id: refunds\n-- version: 1.0.0\n-- columns: refunded datetime\n"
        "SELECT refunded FROM payments WHERE id = :id AND refunded IS NOT NULL\n"
    )
    edit(playbook, "history:", "baseline_catalog_refs: [refunds@1.0.0]\nhistory:")
    return playbook


def test_a_leak_is_not_learned_from_nor_tuned_and_picks_no_cases(refunds):
    add_rule(refunds, "count(refunds) < 1", "OK")  # which would leave only cases to stop
    assert "sees the future" in playbookc("tune", ".", "mine", status=2).stderr
    found, conditions = learn("--allow", "refunds", status=1)
    assert not conditions and found["base_rate"] < 0.2
    assert {"column": "refunds.refunded", "reason": "can see the future"} in found["left_out"]
    warnings = "\n".join(found["warnings"])
    assert "--allow cannot bring back" in warnings and "rule `mine` sees the future" in warnings


def test_no_value_that_is_never_stored_is_shown(events, tmp_path):
    def from_nowhere(rng, row, earlier):
        row["country"] = "Secretland" if rng.random() < 0.1 else f"Country{row['country']}"
        return row["country"] == "Secretland"

    playbook = events(from_nowhere, size=400)
    edit(playbook, "  - {field_name: shop}\n", "  - {field_name: shop}\n  - {field_name: place}\n")
    edit(tmp_path / "playbookc.toml", "country,", "country, country AS place,")
    playbook.write_text(playbook.read_text() + "never_store: [input.country]\n")
    flags = ("--allow", "country,place", "--precision", 0.1, "--write", "--report", "r.html")
    ran = playbookc("learn", ".", *flags, status=1)
    said = ran.stdout + ran.stderr + playbook.read_text() + (tmp_path / "r.html").read_text()
    assert "is never stored" in said and "Secretland" not in said and "CountryA" not in said
