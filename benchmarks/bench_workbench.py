"""From a key in the workbench's editor to the checker's message on the page. The goal is 150 ms.

It needs Playwright, and Chromium on the PATH.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness import report, write_files
from playbookc.project.workspace import analyse_playbook
from workload import make_rules, playbook_files

ROUNDS = 40
RULES = 100
BASELINE = "the checker alone, median"
# Timed in the page, from the key's own event until the frame that shows the message.
WAIT = """(words) => {
  window.waited = new Promise((resolve) => {
    let pressed;
    addEventListener("keydown", (key) => (pressed = key.timeStamp), {once: true, capture: true});
    const faults = document.querySelector("[aria-label=Problems]");
    const observer = new MutationObserver(() => {
      if (!faults.textContent.includes(words)) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve((performance.now() - pressed) / 1000));
    });
    observer.observe(faults, {childList: true, subtree: true, characterData: true});
  });
}"""


def measure(page, path):
    """Type a name that nothing has, so that each letter gives a new message."""
    edits, checks, name = [], [], "q"
    text = path.read_text()
    for number in range(ROUNDS):
        key = "Backspace" if number % 20 >= 10 else "q"
        name = name + key if key == "q" else name[:-1]
        page.evaluate(WAIT, f"m{name}z")
        page.keyboard.press(key)
        edits.append(page.evaluate("window.waited"))
        page.wait_for_timeout(100)
        changed = text.replace("condition: ", f"condition: logins.m{name}z > 1 and ", 1)
        started = time.perf_counter()
        analyse_playbook(path, {path: changed}, "none")
        checks.append(time.perf_counter() - started)
    return edits, checks


def main():
    times, checks = {}, []
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = write_files(Path(folder), playbook_files(make_rules(RULES)))
        command = [sys.executable, "-m", "playbookc", "workbench", folder, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1400, "height": 900})
                page.goto(server.stdout.readline().split()[-1])
                page.get_by_role("textbox", name="Condition").press("Control+Home")
                page.keyboard.insert_text("logins.mqz > 1 and ")
                for screen in ("a condition", "the whole file"):
                    if screen == "the whole file":
                        page.get_by_role("navigation").get_by_role("link", name="Files").click()
                        page.get_by_role("button", name="Line ").click()
                        page.locator(".cm-editor.cm-focused").wait_for()
                    page.locator(".at-bad").click()
                    page.keyboard.press("Control+ArrowRight")
                    page.keyboard.press("ArrowLeft")
                    edits, alone = measure(page, path)
                    checks += alone
                    times[f"{screen}, median"] = statistics.median(edits)
                    times[f"{screen}, 95th centile"] = statistics.quantiles(edits, n=20)[-1]
            finally:
                server.terminate()
    times = {BASELINE: statistics.median(checks), **times}
    report(f"From a key to its message, with {RULES} rules", times, BASELINE)


if __name__ == "__main__":
    main()
