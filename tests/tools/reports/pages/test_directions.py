"""What users wrote reads as they wrote it, wherever it stands, and moves nothing around it."""

import json

import pytest

from commands import playbookc
from playbook_runtime.errors import visible
from playbookc.reports.pages.rendering import code, prose
from projects import write_project

pytestmark = pytest.mark.slow

WANT, FREE, GIFT, FAMILY = "می\u200cخواهم", "رایگان", "هدیه", "👩\u200d👩\u200d👧"
# Where each word starts on the screen, the first time that it stands in an element.
LEFT_EDGES = """(element, words) => words.map(word => {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (!walker.nextNode().data.includes(word));
  const range = new Range(), node = walker.currentNode, at = node.data.indexOf(word);
  range.setStart(node, at), range.setEnd(node, at + word.length);
  return range.getBoundingClientRect().left;
})"""


def runs_left_to_right(element, *words):
    edges = element.evaluate(LEFT_EDGES, words)
    return edges == sorted(set(edges))


def case_page(tmp_path, description):
    condition = f"logins.ip in ['{WANT}', '{FREE}', '77']"
    rule = {"rule_id": "r", "condition": condition, "outcome": "REMOVE", "description": description}
    playbook = write_project(tmp_path, {"decision_logic": {"hard_rules": [rule]}})
    (tmp_path / "rows.json").write_text(json.dumps({"logins": [{"ip": WANT}]}))
    given = ("--evidence", tmp_path / "rows.json", "-i", "account_id=a1")
    return playbookc("run", playbook, *given, "--format=html").stdout


def test_a_description_and_a_condition_read_as_written(visit, tmp_path):
    page = visit(case_page(tmp_path, f"{GIFT} {WANT} PayPal {FREE} {FAMILY}"))
    assert "\\u" not in page.inner_text("main") and "printed" not in page.content()
    description = page.get_by_text("PayPal").first
    assert runs_left_to_right(description, FAMILY, FREE, "PayPal", WANT, GIFT)
    condition = page.locator(".condition").first
    assert runs_left_to_right(condition, "logins.ip", WANT, FREE, "77", "]")


def test_a_deceptive_character_in_a_description_gets_a_marker(visit, tmp_path):
    page = visit(case_page(tmp_path, "fr\u200cee \u202egift <printed>&amp;</printed>"))
    assert page.locator(".code-point").all_inner_texts() == ["\\u200c", "\\u202e"]
    assert "<printed>&amp;</printed>" in page.inner_text("main")


@pytest.mark.parametrize(
    ("html", "words"),
    [
        (code(f"count(x.a == '{FREE}') > 3"), ["count", FREE, ">", "3"]),
        (code(f"x.{GIFT} < 25"), ["x.", GIFT, "<", "25"]),
        (prose(f"the target is met for {FREE}: 95% of cases"), ["for", FREE, "95", "cases"]),
        (prose(f"no label `{GIFT} {WANT}` in 12 rows"), ["label", WANT, GIFT, "12"]),
    ],
)
def test_a_right_to_left_word_moves_nothing_around_it(visit, html, words):
    page = visit(f"<p>{html}</p>".encode("ascii", "xmlcharrefreplace").decode())
    assert runs_left_to_right(page.locator("p"), *words)


def test_a_message_keeps_the_joiners_that_spell_a_word():
    assert visible(f"{WANT} {FAMILY} fr\u200cee \u202e") == rf"{WANT} {FAMILY} fr\u200cee \u202e"
