"""An author reviews a change and saves it, and nothing is lost on the way."""

import os
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from benches import closed, go, late_answers, ready, save, workbench
from payment_project import PLAYBOOK, SHADOW, commit, make_project

pytestmark = pytest.mark.slow

HOSTILE = "# <img src=x onerror=alert(1)>\n"


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def editor(page):
    return page.get_by_role("textbox", name="Text of the file")


def type_at_the_end(page, keys):
    editor(page).press("Control+End")
    page.keyboard.type(keys)


def test_two_tabs_an_edit_on_disk_a_reload_and_a_restart(browser, tmp_path):
    path = make_project(tmp_path)

    def write(text):
        path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        return path.read_bytes()

    write(PLAYBOOK)
    with workbench(browser, tmp_path) as bench:
        page, other = bench.tab("Files"), bench.tab("Files")
        write(text := PLAYBOOK.replace("1.0.0", "1.1.0"))
        expect(editor(page)).to_contain_text("1.1.0")
        type_at_the_end(page, "# mine")
        expect(editor(other)).to_contain_text("# mine")
        other.close()
        page.reload()
        ready(page)
        expect(editor(page)).to_contain_text("# mine")
        bench.process.kill()
        expect(page.get_by_text("The workbench has stopped")).to_be_visible()

    theirs = write(text := HOSTILE + text)
    with workbench(browser, tmp_path) as bench:
        page = bench.tab("Files")
        expect(page.get_by_text("has changed on disk. Your changes are kept")).to_be_visible()
        click(page, "Save")
        expect(page.get_by_role("dialog")).to_contain_text(HOSTILE.strip())
        assert path.read_bytes() == theirs
        click(page, "Combine both")
        closed(page)
        expect(editor(page)).to_contain_text("onerror")
        type_at_the_end(page, ", to the last key")
        page.keyboard.press("Control+s")
        expect(page.get_by_text("All saved")).to_be_visible()
        saved = path.read_bytes()
        assert saved == theirs + b"# mine, to the last key"

        page.keyboard.type("\nmystery: 1")  # the focus is still in the editor
        expect(page.get_by_role("link", name="1 error")).to_be_visible()
        click(page, "Save")
        click(page, "Keep editing")
        closed(page)
        assert path.read_bytes() == saved
        path.unlink()
        click(page, "Compare")
        expect(page.get_by_role("dialog")).to_contain_text("was deleted")
        click(page, "Keep mine")
        closed(page)
        click(page, "Save")
        click(page, "Save anyway")
        expect(page.get_by_text("All saved")).to_be_visible()
        assert path.read_bytes().endswith(b"last key\r\nmystery: 1")


def test_a_change_is_reviewed_made_live_discarded_brought_back_and_saved(browser, tmp_path):
    path = make_project(tmp_path)
    commit(tmp_path)
    path.write_text(SHADOW)
    with workbench(browser, tmp_path) as bench:
        page = bench.tab("Review and save")
        verdict = page.locator(".ship-verdict")
        expect(verdict).to_contain_text("only shadow rules differ")
        expect(verdict).to_contain_text("Compared with the last commit")
        click(page, "Make it live: middling")
        expect(verdict).to_contain_text("A trade-off: 2 fixed, 1 broken")
        expect(page.get_by_role("region", name="Guarantees")).to_contain_text("Proved")
        expect(page.locator(".diff .removed")).to_contain_text("status: shadow")
        click(page, "Open case 9")
        expect(page.get_by_role("dialog")).to_contain_text("The known label is ALLOW")
        click(page, "Close")
        closed(page)
        click(page, "Full backtest")
        expect(page.frame_locator("[title=Backtest]").locator("#verdict")).to_contain_text(
            "2 fixed"
        )
        page.get_by_role("dialog", name="Full backtest").get_by_role("button", name="Close").click()
        closed(page)
        click(page, "Discard")
        click(page, "Discard them")
        closed(page)
        expect(page.get_by_text("All saved")).to_be_visible()
        click(page, "Undo: Discard the changes")
        expect(page.get_by_text("Unsaved changes", exact=True)).to_be_visible()
        assert path.read_text() == SHADOW
        save(page)
        assert path.read_text() == SHADOW.replace(", status: shadow", "")

        go(page, "Files")
        type_at_the_end(page, "")
        page.keyboard.insert_text("  - {guarantee_id: all, when: input.amount > 5, label: BLOCK}")
        click(page, "Save")
        expect(page.get_by_role("dialog")).to_contain_text("guarantee all does not hold")
        assert "amount > 5," not in path.read_text()


def test_a_date_that_does_not_exist_does_not_take_away_a_rules_expiry(browser, tmp_path):
    path = make_project(tmp_path)
    expiring = PLAYBOOK.partition("guarantees")[0].replace(
        "outcome: BLOCK", "outcome: BLOCK\n      expires: 2099-03-31"
    )
    path.write_text(expiring)
    with workbench(browser, tmp_path) as bench:
        page = bench.tab()
        expires = page.get_by_label("Expires")
        expires.press("ArrowDown")  # to the 31st of February
        expires.blur()
        expect(page.get_by_text("no such date")).to_be_visible()
        expect(expires).to_have_value("2099-03-31")
        expect(page.get_by_text("All saved")).to_be_visible()

        # The old date is put back too late, when another has been typed.
        with late_answers(page):
            expires.press("ArrowDown")
            expires.blur()
            expires.fill("2099-05-01")
        expect(page.get_by_text("From 2099-05-01")).to_be_visible()
        expect(expires).to_have_value("2099-05-01")

        expires.fill("")
        page.keyboard.press("Control+s")
        expect(page.get_by_text("From 2099")).to_have_count(0)
        expect(page.get_by_text("All saved")).to_be_visible()
        assert "expires" not in path.read_text()


def test_the_verdict_follows_the_data(browser, tmp_path):
    (project := tmp_path / "project").mkdir()
    path, database = make_project(project), tmp_path / "past.sqlite"
    (project / "playbookc.toml").write_text(f'database = "sqlite:///{database}"\ncases = "past"\n')

    def run(statement):
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(statement)

    run("CREATE TABLE past (amount INTEGER, expected_label TEXT)")
    run("INSERT INTO past VALUES (70, 'BLOCK'), (10, 'ALLOW')")
    commit(project)
    path.write_text(PLAYBOOK.replace("95", "65"))
    with workbench(browser, project) as bench:
        page = bench.tab("Review and save")
        verdict = page.locator(".ship-verdict")
        expect(verdict).to_contain_text("Better: 1 fixed, 0 broken")
        run("UPDATE past SET expected_label = 'ALLOW'")
        page.reload()
        ready(page)
        expect(verdict).to_contain_text("Worse: 0 fixed, 1 broken")

        # As with a server, nothing tells of this change.
        before = database.stat()
        run("UPDATE past SET expected_label = 'BLOCK' WHERE amount = 70")
        os.utime(database, ns=(before.st_atime_ns, before.st_mtime_ns))
        click(page, "Reload the cases")
        expect(verdict).to_contain_text("Better: 1 fixed, 0 broken")

        dead = "    - {rule_id: dead, condition: input.amount > 99, outcome: ALLOW}\n  unmatched:"
        path.write_text(path.read_text().replace("  unmatched:", dead))
        expect(verdict).to_contain_text("0 broken; but it has 1 warning")
        expect(page.get_by_role("link", name="1 warning")).to_be_visible()
        expect(page.get_by_role("region", name="Warnings")).to_contain_text("dead")
