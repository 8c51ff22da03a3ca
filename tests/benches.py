"""Starts `playbookc workbench`, and opens it in a browser."""

import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from urllib.parse import urlsplit

PATIENCE = 60_000  # milliseconds; a busy machine starts a worker slowly
_HOLD = """() => {
  const line = socket.io.engine.transport.ws, hear = line.onmessage, held = [];
  line.onmessage = (message) => held.push(message);
  return () => held.forEach((line.onmessage = hear));
}"""


class Workbench:
    def __init__(self, browser, folder, process):
        self.folder, self.process, self.faults = folder, process, []
        said = process.stdout.readline()
        assert said.startswith("Listening on "), said
        self.url = said.split()[-1]
        self.context = browser.new_context(viewport={"width": 1400, "height": 900})
        self.context.set_default_timeout(PATIENCE)

    def tab(self, screen=None):
        """Open a new tab. A dialog, a script's error or a request to elsewhere fails the test."""
        page, own = self.context.new_page(), urlsplit(self.url).netloc
        page.on("pageerror", lambda error: self.faults.append(error.message))
        page.on("dialog", lambda it: (self.faults.append(it.message), it.dismiss()))
        page.on(
            "request",
            lambda it: urlsplit(it.url).netloc in (own, "") or self.faults.append(it.url),
        )
        page.goto(self.url)
        ready(page)
        if screen:
            go(page, screen)
        return page


def ready(page):
    """Wait until a page that has just loaded can hear a click."""
    page.wait_for_function("window.did_handshake")


def go(page, screen):
    """Open a screen. Its address comes a moment after it is drawn."""
    link = page.get_by_role("navigation").get_by_role("link", name=screen)
    address = link.get_attribute("href").rpartition("/")[2]
    link.click()
    link.and_(page.locator("[aria-current]")).wait_for()
    page.wait_for_function("address => location.href.endsWith(address)", arg=address)


def closed(page):
    """Wait until no dialog or menu is left, since one that is closing still moves the focus."""
    page.wait_for_function("!document.querySelector('.q-dialog, .q-menu')")


def choose(page, field, option):
    page.get_by_role("combobox", name=field, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()
    closed(page)


def save(page):
    """Save. "All saved" means nothing until the page has heard that there is a change."""
    page.get_by_text("Unsaved changes", exact=True).wait_for()
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_text("All saved").wait_for()


@contextmanager
def late_answers(page):
    """Keep all that the server says from the page, until the block ends."""
    release = page.evaluate_handle(_HOLD)
    yield
    release.evaluate("release => release()")


@contextmanager
def workbench(browser, folder, env=None):
    """Yield a running workbench. Any traceback in its log fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE)
    command = [sys.executable, "-m", "playbookc", "workbench", str(folder), "--no-browser"]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=env
        ) as process,
    ):
        try:
            bench = Workbench(browser, folder, process)
            with bench.context:
                yield bench
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(30)
            log.seek(0)
            print(said := log.read())
        assert "Traceback" not in said
        assert bench.faults == []
