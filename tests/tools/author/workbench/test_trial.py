"""An author tries cases in the browser, and keeps them as tests."""

import pytest
import yaml

from benches import closed, go, ready, save, workbench
from commands import edit
from playbookc.author.testing.running import run_tests
from tools.author.test_one_case import BY_ID, posts  # noqa: F401

pytestmark = pytest.mark.slow

HOSTILE = "cheap <img src=x onerror=alert(1)> `a`\n'b' \"c\": #d"


def test_a_pasted_text_and_a_past_case_become_tests(browser, posts, tmp_path_factory):  # noqa: F811
    from playwright.sync_api import expect

    def click(name):
        page.get_by_role("button", name=name, exact=True).click()

    def keep(name):
        click("Keep as a test")
        page.get_by_role("dialog").get_by_label("Name").fill(name)
        click("Add the test")
        page.keyboard.press("Escape")  # while it is being checked
        closed(page)

    # Outside the project, where nothing tells of a change, so only "Try again" tries again.
    data = posts.with_name("data").rename(tmp_path_factory.mktemp("outside") / "data")
    edit(posts.with_name("playbookc.toml"), '"data"', f'"{data}"')
    with workbench(browser, posts.parent) as bench:
        page = bench.tab("Try a case")
        decision = page.get_by_role("region", name="Decision")
        tests = page.get_by_role("region", name="Tests")
        page.get_by_label("body").fill(HOSTILE)
        page.get_by_label("reports").fill("many")
        click("Decide")
        beside = page.locator(".q-field", has=page.get_by_label("reports"))
        expect(beside).to_contain_text("should be a whole number")
        page.reload()
        ready(page)
        expect(page.get_by_label("body")).to_have_value(HOSTILE)
        page.get_by_label("reports").fill("")
        click("Decide")
        expect(decision).to_contain_text("The rule cheap decided")
        expect(page.frame_locator("iframe").locator("body")).to_contain_text("<img src=x")
        keep("a pasted text")
        expect(tests).to_contain_text("1 passed")

        page.get_by_role("tab", name="Past case").click()
        page.get_by_label("Id of a past case").fill("p2")
        click("Decide")
        expect(decision).to_contain_text("The known label is SPAM")
        keep("wrong today")
        expect(tests).to_contain_text("Expected label SPAM, but got FINE")

        posts.write_text(BY_ID.replace("post.body", "post.bdy"))
        expect(tests).to_contain_text("The playbook has errors")
        expect(decision).to_be_hidden()
        assert "rule=pills" in tests.get_by_role("link", name="the error").get_attribute("href")
        posts.write_text(BY_ID.replace("['cheap']", "['cheap', 'hi']"))
        expect(decision).to_contain_text("Agrees with the known label")
        expect(tests).to_contain_text("2 passed")
        tests.get_by_text("Passed tests").click()
        click("Remove the test wrong today")
        expect(tests).to_contain_text("1 passed")

        gone = data.rename(data.with_name("gone"))
        click("Decide")
        expect(page.locator(".trial-answer").get_by_role("alert")).to_contain_text("data")
        expect(decision).to_be_hidden()
        gone.rename(data)
        click("Try again")
        expect(decision).to_be_visible()

        go(page, "Rules")
        page.goto(page.url.partition("?")[0] + "?rule=pills")
        ready(page)
        page.get_by_role("button").filter(has_text="cheap pills").click()
        case = page.get_by_role("dialog", name="Case")
        expect(case.frame_locator("iframe").locator("tr.marked mark")).to_have_text("pills")
        click("Keep as a test")
        page.get_by_role("dialog").get_by_label("Name").fill("a match")
        click("Add the test")
        expect(page.get_by_role("dialog", name="Keep as a test")).to_be_hidden()
        case.get_by_role("button", name="Close").click()
        closed(page)
        save(page)

    saved = yaml.safe_load(posts.with_name("posts.tests.yaml").read_text())["tests"]
    assert [(x["name"], x["evidence"]["post"][0]["body"]) for x in saved] == [
        ("a pasted text", HOSTILE),
        ("a match", "cheap pills"),
    ]
    assert run_tests([posts]).passed
    assert not posts.with_name("audit.db").exists()
