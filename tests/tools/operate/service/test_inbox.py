"""The review inbox, in headless Chromium."""

import hashlib
import html
import re
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from commands import as_json, edit, eventually, playbookc
from playbook_runtime import RecordedEvidence, Runner, open_audit
from playbook_runtime.adapters.databases.audit.tables import SIGN_INS
from projects import PLAYBOOK, compile_project

pytestmark = pytest.mark.slow

HOSTILE = '"></textarea><script>alert(1)</script><img src=x onerror=alert(2)>{{ 7 * 7 }}&amp;'
PLAIN = {
    "input_context": [{"field_name": "account_id", "field_type": "string"}],
    "labels": [
        {"label_id": "REMOVE", "description": "Clear abuse.", "severity": "CRITICAL"},
        {"label_id": "ASK", "description": "Ask a lead.", "severity": "MEDIUM", "review": True},
        {"label_id": "ALLOW", "description": "Nothing wrong.", "severity": "INFO"},
    ],
}
HTML = {"Accept": "text/html"}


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

    def serve(*names, settings="", options=()):
        made = {name: as_json("token", name, "--scope=review") for name in names}
        (tmp_path / "playbookc.toml").write_text(
            settings + "".join(each["toml"] for each in made.values())
        )
        server = start(
            "--audit", audit, *options, path=tmp_path / PLAYBOOK, database=tmp_path / "empty.db"
        )
        server.tokens = {name: each["token"] for name, each in made.items()}
        server.outcomes = lambda name: as_json("audit", "show", name, "--audit", audit)["outcomes"]
        server.audit, server.bundle = audit, bundle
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
        # Time stands still for the short cuts, so that a slow machine is no slow reviewer.
        page.add_init_script("window.passed = 0; performance.now = () => window.passed")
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


def look(page):
    """Let a second pass, as it does for a person who reads the page."""
    page.evaluate("new Promise(requestAnimationFrame).then(() => { window.passed += 1000 })")


def answer(page, key):
    look(page)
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


def as_reviewer(server, name):
    """Return a function that sends a form, or else gets a page, and follows redirects."""
    headers = {"Authorization": f"Bearer {server.tokens[name]}"}
    server.get("/review")  # for a cookie

    def send(path, **form):
        key = hashlib.sha256(f"form {server.cookies['playbookc_review']}".encode()).hexdigest()
        method, data = ("POST", {"key": key} | form) if form else ("GET", None)
        page = server.request(
            method, f"/review{path}", data=data, headers=headers, follow_redirects=True
        )
        page.words = " ".join(
            re.sub("<[^>]*>", "", page.text.split("<main>")[1].split("<script>")[0]).split()
        )
        return page

    send.headers = headers
    return send


@contextmanager
def locked(server):
    with closing(sqlite3.connect(server.audit, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def test_who_is_given_which_case(desk):
    server = desk("kim", "lee", settings='hold = "2h"\n')
    kim, lee = as_reviewer(server, "kim"), as_reviewer(server, "lee")
    for path in ("/review/next", "/review/cases/4"):
        server.head(path, headers=kim.headers)
        for unseen in ({"Sec-Purpose": "prefetch"}, {"Sec-Fetch-Dest": "image"}):
            server.get(path, headers=kim.headers | unseen)
    assert "All 3 Held 0 Escalated 0" in lee("").words

    first = kim("/next")
    assert (first.url.path, lee("/next").url.path) == ("/review/cases/4", "/review/cases/2")
    assert 7100 < int(re.search(r'data-lasts="(\d+)"', first.text)[1]) <= 7200
    assert "Escalates: the case stays for someone else" in first.words
    after = kim("/cases/4", label="ASK", note="is it a test account?", seen=0)
    assert "Saved: ASK for case 4. It is escalated, and stays in the inbox" in after.words
    assert after.url.path == "/review/cases/1"
    assert "Saved" not in lee("?saved=4").words
    escalated = lee("?show=escalated").words
    assert "All 3 Held 2 Escalated 1" in escalated and "Case 2" not in escalated
    assert "Escalated by kimis it a test account?" in escalated

    # It is more severe than the case that lee was on, and so comes next.
    passed_on = lee("/cases/2", label="ALLOW", seen=0)
    assert "kim escalated this case" in passed_on.words and "a test account?" in passed_on.words
    assert "1 case to review" in lee("/cases/4", label="REMOVE", seen=1).words
    kim("/sign-out", sure="")
    settings = server.audit.with_name("playbookc.toml")
    edit(settings, '"2h"', '"1s"')
    server.reload()
    assert lee("/next").url.path == "/review/cases/1"
    eventually(lambda: "Held 0" in kim("").words)

    # An emoji is one character, and so is a line's end.
    note = "\U0001f600\r\n" * 4999 + "ab"
    refused = lee("/cases/1", label="ALLOW", note=note + "c", seen=0)
    assert refused.status_code == 422 and "it may have 10,000 characters" in refused.words
    assert (
        note + "c" in html.unescape(refused.text)
        and "maxlength" not in refused.text.split("<script>")[0]
    )
    assert "shorten the note" in lee("/cases/1", label="ALLOW", note=note * 20).words
    assert "Nothing to review" in lee("/cases/1", label="ALLOW", note=note, seen=0).words
    assert [len(each["note"]) for each in server.outcomes("recent")] == [10_000]

    assert server.get("/", headers=HTML).headers["location"] == "/review"
    assert server.get("/review/sign-in", headers=HTML).headers["location"] == "/review"
    for method, path in (("GET", "/review/nothing/here"), ("POST", "/review/next")):
        assert "no such page" in server.request(method, path, headers=HTML).text
        assert "no route" in server.request(method, path).json()["error"]["message"]
    assert server.get("/").json()["error"]["code"] == "unauthorized"


@pytest.mark.parametrize("given", ["10", '"soon"', '"0s"'])
def test_a_hold_that_is_no_length(tmp_path, given):
    compile_project(tmp_path, PLAIN, {"playbookc.toml": f"hold = {given}"})
    output = playbookc("check", tmp_path, status=2).output
    assert "`hold`" in output and 'a length of time, like "90s"' in output


def test_a_program_is_told_that_an_answer_escalates(desk):
    server = desk()
    assert server.get("/v1/sessions/old").json()["escalated"] is False
    for label, is_escalated in (("ASK", True), ("ALLOW", False)):
        recorded = server.post("/v1/sessions/old/outcome", json={"label": label}).json()
        session = server.get("/v1/sessions/old").json()
        assert recorded["escalated"] is session["escalated"] is is_escalated


def test_while_the_store_is_locked(desk, tab):
    server = desk(options=("--timeout", 4))
    page = tab(server, java_script_enabled=False)
    with locked(server):
        page.get_by_role("link", name="Start reviewing").click()
        assert "not held for you" in page.locator("#hold").inner_text()
        page.get_by_label("Your name").fill("kim")
        page.get_by_label("Note").fill(note := f"{HOSTILE}\nمرحبا")
        page.get_by_role("button", name="REMOVE").click()
        assert page.locator("h1").inner_text() == "Your answer may or may not be saved"
        sent = dict(
            page.locator("form [name]:not(button)").evaluate_all(
                "x => x.map(y => [y.name, y.value])"
            )
        )
        page.get_by_role("button", name="Check whether").click()
        assert "has not been saved so far" in page.get_by_role("alert").inner_text()
        assert page.get_by_label("Note").input_value() == note
        assert page.locator(".chosen b").inner_text() == "REMOVE"
    for more in ({}, {"check": ""}, {}):  # the first try may be saved at any moment now
        again = page.request.post(f"{server.url}/review/cases/4", form=sent | more)
        assert "Saved: <b>REMOVE</b>" in again.text()
    assert [(x["label"], x["note"]) for x in server.outcomes(HOSTILE)] == [("REMOVE", note)]


def test_a_role_with_no_right_to_holds_still_works_the_queue(start, tmp_path, postgres_server):
    import psycopg

    bundle, owner = compile_project(tmp_path, PLAIN), postgres_server.create_database()
    with open_audit(owner) as store:
        for name in "abc":
            Runner(bundle, RecordedEvidence({}), audit=store).run({"account_id": name})
    with psycopg.connect(owner, autocommit=True) as database:
        database.execute(
            "CREATE ROLE no_holds LOGIN PASSWORD 'p'; GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA "
            f"public TO no_holds; REVOKE ALL ON {SIGN_INS} FROM no_holds"
        )
    sqlite3.connect(tmp_path / "empty.db").executescript("CREATE TABLE t (x)").connection.close()
    audit = re.sub("//[^@]*@", "//no_holds:p@", owner)
    server = start("--audit", audit, path=tmp_path / PLAYBOOK, database=tmp_path / "empty.db")
    for step, reached in (("/next", 1), ("/cases/1/next", 2), ("/cases/2/next", 3)):
        page = server.get(f"/review{step}", follow_redirects=True)
        assert page.url.path == f"/review/cases/{reached}" and "not held for you" in page.text
    server.logged("hold was not written")


def test_one_press_gives_one_answer(desk, tab):
    server = desk()
    with open_audit(server.audit) as store:
        for name in "abc":
            Runner(server.bundle, RecordedEvidence({}), audit=store).run({"account_id": name})
    page = tab(server)
    keys = page.context.new_cdp_session(page)
    slow = {"latency": 300, "downloadThroughput": -1, "uploadThroughput": -1}
    keys.send("Network.enable")
    keys.send("Network.emulateNetworkConditions", {"offline": False} | slow)
    page.get_by_role("link", name="Start reviewing").click()
    page.get_by_label("Your name").fill("kim")

    def key(kind="keyDown", **more):
        event = {"type": kind, "modifiers": 1, "key": "1", "text": "1", "unmodifiedText": "1"}
        keys.send("Input.dispatchKeyEvent", event | more)

    def answered():
        page.wait_for_timeout(1200)
        page.wait_for_load_state()
        listed = server.get("/v1/sessions").json()["sessions"]
        return sum(each["outcome"] is not None for each in listed)

    with page.expect_navigation(wait_until="commit"):
        key(), key("keyUp"), key(), key("keyUp")
    key(), key("keyUp")  # and a third that lands on the next case
    assert answered() == 1

    look(page)
    with page.expect_navigation():
        key()
    look(page)  # a held key may wait long before it repeats
    for _ in range(5):
        key(autoRepeat=True)
    key("keyUp")
    assert answered() == 2

    with page.expect_navigation():
        page.get_by_role("button", name="REMOVE").click()
    look(page)
    page.get_by_role("button", name="REMOVE").hover()
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    assert answered() == 3

    for _ in range(2):  # but a click is taken as soon as it can be made
        with page.expect_navigation():
            page.get_by_role("button", name="ALLOW").click()
    assert answered() == 5


def test_sign_ins_in_several_tabs_and_one_that_ends(desk, browser):
    server = desk("kim")

    def sign_in(page, token=server.tokens["kim"]):
        page.get_by_label("Your token").fill(token)
        press(page, "Enter")

    with closing(browser.new_context()) as context:
        first, second = context.new_page(), context.new_page()
        first.goto(f"{server.url}/review/cases/1")
        second.goto(f"{server.url}/review/cases/2")
        sign_in(first), sign_in(second)
        with first.expect_navigation():
            first.get_by_role("button", name="ALLOW").click()
        assert "Saved: ALLOW" in first.get_by_role("status").inner_text()

        addresses, note = [], f"\nمرحبا {HOSTILE}"
        context.on("request", lambda it: addresses.append(it.url))
        for page in (first, second):
            page.get_by_label("Note").fill(note)
        assert second.get_by_label("Note").evaluate("it => it.matches(':dir(rtl)')")
        with closing(sqlite3.connect(server.audit)) as connection, connection:
            connection.execute(f"UPDATE {SIGN_INS} SET expires = 1 WHERE cookie != 'holds'")
        second.get_by_role("button", name="REMOVE").click()
        sign_in(second, "wrong"), sign_in(second)
        first.get_by_role("button", name="REMOVE").click()  # its form is from before that sign-in
        for page in (first, second):
            assert "not saved yet" in page.get_by_role("alert").inner_text()
            assert page.get_by_label("Note").input_value() == note
        assert server.outcomes("old") == []
        with second.expect_navigation():
            second.locator(".chosen").click()
        assert [(x["label"], x["note"]) for x in server.outcomes("old")] == [
            ("REMOVE", note.strip())
        ]
        assert not any("script" in address for address in addresses)

        first.get_by_label("Note").fill("\U0001f600" * 10_002)
        assert first.locator("#too-long").inner_text() == "The note is too long. Shorten it by 2."


def test_an_open_tab_does_not_go_stale_unnoticed(desk, tab):
    server = desk()
    page = tab(server)
    page.clock.install()
    page.reload()
    with open_audit(server.audit) as store:
        Runner(server.bundle, RecordedEvidence({}), audit=store).run({"account_id": "new"})
    with page.expect_navigation():
        page.clock.fast_forward("01:05")
    assert page.title() == "4 to review"
    page.get_by_role("link", name="Start reviewing").click()
    page.get_by_text("Held for you").wait_for()
    page.wait_for_load_state()
    page.clock.fast_forward("10:05")
    page.get_by_text("Your hold ended").wait_for()
    assert page.get_by_text("Held for you").is_hidden()
