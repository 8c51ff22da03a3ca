"""The cases beside a rule, and the Fields screen, with hostile evidence and an outage."""

import pytest

from benches import closed, go, save, workbench
from commands import edit
from posts import SCHEMA, Posts

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script> {{ alert(3) }} free"
AUTHORS = "INSERT INTO authors SELECT 'a' || n, $${}$$, n FROM generate_series(0, 7) AS n"


def test_an_author_follows_a_rule_through_its_cases(browser, tmp_path, postgres_server):
    from playwright.sync_api import expect

    posts = Posts(tmp_path)
    for row, text in enumerate([MARKUP, "free \u202egnp.exe", "x " * 40_000 + "free"]):
        posts.rows[row][3:] = 99, text, "OK"
    posts.write_cases()
    url = postgres_server.create_database(SCHEMA + AUTHORS.format("<b>{{ 6 * 7 }}</b>"))
    edit(tmp_path / "playbookc.toml", '"data"', f'"{url}"')
    condition = "has_word(input.text, 'free') and author.age >= 0"
    posts.write(condition, baseline_catalog_refs=["author@1.0.0"])
    valid = [row for row in posts.rows if row[3] != "many"]
    free = [row for row in valid if {"free", "FREE!"} & set(row[4].split())]
    wrong = [row for row in free if row[5] == "OK"]

    with workbench(browser, tmp_path) as bench:
        page = bench.tab()
        panel = page.get_by_role("region", name="Past cases")
        cases, editor = panel.locator(".case"), page.get_by_role("textbox", name="Condition")

        def shows(hits):
            expect(panel.locator("[aria-busy=false] .value").first).to_have_text(str(hits))

        def write(condition):
            editor.press("Control+a")
            page.keyboard.insert_text(condition)

        shows(len(free))
        expect(panel.get_by_role("list", name="Warnings")).to_contain_text("1 case cannot be read")
        panel.get_by_role("button", name=f"Wrong {len(wrong)}").click()
        expect(panel).to_contain_text(f"1–10 of {len(wrong)}")
        expect(cases.nth(0)).to_contain_text(MARKUP)
        expect(cases.nth(1).locator(".code-point")).to_have_count(1)
        for at in range(3):
            expect(cases.nth(at).locator("mark")).to_have_text("free")
        assert len(cases.nth(2).inner_text()) < 1000
        assert panel.locator("img, script").count() == 0

        panel.get_by_role("button", name="Next cases").click()
        expect(cases.first).to_contain_text(f"Case {wrong[10][0]}")
        cases.first.press("Enter")
        expect(page.get_by_role("dialog").get_by_role("button", name="Keep as a")).to_be_visible()
        page.keyboard.press("Escape")
        closed(page)

        write("input.scor > 80")
        expect(panel).to_contain_text("once the playbook has no errors")
        expect(panel.locator(".value:visible, .case:visible")).to_have_count(0)
        write("input.score > 80 and author.age >= 0")
        shows(high := sum(row[3] > 80 for row in valid))
        save(page)
        assert "input.score > 80 and author.age >= 0" in posts.path.read_text()

        postgres_server.stop()
        try:
            panel.get_by_role("button", name="Reload the cases").click()
            expect(panel.get_by_role("alert")).to_contain_text("The cases cannot be read")
            expect(panel.locator(".value:visible, .case:visible")).to_have_count(0)
            go(page, "Fields")
            expect(page.get_by_role("row", name="author.bio")).to_contain_text("text")
            page.get_by_role("button", name="Try again").wait_for()
        finally:
            postgres_server.start()
        page.get_by_role("button", name="Try again").click()
        expect(page.get_by_role("row", name="author.bio")).to_contain_text("<b>{{ 6 * 7 }}</b>")
        page.get_by_label("Search the fields").fill("whole age")
        expect(page.locator(".spelling")).to_have_text(["author.age"])

        go(page, "Rules")
        shows(high)
        del posts.rows[:3]
        posts.write_cases()
        shows(high - 3)
