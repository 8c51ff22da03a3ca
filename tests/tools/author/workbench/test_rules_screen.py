"""An author writes rules and mends files, in a browser."""

import re

import pytest
import yaml

from benches import closed, go, late_answers, ready, save, workbench

pytestmark = pytest.mark.slow

PLAYBOOK = """\
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: text, description: "What <img src=x onerror=alert(1)> was written."}
  - {field_name: links, field_type: integer}
labels: [{label_id: ALLOW}, {label_id: REMOVE}]
decision_logic:
  default_label: ALLOW
  unmatched: default
  hard_rules:
    # Links come first.
    - rule_id: many_links
      condition: input.links > 2  # three is many
      outcome: REMOVE
"""
TESTS = "tests:\n  - {name: t, input: {text: a, links: 9}, expect: {rule: many_links}}\n"
CASES = "text,links,expected_label\nfree,5,REMOVE\nhi,0,ALLOW\nyo,3,ALLOW\n"


def test_writing_rules_and_mending_files(browser, tmp_path):
    from playwright.sync_api import expect

    path, tests = tmp_path / "posts.playbook.yaml", tmp_path / "posts.tests.yaml"
    path.write_bytes(PLAYBOOK.replace("\n", "\r\n").encode())
    tests.write_text(TESTS)
    (tmp_path / "cases.csv").write_text(CASES)
    (tmp_path / "playbookc.toml").write_text('cases = "cases.csv"\n')
    with workbench(browser, tmp_path) as bench:
        page = bench.tab()
        keys, rows = page.keyboard, page.locator(".rule-row")
        editor = page.get_by_role("textbox", name="Condition")
        problems = page.get_by_role("region", name="Problems", exact=True)
        expect(rows).to_contain_text(["REMOVE · 2 matches · 50.0% right"])

        # A new rule, with completion, and then a mistake after an emoji, typed with no pause.
        (new := page.get_by_role("button", name="New rule")).press("Enter")
        page.get_by_label("Name", exact=True).press("Escape")
        closed(page)
        expect(new).to_be_focused()
        new.click()
        page.get_by_label("Name", exact=True).fill("many_links")
        keys.press("Enter")
        page.get_by_text("There is already a rule called").wait_for()
        page.get_by_label("Name", exact=True).fill("words")
        keys.press("Enter")
        closed(page)
        expect(editor).to_be_focused()
        keys.type("tex")
        expect(page.locator(".cm-completionInfo")).to_contain_text("<img src=x")
        page.get_by_role("option", name="input.text").click()
        keys.type(" contains '😀: #1' and input.linsk > 7")
        expect(editor.locator(".at-bad")).to_have_text("linsk")
        expect(rows.last).to_contain_text("Has an error")
        keys.type(" an")
        page.reload()
        ready(page)
        expect(editor).to_have_text("input.text contains '😀: #1' and input.linsk > 7 an")
        editor.click()
        for key in ("Control+End", *["Backspace"] * 3):
            keys.press(key)
        problems.get_by_role("button", name="Change to links").click()
        condition = "input.text contains '😀: #1' and input.links > 7"
        expect(editor).to_have_text(condition)

        # A word is described even if its underline goes while the pointer rests on it.
        for key in ("Control+End", *["ArrowLeft"] * len("s > 7"), "9"):
            editor.press(key)
        expect(editor.locator(".at-bad")).to_have_text("link9s")
        with late_answers(page):
            keys.press("Backspace")
            editor.get_by_text("links").hover()
        expect(page.locator(".cm-tooltip-hover")).to_contain_text("input.links")
        editor.press("Tab")
        expect(editor).not_to_be_focused()

        # The prover finds that the first rule hides it, until it is moved up.
        expect(problems).to_contain_text("many_links always matches first")
        page.get_by_role("button", name="Live", exact=True).click()
        rows.last.press("Alt+ArrowUp")
        expect(rows.first).to_contain_text("words")
        expect(rows.first).to_be_focused()
        expect(problems).to_have_text("")
        keys.press("ArrowDown")
        expect(editor).to_have_text("input.links > 2")
        page.get_by_role("button", name="Rename").click()
        page.get_by_label("Name", exact=True).fill("linky")
        keys.press("Enter")
        expect(page).to_have_url(re.compile("rule=linky"))
        closed(page)
        save(page)
        assert yaml.safe_load(path.read_bytes())["decision_logic"]["hard_rules"] == [
            {"rule_id": "words", "condition": condition, "outcome": "REMOVE"},
            {"rule_id": "linky", "condition": "input.links > 2", "outcome": "REMOVE"},
        ]
        assert tests.read_text() == TESTS.replace("many_links", "linky")
        saved = path.read_bytes()
        assert saved.count(b"\n") == saved.count(b"\r\n")

        # The list of fields puts one at the cursor, and Undo and the disk both show in the editor.
        editor.press("Control+End")
        keys.type(" and")
        page.get_by_role("button", name="Fields and functions").click()
        page.get_by_role("button", name="length(text)").click()
        closed(page)
        expect(editor).to_be_focused()
        keys.type("1")
        expect(editor).to_have_text("input.links > 2 and length(1)")
        page.get_by_role("button", name="Undo").click()
        expect(editor).to_have_text("input.links > 2")
        path.write_bytes(saved := saved.replace(b"> 2", b"> 3"))
        expect(editor).to_have_text("input.links > 3")

        # Another tab breaks the file and mends it.
        other = bench.tab("Files")
        whole = other.get_by_role("textbox", name="Text of the file")
        whole.press("Control+End")
        other.keyboard.insert_text("]")
        page.get_by_role("link", name=re.compile(r"Line \d+ of posts")).click()
        here = page.get_by_role("textbox", name="Text of the file")
        expect(here).to_be_focused()
        keys.press("Delete")
        keys.insert_text("definitons:\n  few: input.links < 2\n")
        problems.get_by_role("button", name="Change to definitions").click()
        expect(whole).to_contain_text("definitions:")
        save(page)
        assert path.read_bytes() == saved + b"definitions:\r\n  few: input.links < 2\r\n"
        page.get_by_role("link", name="playbookc.toml").click()
        expect(here).to_have_attribute("aria-readonly", "true")
        expect(page).to_have_url(re.compile("playbookc.toml"))
        page.goto(page.url.replace("playbookc.toml", "../outside.txt"))
        page.get_by_text("This project has no file").wait_for()
        ready(page)
        go(page, "Rules")
        expect(rows).to_have_count(2)
