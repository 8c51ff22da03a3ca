"""Four reviewers clear one queue at once: real Chromium, PostgreSQL and two replicas."""

import asyncio
import re
import shutil
import sqlite3

import pytest

from commands import as_json, give_up
from playbook_runtime import RecordedEvidence, Runner, open_audit
from projects import PLAYBOOK, compile_project
from tools.conftest import QUIET

pytestmark = [pytest.mark.slow, pytest.mark.long]

CASES, NAMES = 200, ("ana", "kim", "lee", "sam")
# Chromium need not build a new frame for each page.
THRIFTY = ["--disable-features=RenderDocument,BackForwardCache", "--disable-site-isolation-trials"]
# The page drives itself, as a click through Playwright costs several times what the service does.
READ_AND_ANSWER = """addEventListener("DOMContentLoaded", () => {
  if (!location.pathname.includes("/cases/")) return;
  sessionStorage[sessionStorage.length] = document.querySelector("main").textContent;
  document.querySelector("#note").value = "NAME";
  document.querySelector("button[value=ALLOW]").click();
})"""


async def work(browser, url, name, token, together):
    """Answer until no case is free, and return the accounts that were shown."""
    page = await browser.new_page(viewport={"width": 320, "height": 240})
    page.set_default_timeout(600_000)
    await page.add_init_script(READ_AND_ANSWER.replace("NAME", name))
    await page.goto(f"{url}/review")
    await page.get_by_label("Your token").fill(token)
    await page.get_by_role("button", name="Sign in").click()
    start = page.get_by_role("link", name="Start reviewing")
    await start.wait_for()
    await together.wait()
    async with page.expect_response(lambda it: it.status >= 400 or "free=none" in it.url) as last:
        await start.click()
    assert (await last.value).status == 200
    await page.wait_for_url(re.compile("free=none"))
    pages = await page.evaluate("Object.values(sessionStorage)")
    assert all("Held for you" in words for words in pages)
    assert sum("Saved: ALLOW" in words for words in pages) == len(pages) - 1
    return [re.search(r"account_id (a\d+)", words)[1] for words in pages]


async def work_together(urls, tokens):
    if (chromium := shutil.which("chromium")) is None:
        give_up("Chromium is not installed")
    try:
        from playwright.async_api import async_playwright
    except ImportError:
        give_up("Playwright is not installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET + THRIFTY)
        together = asyncio.Barrier(len(NAMES))
        shown = await asyncio.gather(
            *(work(browser, urls[at % 2], x, tokens[x], together) for at, x in enumerate(NAMES))
        )
    return dict(zip(NAMES, shown, strict=True))


def test_no_case_is_worked_twice_or_lost(start, tmp_path, postgres_server):
    import psycopg

    bundle, owner = compile_project(tmp_path), postgres_server.create_database()
    accounts = [f"a{number}" for number in range(CASES)]
    with open_audit(owner) as store:
        runner = Runner(bundle, RecordedEvidence({}), audit=store)
        for account in accounts:
            runner.run({"account_id": account}, session_id=account)
    with psycopg.connect(owner, autocommit=True) as database:
        database.execute("CREATE ROLE team LOGIN PASSWORD 'p'")
        database.execute("GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO team")
    made = {name: as_json("token", name, "--scope=review") for name in NAMES}
    (tmp_path / "playbookc.toml").write_text("".join(each["toml"] for each in made.values()))
    sqlite3.connect(tmp_path / "empty.db").executescript("CREATE TABLE t (x)").connection.close()
    audit, where = re.sub("//[^@]*@", "//team:p@", owner), tmp_path / PLAYBOOK
    urls = [start("--audit", audit, path=where, database=tmp_path / "empty.db").url for _ in "ab"]

    shown = asyncio.run(work_together(urls, {name: made[name]["token"] for name in NAMES}))

    assert sorted(account for own in shown.values() for account in own) == sorted(accounts)
    assert min(map(len, shown.values())) >= CASES // 10  # so they did work side by side
    stored = as_json("audit", "list", "--limit", CASES, "--audit", owner)["sessions"]
    answers = {x["session_id"]: [x["outcome"][k] for k in ("by", "note", "number")] for x in stored}
    assert answers == {account: [name, name, 1] for name, own in shown.items() for account in own}
    assert as_json("audit", "verify", "--audit", owner)["records"] == 2 * CASES
