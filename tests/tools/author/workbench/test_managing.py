"""An author changes rules' settings and lists' entries, and the files change no further."""

import shutil
from pathlib import Path

import pytest

from benches import choose, closed, go, late_answers, save, workbench
from commands import playbookc

pytestmark = pytest.mark.slow

POSTS = Path(__file__).parents[4] / "examples" / "events" / "posts"
HOSTILE = "<img src=x onerror=alert(1)>: #1"
THIRD_STRIKE = """\
    - rule_id: third_strike
      condition: scam_link and strikes >= 2
      outcome: SUSPEND

"""


def open_rule(page, name):
    page.get_by_role("main").get_by_text(name, exact=True).first.click()
    page.get_by_role("heading", name=name, exact=True).wait_for()


def test_rules_and_lists_are_managed(browser, tmp_path):
    from playwright.sync_api import expect

    folder = shutil.copytree(POSTS, tmp_path / "posts")
    playbook, domains = folder / "new_post.playbook.yaml", folder / "lists" / "scam_domains.txt"
    domains.write_bytes(b"# Invented\r\nprizes.example\r\nold.example\r\n")
    with open(folder / "new_post.tests.yaml", "a") as tests:
        tests.write("  - {name: names the rule, expect: {rule: third_strike}}\n")
    before = playbook.read_text()
    with workbench(browser, folder) as bench:
        page = bench.tab()
        open_rule(page, "third_strike")
        page.get_by_role("button", name="Off", exact=True).click()
        page.get_by_role("link", name="names the rule").wait_for()
        page.get_by_role("button", name="Undo").click()
        page.get_by_text("Live: it decides").wait_for()
        page.get_by_role("button", name="Delete", exact=True).click()
        expect(page.get_by_role("dialog")).to_contain_text("scams_are_never_published")
        page.get_by_role("button", name="Delete anyway").click()
        closed(page)

        open_rule(page, "looks_like_spam")
        choose(page, "Label", "REMOVE")
        page.get_by_label("Roll out to").fill("250")
        page.get_by_role("alert").filter(has_text="at most 100").wait_for()
        page.get_by_label("Roll out to").fill("25")
        page.get_by_text("Live for 25%").wait_for()
        page.get_by_label("Expires").fill("2099-01-31")
        page.get_by_text("From 2099-01-31").wait_for()
        page.get_by_text("More settings").click()
        page.get_by_label("Owner").fill(HOSTILE)
        page.get_by_role("button", name="Undo: Change owner").wait_for()
        page.get_by_label("Actions").fill("hide post, no")
        page.get_by_role("button", name="Undo: Change actions").wait_for()
        page.get_by_role("button", name="Shadow", exact=True).click()
        page.get_by_text("Shadow: it only reports").wait_for()
        with late_answers(page):  # a click is for the rule that the row still shows
            page.get_by_role("button", name="Move up", exact=True).click()
            page.locator(".rule-row", has_text="scam_link").click()
        page.get_by_role("button", name="Undo: Move").wait_for()
        page.get_by_role("heading", name="scam_link", exact=True).wait_for()

        go(page, "Lists")
        adding = page.get_by_label("Add an entry")
        adding.focus()
        with late_answers(page):  # one entry must not run into the next
            page.keyboard.type("a.example\nb.example\nc.exa")
        page.get_by_role("button", name="Remove b.example", exact=True).wait_for()
        page.keyboard.type("mple")
        page.get_by_role("button", name="Add", exact=True).click()
        expect(adding).to_have_value("")
        adding.fill("new.example\nprizes.example\nhttps://x.example/a")
        adding.press("Enter")
        page.get_by_text("Already in the list").wait_for()
        page.get_by_role("alert").filter(has_text="is not a domain").wait_for()
        page.get_by_role("button", name="Remove https://x.example/a", exact=True).click()
        expect(page.get_by_label("Search")).to_be_focused()
        page.get_by_label("Search").fill("OLD")
        expect(page.get_by_role("listitem")).to_have_count(1)
        page.get_by_role("button", name="Remove old.example", exact=True).click()
        page.get_by_text("No entry has that").wait_for()
        page.get_by_role("button", name="New list").click()
        expect(page.get_by_role("textbox", name="Name")).to_be_focused()
        page.get_by_role("textbox", name="Name").fill("odd")
        page.get_by_label("one on each line").fill(f"#ad\n007\nplain\n{HOSTILE}")
        page.get_by_role("button", name="Make the list").click()
        page.get_by_text("No rule uses it yet").wait_for()
        expect(page.get_by_role("listitem").last).to_contain_text(HOSTILE)
        save(page)

    rules = before[before.index("    - rule_id: scam_link") : before.index("\n\n  unmatched")]
    scam_link, spam = rules.split("\n\n")
    spam = spam.replace("HOLD", "REMOVE") + (
        "\n      rollout: {percent: 25, by: author}"
        "\n      expires: 2099-01-31"
        f'\n      owner: "{HOSTILE}"'
        '\n      actions: [hide post, "no"]'
        "\n      status: shadow"
    )
    expected = before.replace(THIRD_STRIKE + rules, f"{spam}\n\n{scam_link}")
    assert playbook.read_text() == expected.replace(".txt\n", ".txt\n  odd: lists/odd.txt\n")
    entries = "".join(f"{name}.example\r\n" for name in ("prizes", "a", "b", "c", "new"))
    assert domains.read_bytes().decode() == f"# Invented\r\n{entries}"
    assert (folder / "lists" / "odd.txt").read_text() == f"#ad\n007\nplain\n{HOSTILE}\n"
    playbookc("fmt", "--check", str(playbook))
