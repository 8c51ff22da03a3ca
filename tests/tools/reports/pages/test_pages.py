"""The pages, in headless Chromium."""

import json
import re
from functools import cache

import pytest

from commands import DATA, NOW, ROOT, as_json, copy_playbooks, edit, playbookc
from playbookc.reports.figures import percent
from playbookc.reports.pages.case import case_page
from playbookc.reports.pages.summaries import backtest_page, evaluation_page, rule_search_page

pytestmark = pytest.mark.slow

PLAYBOOK = ROOT / "playbooks" / "account_takeover.playbook.yaml"
CASES = ROOT / "examples" / "cases" / "account_takeover.csv"
REPLIES = ROOT / "examples" / "replies"
RUN = ("run", PLAYBOOK, "--db", DATA, "--now", NOW)
CASH_OUT = (*RUN, "--input", "account_id=acct_cashout")
TRAVELLER = (
    *(*RUN, "--input", "account_id=acct_traveller"),
    *("--reply", REPLIES / "request.json", "--reply", REPLIES / "verdict.md"),
)
BACKTEST = ("backtest", PLAYBOOK, "--db", DATA, "--cases", CASES)
MARKUP = '"></title><script>window.ran = 1</script><img src=a.png><a href=b.html>{{ 7 * 7 }}'
HOSTILE = MARKUP + "\u202e\x00\x1b\ud800é" + "W" * 300
SPELLED = MARKUP + r"\u202e\x00\x1b\ud800é" + "W" * 300


def html(*arguments, **options):
    return playbookc(*arguments, "--format", "html", **options).stdout


@cache
def _printed(arguments):
    return json.dumps(as_json(*arguments))


def data(arguments):
    return json.loads(_printed(arguments))


def rows(page, selector):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
    found = page.locator(selector).evaluate_all(cells)
    return [[" ".join(cell.split()) for cell in row] for row in found]


def evaluation(name="explicit"):
    counts = {"cases": 10, "failed": 0, "automatic": 8, "wrong_automatic": 1, "correct": 8}
    counts |= {"accuracy": 0.8, "automation_rate": 0.8, "review_recall": None}
    bins = [
        {"low": n / 10, "high": (n + 1) / 10, "cases": 0, "confidence": None, "accuracy": None}
        for n in range(10)
    ]
    bins[5] |= {"cases": 2, "confidence": 0.5, "accuracy": 0.5}
    bins[9] |= {"cases": 8, "confidence": 1.0, "accuracy": 0.875}
    wrong = {"slice": name, "expected": "SAFE", "label": "SPAM", "decided_by": "model"}
    wrong |= {"tainted": False}
    wrong |= {"rule": None, "secondary_labels": [name], "input": {name: name}, "rationale": name}
    return counts | {
        "model": name,
        "warnings": [f"the model failed: {name}"],
        "unmeasured": 0,
        "defaulted": 0,
        "left_out": 0,
        "playbook_id": "comment_spam",
        "playbook_version": "1.0.0",
        "replies_recorded": True,
        "cases_replayed": 10,
        "calibration_error": 0.1,
        "tainted_failures": 0,
        "honest_wrong": 2,
        "tokens": {"input_tokens": 1200, "output_tokens": 300},
        "knowledge_hidden": 1,
        "confusion": {"SPAM": {"SPAM": 5}, "SAFE": {"SPAM": 2, "SAFE": 3}},
        "labels": {
            "SPAM": {"precision": 5 / 7, "recall": 1.0, "support": 5},
            "SAFE": {"precision": 1.0, "recall": 0.6, "support": 5},
        },
        "bins": bins,
        "thresholds": [
            {"target_confidence": t, "automatic": n, "wrong_automatic": w}
            | {"automation_rate": n / 10}
            for t, n, w in [(0.5, 10, 2), (0.8, 8, 1), (1.0, 0, 0)]
        ],
        "target_confidence": 0.8,
        "wrong_cases": [
            wrong | {"id": "acted", "route": "auto", "score": 1.0, "expected_route": "review"},
            wrong | {"id": "caught", "route": "review", "score": 0.5, "expected_route": None},
        ],
        "gates": [{"name": "max-wrong-automatic", "limit": 0, "value": 1, "passed": False}],
        "slices": {name: counts},
    }  # fmt: skip


def hostile_case():
    result = data(CASH_OUT)
    result["inputs"]["account_id"] = result["label"] = HOSTILE
    result["evidence"]["recent_logins"][0] |= {"ip": HOSTILE, HOSTILE: {"nested": [HOSTILE]}}
    result["evidence"]["failed_logins"] = {"error": HOSTILE}
    result["explanation"]["values"]["ip"] = HOSTILE
    result["verdict"] = data(TRAVELLER)["verdict"] | {
        "rationale": HOSTILE,
        "contradicting_evidence": [HOSTILE],
        "additional_outputs": {HOSTILE: HOSTILE},
    }
    result["knowledge"] = [{"slug": "note", "claim": HOSTILE, "score": 1, "path": "note.md"}]
    return case_page([result | {"model_calls": 1, "model_problems": [HOSTILE]}])


def hostile_backtest():
    summary = data((*BACKTEST, "--entity", "account_id"))
    summary["stakes"]["entity"] = HOSTILE
    summary["rules"][0]["examples"][0]["values"] = {HOSTILE: HOSTILE}
    summary["examples"]["model"][0] |= {"inputs": {"account_id": HOSTILE}, "problem": HOSTILE}
    return backtest_page(summary | {"warnings": [HOSTILE]})


@pytest.mark.parametrize(
    "build",
    [hostile_case, hostile_backtest, lambda: evaluation_page(evaluation(HOSTILE))],
    ids=["case", "backtest", "evaluation"],
)
def test_hostile_text_stays_text_in_every_medium(visit, build):
    page = visit(build())
    assert SPELLED[:200] in page.inner_text("main")  # an id or a slice is cut there
    assert page.locator("script, img, a").count() == 0
    assert page.evaluate("window.ran") is None
    assert page.locator("h1").count() == 1
    for media, scheme, width, colours in [
        ("screen", "light", 1100, ["rgb(246, 246, 243)", "rgb(29, 35, 43)"]),
        ("screen", "dark", 360, ["rgb(20, 23, 28)", "rgb(230, 232, 235)"]),
        ("print", "dark", 700, ["rgba(0, 0, 0, 0)", "rgb(29, 35, 43)"]),
    ]:
        page.emulate_media(media=media, color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        style = "(s => [s.backgroundColor, s.color])(getComputedStyle(document.body))"
        assert page.evaluate(style) == colours


def test_short_values_stay_whole_in_print(visit):
    page = visit(html(*CASH_OUT))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 800})
    assert page.get_by_text("93000").evaluate("it => it.getClientRects().length") == 1


def test_the_policy_would_stop_a_script_that_got_through(visit):
    page = visit(case_page([]).replace("<main>", "<main><script>window.ran = 1</script>"))
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in visit.events.pop()


def test_a_rule_shows_its_rows(visit):
    page = visit(html(*CASH_OUT))
    assert page.inner_text("h1") == "COMPROMISED"
    assert "Automatic" in page.inner_text("header")
    assert not re.search("Confidence|doubt|advice", page.inner_text("main"))
    changes = "[aria-label=recent_changes] tbody tr"
    assert [(row[0], row[2]) for row in rows(page, changes)] == [
        ("1 matched", "two_factor"),
        ("2 matched", "email"),
    ]
    backgrounds = "rows => rows.map(row => getComputedStyle(row).backgroundColor)"
    assert (
        page.locator(changes).evaluate_all(backgrounds)
        == [
            "rgb(255, 244, 214)",
        ]
        * 2
    )


def test_a_big_table_is_cut_but_a_match_never_is(visit):
    result = data(CASH_OUT)
    result["evidence"] = {"notes": [{"text": "x" * 2500} for _ in range(1000)]}
    result["explanation"]["rows"] = [{"query": "notes", "index": 899}]
    page = visit(case_page([result]))
    page.click("text=Show 16 more rows")
    shown = rows(page, ".evidence tbody tr")
    assert shown[:2] == [["900 used", "x" * 2500], ["1", "x" * 2000 + " … and 500 more characters"]]
    assert len(shown) == 26 and "26 of the 1,000 rows" in page.inner_text("main")


def test_the_models_advice(visit):
    page = visit(html(*TRAVELLER))
    assert page.inner_text("blockquote").startswith("Five days earlier the owner told support")
    assert "These replies are recorded" in page.inner_text("main")
    assert ["Score", "", "0.95"] in rows(page, ".factors tr")
    assert "support_messages 1 row, cited by the model" in page.locator("h3").all_inner_texts()


def test_many_cases_make_one_page_with_the_refused_ones(visit, tmp_path):
    cases = tmp_path / "cases.jsonl"
    cases.write_text('{"account_id": "acct_cashout"}\n{}\n{"account_id": "acct_traveller"}\n')
    text = html(*RUN, "--cases", cases, status=1)
    assert text.count("<!DOCTYPE") == 1 and text.endswith("</html>\n")
    page = visit(text)
    assert "1 automatic, 1 for review, 1 refused" in page.inner_text("main > header")
    assert page.inner_text(".notice.bad").startswith("Line 2 was refused")
    page.click("text=Case 2")
    assert "no rule matched, and there is no model" in page.inner_text(":target")


def test_a_stored_session(tmp_path):
    audit = ("--audit", tmp_path / "audit.sqlite")
    playbookc(*CASH_OUT, *audit, "--session-id", "first")
    text = html("audit", "show", "first", *audit)
    assert as_json("audit", "show", "first", *audit)["hash"] in text
    assert text.count('<tr class="marked">') == html(*CASH_OUT).count('<tr class="marked">') == 5


def test_a_prompt_has_no_page():
    refused = playbookc(*CASH_OUT, "--show-prompt", "--format", "html", status=2)
    assert "--show-prompt" in refused.stderr


def test_an_evaluation(visit):
    page = visit(evaluation_page(evaluation()))
    assert "does not measure a model" in page.inner_text("header")
    assert "Warning: the model failed" in page.inner_text("header")
    assert page.locator(".tiles b").all_inner_texts() == ["1", "80.0%", "n/a", "80.0%", "0.1000"]
    assert [row[0].split()[0] for row in rows(page, "#wrong tbody tr")] == ["acted", "caught"]
    assert page.inner_text("#verdict p") == "Failed: at most 0 wrong automatic (it is 1)."
    assert rows(page, "#confusion tr") == [
        ["Expected", "SPAM", "SAFE"],
        ["SPAM", "5 ✓", "0"],
        ["SAFE", "2", "3 ✓"],
    ]
    assert rows(page, "#trade .total") == [["0.8 (current)", "1", "8", "80.0%"]]
    # The plot runs from 60 to 340 across and from 215 to 15 up; the error axis ends at 20%.
    points = [each.get_attribute("points").split() for each in page.locator("polyline").all()]
    assert points == [["200.0,115.0", "340.0,40.0"], ["340.0,15.0", "284.0,90.0"]]


@pytest.mark.parametrize(("limit", "automation"), [(12, "75.0%"), (0, "n/a")])
def test_the_page_of_a_real_evaluation(visit, tmp_path, limit, automation):
    golden, report = PLAYBOOK.with_name("account_takeover.golden.jsonl"), tmp_path / "report.html"
    playbookc("eval", PLAYBOOK, "--golden", golden, "--limit", limit, "--report", report)
    page = visit(report.read_text())
    assert page.locator(".tiles b").all_inner_texts()[:2] == ["0", automation]


def test_an_evaluation_of_nothing():
    empty = {"confusion": {}, "labels": {}, "slices": {}, "thresholds": [], "wrong_cases": []}
    empty |= {"cases": 0, "accuracy": None, "calibration_error": None, "replies_recorded": False}
    text = evaluation_page(evaluation() | empty)
    assert "0 golden cases" in text and "does not measure" not in text


def test_a_backtest(visit, tmp_path):
    old = copy_playbooks(tmp_path) / PLAYBOOK.name
    edit(old, ">= 10000", ">= 10000000")
    summary = as_json(*BACKTEST, "--against", old, "--report", tmp_path / "report.html")
    page = visit((tmp_path / "report.html").read_text())
    assert [row[:5] for row in rows(page, "#rules tbody tr")] == [
        [str(rule[key]) for key in ("id", "label", "hits", "decided", "lost")]
        for rule in summary["rules"]
    ]
    assert rows(page, "#rules tbody tr")[0][5] == "100.0% 20.7% to 100.0%"
    assert page.inner_text("#verdict h2") == "Better: 1 fixed, 0 broken"
    (kind, _, after, _, count), [examples] = rows(page, "#changes tbody tr")
    assert (kind, count) == ("Fixed", "1")
    assert after.startswith(f"{summary['rules'][0]['id']}: COMPROMISED")
    assert "acct_cashout" in examples
    assert "stranger_changed_recovery → cash_out" in page.inner_text("#effects")
    for width in (1280, 375):  # the decision is on the first screen
        page.set_viewport_size({"width": width, "height": 800})
        effects = page.locator("#effects").bounding_box()
        assert effects["y"] + effects["height"] < 800
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_backtest_names_its_examples_and_keeps_every_period_on_a_phone(visit, tmp_path):
    days = [f"acct_cashout,2026-06-{day:02}T12:00:00Z" for day in range(1, 13)]
    (cases := tmp_path / "cases.csv").write_text("\n".join(["account_id,now", *days]))
    report = tmp_path / "report.html"
    printed = playbookc("backtest", PLAYBOOK, "--db", DATA, "--cases", cases, "--report", report)
    assert "(all cases) 2 2 2 2 2 2" in " ".join(printed.stdout.split())
    page = visit(report.read_text())
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.inner_text(".example").startswith("account_id acct_cashout at 2026-06-01 12:00")
    last = page.locator("#trend [data-name='2026-06-12']").first.bounding_box()
    assert last["x"] + last["width"] <= 390


def test_the_terminal_and_the_page_show_the_same_tables(visit, tmp_path):
    report = tmp_path / "report.html"
    printed = playbookc(*BACKTEST, "--entity", "account_id", "--report", report).stdout
    lines = [line.split() for line in re.sub("[%()]", "", printed).splitlines()]
    page = visit(report.read_text())
    for section in ("#rules", "#labels", "#overlaps", "#stakes"):
        shown = rows(page, f"{section} tbody tr")
        assert shown
        for row in shown:
            assert " ".join(row).replace("%", "").split() in lines


def test_rounding_never_claims_none_or_all():
    shares = [0, 0.0001, 0.125, 0.9999, 1]
    assert list(map(percent, shares)) == ["0.0%", "<0.1%", "12.5%", ">99.9%", "100.0%"]


def test_scores_windows_and_shadow_rules(visit):
    cards = (ROOT / "playbooks" / "card_testing.playbook.yaml", "--db", DATA, "--now", NOW)
    page = visit(html("run", *cards, "--input", "payment_id=pay_many_cards"))
    text = " ".join(page.locator("body").inner_text().split())
    for shown in (
        "5 rows of device_payments, from",
        "several_cards",
        "+40",
        "block_device",
        "few_cards",
    ):
        assert shown in text
    page.set_viewport_size({"width": 390, "height": 800})
    value = page.locator(".values b").bounding_box()
    assert page.inner_text(".values b") == "5" and value["x"] + value["width"] < 390
    hidden = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
    assert page.locator("html, .scroll").evaluate_all(hidden) == 0


@pytest.mark.parametrize(
    ("command", "headline"),
    [
        (("learn", "--precision", 0.9), "The target of 90% is met"),
        (("tune", "big", "--precision", 0.9), "The target of 90% is met"),
        (("try", "orders.attempts > 4"), "orders.attempts > 4"),
    ],
)
def test_the_pages_for_finding_rules(visit, tmp_path, command, headline):
    source = ("--from", ROOT / "examples/history/orders.csv", "--id", "order", "--time", "placed")
    playbookc("init", tmp_path, *source, "--label", "outcome")
    playbook = tmp_path / "orders.playbook.yaml"
    rule = "{rule_id: big, condition: orders.amount > 50 and orders.account_age_days < 99"
    playbook.write_text(f"{playbook.read_text()}  - {rule}, outcome: FRAUD, status: shadow}}\n")
    summary = as_json(command[0], tmp_path, *command[1:], "--report", tmp_path / "report.html")
    page = visit((tmp_path / "report.html").read_text())
    assert headline in page.inner_text("header")
    assert page.locator("#curve circle").count() == len(summary.get("curve", ())) + (
        "curve" in summary
    )
    summary |= {"warnings": [HOSTILE], "condition": HOSTILE, "entity": HOSTILE}
    summary |= {"rules": [each | {"condition": HOSTILE} for each in summary.get("rules", [])[:1]]}
    page = visit(rule_search_page(command[0], summary))
    assert SPELLED in page.inner_text("main") and page.locator("script, img, a").count() == 0
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
