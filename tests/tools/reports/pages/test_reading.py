"""The pages as a reviewer and a policy lead read them: no claim on them may mislead."""

import json
import shutil

import pytest

from commands import DATA, NOW, ROOT, as_json, playbookc
from playbookc.actions.run import Run
from playbookc.reports.pages.rendering import readable
from projects import rules, write_project

pytestmark = pytest.mark.slow

TAKEOVER = ROOT / "playbooks" / "account_takeover.playbook.yaml"
SPAM = ROOT / "playbooks" / "comment_spam.playbook.yaml"
# The words of table cells that stand on more than one line.
BROKEN_WORDS = r"""() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; node = walker.nextNode(); ) {
    if (!node.parentElement.closest('tbody') || node.parentElement.closest('.long')) continue;
    for (const word of node.data.matchAll(/\w+/g)) {
      const range = new Range();
      range.setStart(node, word.index), range.setEnd(node, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


def case(playbook, given, *more, data=DATA):
    return playbookc(
        "run", playbook, "--db", data, "--now", NOW, "-i", given, *more, "--format=html"
    ).stdout


def text(page, selector):
    return " ".join(page.inner_text(selector).split())


def test_every_matching_row_is_marked_and_counted(visit, tmp_path):
    data = shutil.copytree(DATA, tmp_path / "data")
    with open(data / "payouts.csv", "a") as file:
        file.writelines(f"x{n},acct_cashout,2026-06-01 11:59:{n:02},100,true\n" for n in range(30))
    page = visit(case(TAKEOVER, "account_id=acct_cashout", data=data))
    headings = page.locator("h3").all_inner_texts()
    assert {"recent_changes 2 rows, 2 matched", "recent_payouts 32 rows, 32 matched"} <= {*headings}
    page.click("text=Show 22 more rows")
    assert "48000" in page.inner_text("[aria-label='recent_payouts, continued']")


def test_one_chain_is_not_called_every_match(visit):
    page = visit(case(ROOT / "examples/first/cashout.playbook.yaml", "account_id=acct_cashout"))
    assert "payouts 2 rows, at least 1 matched" in page.locator("h3").all_inner_texts()


def test_a_failed_query_is_at_the_top_with_what_is_at_stake(visit, tmp_path):
    data = shutil.copytree(DATA, tmp_path / "data")
    (data / "payouts.csv").unlink()
    page = visit(case(TAKEOVER, "account_id=acct_cashout", data=data))
    top = text(page, "header")
    assert page.inner_text("h1") == "A person must decide"
    assert (
        "cash_out could not be decided without recent_payouts. If it holds, the label is COMP"
        in top
    )
    assert "the query recent_payouts failed" in top and "What to do" in top
    assert " decided." not in top and "of 5" not in top and "`" not in top


def test_a_reply_that_was_cut_off_leaves_a_provisional_label(visit):
    page = visit(
        case(SPAM, "comment_id=c_disguised", "--reply", ROOT / "examples/replies/cut_off.txt")
    )
    top = text(page, "header")
    assert "Provisional label: NOT_SPAM" in top and "The reply was cut off" in top
    assert "Promotion, a scam or begging for likes" in text(page, "main")
    assert "more briefly" not in page.content()


def test_a_low_confidence_shows_its_target(visit, tmp_path):
    verdict = {"verdict": "SPAM", "rationale": "Unsure.", "confidence_score": 2, "u_llm": 0.9}
    (tmp_path / "reply").write_text(json.dumps(verdict))
    page = visit(case(SPAM, "comment_id=c_disguised", "--reply", tmp_path / "reply"))
    assert "and the target is 0.75" in text(page, "header")


def test_definitions_open_out_and_the_words_are_marked(visit):
    page = visit(case(SPAM, "comment_id=c_subscribe"))
    page.click("text=With its definitions written out")
    assert r"fold(comment.content) matches '\b(subscribe|suscribe|sub) " in text(page, "main")
    marks = page.locator("[aria-label=comment] mark").all_inner_texts()
    assert marks and all("subscribe" in each.lower() for each in marks)


@pytest.mark.parametrize(
    ("condition", "content", "marked"),
    [
        (r"logins.ip matches '\bберёз\w+'", "😀 две берёзы, да", "берёзы"),
        ("fold(logins.ip) contains 'strasse e'", "  Ｄie  Straße \u200bÉ!", "Straße \\u200bÉ"),
        ("has_word(logins.ip, ['ass', 'zzz'])", "class, ASS", "ASS"),
        ("lower(logins.ip) ends_with 'ab'", "AB İ AB", "AB"),
        ("links_outside(logins.ip, 'a.com')", "http://a.com/a http://A.co/x", "A.co"),
        ("links_to(logins.ip, 'bit.ly')", "http://rabbit.lyrics.example/ BIT.ly/x", "BIT.ly"),
        ("links_to(logins.ip, 'bit.ly')", "rabbit.ly or Bit\\.ly", "Bit\\.ly"),
        ("has_word(logins.ip, 'ass')", "class_ASS_1", "ASS"),
        ("in_domain(logins.ip, 'a.example')", "a.example@A.example", "A.example"),
        ("has_lookalike(logins.ip, 'ass')", "first class, you 4ss", None),
        ("sum(if(logins.ip contains 'scam', 1, 0)) >= 1", "a scam", "scam"),
        ("not all(logins.ip == 'x')", "y", None),
    ],
)
def test_a_mark_falls_on_the_text_as_it_was_written(visit, tmp_path, condition, content, marked):
    (tmp_path / "rows.json").write_text(json.dumps({"logins": [{"ip": "x"}, {"ip": content}]}))
    run = ("run", write_project(tmp_path, rules(condition)), "--evidence", tmp_path / "rows.json")
    page = visit(playbookc(*run, "-i", "account_id=a1", "--format=html").stdout)
    assert page.locator("[aria-label=logins] mark").all_inner_texts() == [marked] * bool(marked)
    assert page.locator("[aria-label=logins] .marked th").all_inner_texts() == ["2 matched"]


@pytest.mark.parametrize(
    "written",
    [
        "👩\u200d👩\u200d👧 ❤️\u200d🔥 👩🏽\u200d💻", "می\u200cخواهم", "क्\u200dष",
        "one\ntwo\r\n\tthree", "ไทย\u200bดี", "1\ufe0f\u20e3", "葛\U000e0100",
        "10\u00a0000\u202f€", "שלום\u200f!", "nice\ufeff", r"typed as \u202e",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    ],
)  # fmt: skip
def test_ordinary_text_is_shown_as_written(written):
    assert readable(written) == written


@pytest.mark.parametrize(
    "written",
    [
        "a\u202eb",
        "fr\u200bee",
        "fr\u200dee",
        "ｆ\u200cree",
        "a\u00adb",
        "a\u3164",
        "a\U000e0041",
        "a\x1b",
        "a\u200fb",
        "ca\ufe0fsino",
        "ca\u180bsino",
        "ca\U000e0100sino",
        "ש ca\u200esino",
        "赌\u200b场",
        "카\u200d지노",
    ],
)
def test_a_deceptive_character_gets_a_marker(written):
    assert readable(written).count('<span class="code-point"') == 1


def test_a_run_that_was_interrupted_says_so(visit, monkeypatch):
    decide, seen = Run.decide, []

    def interrupted(*arguments):
        if seen.append(1) or len(seen) > 1:
            raise KeyboardInterrupt
        return decide(*arguments)

    monkeypatch.setattr(Run, "decide", interrupted)
    cases = ROOT / "examples/cases/account_takeover.csv"
    done = playbookc("run", TAKEOVER, "--db", DATA, "--cases", cases, "--format=html", status=130)
    assert visit(done.stdout).inner_text("h1") == "1 case, cut short"


def golden(tmp_path, change):
    rows = map(json.loads, SPAM.with_name("comment_spam.golden.jsonl").read_text().splitlines())
    (tmp_path / "g.jsonl").write_text("".join(json.dumps(x) + "\n" for x in change(list(rows))))
    return "eval", SPAM, "--golden", tmp_path / "g.jsonl", "--report", tmp_path / "report.html"


def test_an_evaluation_has_true_totals_and_lists_every_wrong_case(visit, tmp_path):
    def all_wrong(rows):
        row = next(x for x in rows if x.get("replies") and x["expected"].get("route") == "auto")
        other = {"SPAM": "NOT_SPAM", "NOT_SPAM": "SPAM"}[row["expected"]["label"]]
        return [row | {"id": f"c{n}", "expected": {"label": other}} for n in range(260)]

    summary = as_json(*golden(tmp_path, all_wrong))
    assert len(summary["wrong_cases"]) == summary["wrong_automatic"] == 260
    shown, first = (
        text(visit((tmp_path / "report.html").read_text()), "#wrong"),
        summary["wrong_cases"][0],
    )
    assert "Showing 100 of 260" in shown and "--format json lists them all" in shown
    assert first["input"]["comment_id"] in shown and first["rationale"][:40] in shown


def test_an_evaluation_says_what_its_figures_rest_on(visit, tmp_path):
    command = golden(tmp_path, lambda rows: [{k: x[k] for k in x if k != "replies"} for x in rows])
    printed = playbookc(*command, "--limit", 9, "--min-accuracy", 0.1).stdout
    page = visit((tmp_path / "report.html").read_text())
    assert "of them only by the default label" in text(page, ".tiles")
    verdict = text(page, "#verdict")
    assert "passed, on part of the set" in verdict and "were left out" in verdict
    assert "only the default label" in printed and "were left out" in printed.splitlines()[0]
    assert "accuracy of at least 10.0%" in verdict


@pytest.mark.parametrize("width", [390, 1280])
def test_tables_keep_words_whole_and_show_no_backticks(visit, tmp_path, width):
    playbookc(
        *golden(tmp_path, lambda rows: [{k: x[k] for k in x if k != "replies"} for x in rows])
    )
    cases = ("--db", DATA, "--cases", ROOT / "examples/cases/comment_spam.csv")
    playbookc("backtest", SPAM, *cases, "--report", tmp_path / "backtest.html")
    pages = [(tmp_path / name).read_text() for name in ("report.html", "backtest.html")]
    for html in [*pages, playbookc("run", SPAM, *cases, "--format=html").stdout]:
        page = visit(html)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(BROKEN_WORDS) == [] and "`" not in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") == width
