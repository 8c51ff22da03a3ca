"""What a case's page and text say of its rows, its times and its answers."""

import html
import json
import random
import re
from datetime import UTC, datetime, timedelta
from statistics import mean

import pytest
from click import unstyle

from commands import playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import RecordedEvidence, Runner
from playbookc.reports.case_context import context_of
from playbookc.reports.pages.case import case_page
from playbookc.reports.terminal.result import render_result

NOW, HOUR = datetime(2026, 6, 1, 12, tzinfo=UTC), timedelta(hours=1)
CATALOG = """\
-- catalog_id: payments
-- version: 1.0.0
-- rows: history
-- time: at
-- columns: card string, amount integer, ok boolean, at datetime
SELECT card, amount, ok, at FROM payments
"""


def project(folder, condition, description="", **more):
    rule = {"rule_id": "r", "condition": condition, "outcome": "HOLD", "description": description}
    playbook = {
        "use_case_id": "pay",
        "version": "1.0.0",
        "input_context": [{"field_name": "card"}],
        "history": {"tx": {"of": "payments@1.0.0", "same": "card", "within": "10h"}},
        "labels": [{"label_id": "HOLD"}, {"label_id": "PAY"}, {"label_id": "ASK", "review": True}],
        "decision_logic": {"hard_rules": [rule], "default_label": "PAY"},
    }
    (folder / "pay.catalog.sql").write_text(CATALOG)
    (folder / "pay.playbook.yaml").write_text(json.dumps(playbook | more, ensure_ascii=False))
    return folder / "pay.playbook.yaml"


def row(ago, amount=1, ok=True):
    return {"card": "c", "amount": amount, "ok": ok, "at": None if ago is None else NOW - ago}


def decide(bundle, rows):
    result = Runner(bundle, RecordedEvidence({"tx": rows})).run({"card": "c"}, NOW)
    data = result.to_dict()
    context = context_of(bundle.plan, data, result)
    # The quick way, which a batch's text takes, marks the same rows.
    quick = context_of(bundle.plan, data, result, has_words=False, parts={})
    assert quick.get("uses") == context.get("uses")
    return data | {"context": context}


def words(page):
    body = page[page.index("<main>") :]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", body)).split())


def listed(page):
    """The index and the mark of each row in the tables, in order."""
    found = re.findall(r'<th scope="row" class="n">(\d+)(?: <b>(\w+)</b>)?', page)
    return [(int(number) - 1, role or "other") for number, role in found]


def drawn(page, axis=0):
    """The places of the marks on one axis, by role."""
    drawing = page.split('<svg class="axis"')[axis + 1]
    lanes = re.findall(r'<g data-role="(\w+)">(.*?)</g>', drawing, re.DOTALL)
    return {role: {*map(float, re.findall(r'<svg x="([\d.]+)%', lane))} for role, lane in lanes}


def shaded(page):
    return re.findall(r'class="window" x="([\d.]+)%" y="\d+" width="([\d.]+)%', page)


def priced(x, _=None):
    return x["amount"] is not None


def big(x, _=None):
    return priced(x) and x["amount"] > 7


def recent(x, _=None):
    return x["at"] >= NOW - 2 * HOUR


def never(*_):
    return False


def above_mean(x, rows):
    return priced(x) and x["amount"] > mean(y["amount"] for y in rows if priced(y))


def is_busiest(x, rows):
    windows = [[y for y in rows if z["at"] - HOUR <= y["at"] <= z["at"]] for z in rows]
    return x in max(windows, key=len)


def follows_one(x, rows):
    return big(x) and x is not rows[0] and not rows[rows.index(x) - 1]["ok"]


def is_followed(x, rows):
    return x is not rows[-1] and follows_one(rows[rows.index(x) + 1], rows)


# For each condition, which rows pass its test, and which feed a total.
MARKS = {
    "any(tx.amount > avg(tx.amount))": (above_mean, priced),
    "tx.amount > avg(tx.amount)": (above_mean, priced),
    "unusual": (above_mean, priced),
    "count(tx where tx.amount > avg(tx.amount)) >= 1": (above_mean, priced),
    "sum(if(tx.amount > avg(tx.amount), 1, 0)) >= 1": (above_mean, priced),
    "any(tx.amount > 7 and count(tx where tx.ok) > 0)": (big, lambda x, _: x["ok"]),
    "all(tx.amount is null or tx.amount <= max(tx.amount) within 2h)": (
        recent,
        lambda x, rows: (
            any(priced(y) and recent(y) for y in rows)
            and x["amount"] == max(y["amount"] for y in rows if priced(y))
        ),
    ),
    "not all(tx.ok)": (lambda x, _: not x["ok"], never),
    "not any(tx.amount > 7)": (never, never),
    "count(tx where tx.amount > 7) == 0": (never, never),
    "sum(tx.amount) > 3": (never, priced),
    "sum(if(tx.ok, 1, -1)) > 0": (never, lambda *_: True),
    "sum(if(tx.ok, 1.5, 0)) > 0": (lambda x, _: x["ok"], never),
    "count(tx within 2h) >= 1": (never, recent),
    "count(tx where tx.amount > 7 within 2h) >= 1": (lambda x, _: big(x) and recent(x), never),
    "any(tx.amount > 7) or sum(tx.amount) > 999": (big, never),
    "any(tx.amount > 7) and avg(tx.amount where tx.ok) > 1": (
        big,
        lambda x, _: priced(x) and x["ok"],
    ),
    "peak(count(tx) within 1h) >= 2": (is_busiest, never),
    "any(tx.amount > 7 and previous(tx.ok) == false)": (follows_one, is_followed),
}


@pytest.mark.parametrize("condition", MARKS)
def test_each_row_is_marked_and_drawn_as_a_brute_force_says(tmp_path, condition):
    definitions = {"usual": "avg(tx.amount)", "unusual": "any(tx.amount > usual)"}
    bundle = compile_playbook(project(tmp_path, condition, definitions=definitions))
    (passes, feeds), chance, held = MARKS[condition], random.Random(condition), 0
    while held < 12:
        # A hundredth of the history is six minutes, so each row has a whole place on the axis.
        places = sorted(chance.sample(range(100), chance.randint(1, 9)))
        rows = [
            row((100 - x) * HOUR / 10, chance.choice([None, *range(10)]), chance.random() < 0.7)
            for x in places
        ]
        if (result := decide(bundle, rows))["hard_rule_triggered"]:
            held += 1
            roles = [
                "matched" if passes(x, rows) else "counted" if feeds(x, rows) else "other"
                for x in rows
            ]
            page, order = case_page([result]), ["matched", "counted", "other"]
            assert sorted(listed(page)) == list(enumerate(roles)), rows
            assert [role for _, role in listed(page)] == sorted(roles, key=order.index)
            assert drawn(page) == {
                role: {x for x, its in zip(places, roles, strict=True) if its == role}
                for role in roles
            }
            for role, number in re.findall(r"(\w+) +tx #(\d+):", unstyle(render_result(result))):
                assert roles[int(number) - 1] == role


@pytest.mark.parametrize(
    ("condition", "heading"),
    [
        ("any(tx.amount > 10 * avg(tx.amount))", "700 rows, 1 matched, 699 more counted"),
        ("count(tx where tx.ok) > 9 and any(tx.amount > 99)", "700 rows, 700 matched"),
    ],
)
def test_the_one_outlier_comes_first(tmp_path, condition, heading):
    rows = [row(HOUR, 5000 if at == 650 else 5) for at in range(700)]
    result = decide(compile_playbook(project(tmp_path, condition)), rows)
    page = case_page([result])
    assert heading in words(page) and listed(page)[0] == (650, "matched")
    assert f"{[role for _, role in listed(page)].count('matched')} matched" in heading
    text = unstyle(render_result(result))
    assert re.findall(r"tx #\d+", text)[0] == "tx #651" and "confidence" not in text


@pytest.mark.parametrize(
    ("condition", "name", "window"),
    [
        ("count(tx within 2h) < 9", "the last 2h", ("80.0", "20.0")),
        ("not any(tx.amount > 9 within 2h)", "the last 2h", ("80.0", "20.0")),
        ("any(tx.at > now - 4h)", "the last 4h", ("60.0", "40.0")),
        ("tx.ok and now - tx.at < 4h", "the last 4h", ("60.0", "40.0")),
        ("peak(count(tx) within 2h) >= 2", "the busiest 2h", ("30.0", "20.0")),
        ("sequence(tx then tx within 2h)", "2h from the first step", ("40.0", "20.0")),
        ("sequence(tx then no tx.amount > 9 within 2h)", "none followed", ("40.0", "20.0")),
        ("any(tx.at > now - 7h and tx.at < now - 2h)", "from 7h to 2h before", ("30.0", "50.0")),
        ("count(tx where now - tx.at > 2h within 7h) > 0", "7h to 2h", ("30.0", "50.0")),
        ("any(tx.at < now - 4h)", "history: 10h", None),
        ("any(tx.at > now - 4h or tx.ok)", "history: 10h", None),
    ],
)
def test_the_rules_window_is_shaded(tmp_path, condition, name, window):
    bundle = compile_playbook(project(tmp_path, condition))
    page = case_page([decide(bundle, [row(6 * HOUR), row(5 * HOUR), row(HOUR)])])
    assert name in words(page) and shaded(page) == ([window] if window else [])


def test_a_timeline_of_no_rows_of_bursts_and_of_odd_times(tmp_path):
    bundle = compile_playbook(project(tmp_path, "count(tx within 1m) < 20000"))
    empty = case_page([decide(bundle, [])])
    assert drawn(empty) == {} and len(shaded(empty)) == 2 and "No row counted" in words(empty)

    burst = [row(timedelta(microseconds=30_000_000 - n)) for n in range(9_998)]
    page = case_page([decide(bundle, [row(None), row(HOUR), *burst])])
    assert drawn(page, 1) == {"counted": {62.5}} and len(page) < 60_000
    for said in ("×9,998", "9,998 counted", "1 did not count", "1 row not drawn"):
        assert said in words(page)
    assert "9,998 rows counted: 2026-06-01 11:59:30.000000 to 11:59:30.009997 UTC." in page

    ends = [row(NOW - x.replace(tzinfo=UTC)) for x in (datetime.min, datetime.max)]
    assert drawn(case_page([decide(bundle, ends)])) == {"other": {0, 100}}


def test_a_burst_within_a_second_is_enlarged(tmp_path):
    bundle = compile_playbook(project(tmp_path, "count(tx) >= 3"))
    rows = [row(HOUR - timedelta(milliseconds=n)) for n in (0, 300, 600)]
    assert drawn(case_page([decide(bundle, rows)]), 1) == {"counted": {20, 50, 80}}


def stored(folder, condition, rows, **more):
    """Store the session `s`, and return a function that runs an `audit` command on it."""
    (folder / "rows.json").write_text(json.dumps({"tx": rows}, default=str))
    audit, given = ("--audit", folder / "a.db"), ("-i", "card=c", "--now", NOW.isoformat())
    run = ("run", project(folder, condition, **more), "--evidence", folder / "rows.json")
    playbookc(*run, *given, *audit, "--session-id", "s")
    return lambda command, *more: playbookc("audit", command, "s", *audit, *more).stdout


@pytest.mark.parametrize(
    ("hidden", "marks", "said"),
    [
        ("tx.ok", {"matched": {90}, "other": {50}}, "1 did not count"),
        ("tx.amount", {"used": {90}, "other": {50}}, "at least 1 used"),
        ("tx.at", None, "2 rows, 1 matched"),
    ],
)
def test_a_session_that_lacks_a_column_claims_only_what_is_known(tmp_path, hidden, marks, said):
    rows = [row(5 * HOUR), row(HOUR, 9)]
    audit = stored(tmp_path, "any(tx.amount > 7)", rows, never_store=[hidden])
    page = audit("show", "--format=html")
    assert said in words(page) and ("did not count" in page) == (hidden == "tx.ok")
    assert drawn(page) == marks if marks else 'class="axis"' not in page


def test_the_standing_answer_leads_and_an_escalation_still_waits(tmp_path):
    audit = stored(tmp_path, "any(tx.amount > 7)", [row(HOUR)])

    def tops():
        page = audit("show", "--format=html")
        assert not re.search("Confidence|doubt|advice", words(page))
        return re.search("<h1.*?>(.*)</h1>", page)[1], audit("show").splitlines()[0]

    assert tops() == ("A person must decide", "PAY  route review")
    audit("resolve", "--label", "ASK", "--by", "one")
    assert tops() == (
        "Escalated, and still waiting",
        "ASK  still waiting, as it was escalated by one",
    )
    audit("resolve", "--label", "HOLD", "--by", "two")
    assert tops() == ("HOLD", "HOLD  answered by two")
    page = words(audit("show", "--format=html"))
    assert "must decide" not in page and "Superseded: ASK by one" in page


def test_half_spaces_and_joined_emoji_stay_in_descriptions_and_conditions(tmp_path):
    text = "نمی\u200cخواهم 👩\u200d💻"
    playbook = project(tmp_path, "odd", text, definitions={"odd": f"any(tx.card != '{text}')"})
    page = words(case_page([decide(compile_playbook(playbook), [row(HOUR)])]))
    assert page.count(text) == 3 and "\\u200" not in page


@pytest.mark.parametrize("condition", ["any(tx.ok)", "input.card contains 'w1 '", "any(not tx.ok)"])
@pytest.mark.parametrize(("length", "is_whole"), [(826, False), (2000, False), (9000, True)])
def test_a_long_input_is_read_whole_and_once_below_the_header(
    tmp_path, condition, length, is_whole
):
    text = " ".join(f"w{n}" for n in range(length))[: length - 1] + "."
    bundle = compile_playbook(project(tmp_path, condition))
    result = Runner(bundle, RecordedEvidence({"tx": [row(HOUR)]})).run({"card": text}, NOW)
    data = result.to_dict()
    page = case_page([data | {"context": context_of(bundle.plan, data, result)}], is_whole=is_whole)
    header, _, rest = page.partition("</header>")
    assert "w2" not in words(header) and words("<main>" + rest).count(text) == 1
    assert "more character" not in page and ("<mark>w1 </mark>w2" in page) == ("w1" in condition)


def test_a_columns_times_are_alike_and_a_wide_table_says_once_what_is_shared(tmp_path):
    rows = [row(HOUR), row(HOUR - timedelta(milliseconds=250), 2)]
    result = decide(compile_playbook(project(tmp_path, "any(tx.ok)")), rows)
    for each, flag in zip(result["evidence"]["tx"], (1, True), strict=True):
        each.update(shop="s", note=None, flag=flag)
    page = case_page([result])
    assert "11:00:00.000000 UTC" in page and "11:00:00.250000 UTC" in page
    assert "In every row: card c, ok true, shop s, note null Row" in words(page)
    assert re.findall('<th scope="col">(.*?)<', page) == ["Row", "amount", "at", "flag"]
