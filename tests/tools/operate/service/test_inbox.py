"""The review inbox, in headless Chromium."""

import re
import sqlite3
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from commands import as_json
from playbook_runtime import RecordedEvidence, Runner, open_audit
from projects import PLAYBOOK, compile_project

pytestmark = pytest.mark.slow

HOSTILE = '"></textarea><script>alert(1)</script><img src=x onerror=alert(2)>{{ 7 * 7 }}&amp;'
PLAIN = {"input_context": [{"field_name": "account_id", "field_type": "string"}]}


@pytest.fixture
def desk(start, tmp_path):
    """Returns a function that serves four cases, three of them pending, to these reviewers."""
    bundle, audit = compile_project(tmp_path, PLAIN), tmp_path / "audit.db"
    cases = [
        ("recent", 1, {}),
        ("old", 50, {}),
        ("automatic", 99, {"logins": [{"failed": 12}]}),
        # The rule that could not be decided would remove the account, so this is the most severe.
        (
            HOSTILE,
            0,
            {"logins": {"error": HOSTILE}, "reports": [{"reason": HOSTILE + "\u202e" + "W" * 300}]},
        ),
    ]
    with open_audit(audit) as store:
        for name, hours, rows in cases:
            runner = Runner(bundle, RecordedEvidence(rows), audit=store)
            runner.run({"account_id": name}, datetime.now(UTC) - timedelta(hours=hours), name)

    def serve(*names):
        made = {name: as_json("token", name, "--scope=review") for name in names}
        (tmp_path / "playbookc.toml").write_text("".join(each["toml"] for each in made.values()))
        server = start("--audit", audit, path=tmp_path / PLAYBOOK, database=tmp_path / "empty.db")
        server.tokens = {name: each["token"] for name, each in made.items()}
        server.outcomes = lambda name: as_json("audit", "show", name, "--audit", audit)["outcomes"]
        return server

    sqlite3.connect(tmp_path / "empty.db").executescript("CREATE TABLE t (x)").connection.close()
    return serve


@pytest.fixture
def tab(browser):
    """Opens a page with cookies of its own. A dialog, or a request for anything else, fails."""
    events, pages = [], []

    def open_tab(server, name=None, **options):
        pages.append(page := browser.new_page(**options))
        page.on("dialog", lambda it: (events.append(it.message), it.dismiss()))
        page.on("request", lambda it: it.resource_type == "document" or events.append(it.url))
        page.on("console", lambda it: "Content Security" in it.text and events.append(it.text))
        page.goto(f"{server.url}/review")
        if name is not None:
            page.get_by_label("Your token").fill(server.tokens[name])
            press(page, "Enter")
        return page

    yield open_tab
    for page in pages:
        page.close()
    assert events == []


def press(page, key):
    with page.expect_navigation():
        access_key(page, key[-1]) if key.startswith("Alt+") else page.keyboard.press(key)


def access_key(page, key):
    # Playwright's own Alt+KEY leaves out the character, which is what a browser goes by.
    event = {"type": "keyDown", "modifiers": 1, "key": key, "text": key, "unmodifiedText": key}
    page.context.new_cdp_session(page).send("Input.dispatchKeyEvent", event)


def answer(page, key):
    """Press an answer's key as a person would, who has first looked at the page."""
    page.wait_for_timeout(750)
    press(page, key)


def test_working_through_the_inbox_by_keyboard(desk, tab):
    server = desk("kim", "lee")
    kim, lee = tab(server, "kim"), tab(server, "lee")
    links = kim.locator("tbody th a").all_inner_texts()
    assert links == ["sign_in_triage"] + [f"account_id {x}" for x in (HOSTILE, "old", "recent")]
    assert kim.locator(".queue .pill").all_inner_texts() == ["May be critical", "Info", "Info"]
    [cookie] = kim.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Lax", "/review")
    assert server.tokens["kim"] not in cookie["value"]

    kim.wait_for_selector("a:focus")
    press(kim, "Enter")
    assert "Held for you until" in kim.locator("#hold").inner_text()
    assert kim.locator("main").inner_text().count(HOSTILE) >= 3
    assert kim.locator("script, img").count() == 1
    lee.reload()
    assert "kim" in lee.locator(".queue tbody tr").first.inner_text()
    lee.goto(kim.url)
    assert "held by kim" in lee.locator("#hold").inner_text()

    access_key(kim, "n")
    kim.keyboard.insert_text(f"{HOSTILE}\nsecond line")
    kim.keyboard.press("Tab")
    press(kim, "Enter")
    assert "Saved: REMOVE" in kim.get_by_role("status").inner_text()
    assert "account_id old" in kim.locator("header").inner_text()

    lee.get_by_label("Note").fill(note := f"\n{HOSTILE} é")
    press(lee, "Alt+3")
    access_key(lee, "3")  # a second press must not supersede an answer that was never seen
    assert "kim has already answered REMOVE" in lee.get_by_role("alert").inner_text()
    assert HOSTILE in lee.locator("blockquote").inner_text()
    assert lee.get_by_label("Note").input_value() == note and len(server.outcomes(HOSTILE)) == 1
    answer(lee, "Alt+3")
    assert [(x["by"], x["label"], x["note"]) for x in server.outcomes(HOSTILE)] == [
        ("kim", "REMOVE", f"{HOSTILE}\nsecond line"),
        ("lee", "ALLOW", note.strip()),
    ]
    assert "account_id recent" in lee.locator("header").inner_text()
    kim.reload()
    assert kim.get_by_role("status").inner_text() == (
        "Saved: REMOVE for case 4. Since then, lee has changed it to ALLOW."
    )

    answer(kim, "Alt+s")
    assert kim.locator("h1").inner_text() == "2 cases to review"
    assert "No case was free for you" in kim.locator("header").inner_text()
    kim.get_by_role("button", name="Sign out").click()
    kim.get_by_label("Your token").wait_for()
    assert (
        server.get("/review", headers={"Cookie": f"{cookie['name']}={cookie['value']}"}).status_code
        == 401
    )


def test_on_a_phone_with_no_token(desk, tab):
    server = desk()
    page = tab(server, viewport={"width": 360, "height": 700}, is_mobile=True, has_touch=True)
    fits = "document.documentElement.scrollWidth <= 360"
    assert page.evaluate(fits)
    page.get_by_role("link", name="Start reviewing").tap()
    page.get_by_label("Your name").fill("Zoë")
    page.keyboard.press("Enter")  # this must not choose a label
    assert (
        page.evaluate(fits) and page.locator(".choices button").first.bounding_box()["height"] >= 44
    )
    page.get_by_role("button", name="ALLOW").tap()
    page.get_by_role("status").wait_for()
    assert page.get_by_label("Your name").input_value() == "Zoë"
    assert [(x["by"], x["label"]) for x in server.outcomes(HOSTILE)] == [("Zoë", "ALLOW")]


def test_forged_forms_and_wrong_tokens(desk):
    server = desk("kim")

    def key():
        return re.search('name="key" value="(\\w+)"', server.get("/review").text)[1]

    def sign_in(token):
        return server.post(
            "/review/sign-in", data={"key": key(), "token": token, "then": "//x.test"}
        )

    assert sign_in("wrong").status_code == 401
    planted, before = server.cookies["playbookc_review"], key()
    assert sign_in(server.tokens["kim"]).headers["location"] == "/review"
    assert server.cookies["playbookc_review"] != planted
    form = {"label": "ALLOW", "seen": 0}
    for more, headers in [
        ({}, {}),
        ({"key": before}, {}),
        ({"key": key()}, {"Origin": "http://127.0.0.1:1"}),
        ({"key": key()}, {"Origin": "null"}),
        ({"key": key()}, {"Sec-Fetch-Site": "same-site"}),
    ]:
        assert server.post("/review/cases/1", data=form | more, headers=headers).status_code == 403
    assert server.outcomes("recent") == []
    assert server.post("/review/cases/1", data=form | {"key": key()}).status_code == 303
    assert server.get("/v1/sessions").status_code == 401  # the cookie is for the pages alone
    assert [server.get(f"/review/cases/{x}").status_code for x in (5, "x", 10**30)] == [404] * 3
    behind_tls = httpx.get(
        f"{server.url}/review", headers={"X-Forwarded-Proto": "https"}, trust_env=False
    )
    assert (
        "Secure" in behind_tls.headers["set-cookie"]
        and behind_tls.headers["x-frame-options"] == "DENY"
    )
