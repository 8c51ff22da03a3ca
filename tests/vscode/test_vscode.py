"""The extension in real VS Code: code-server on loopback, in Chromium."""

import json
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from tools.conftest import QUIET

FOLDER = os.environ.get("PLAYBOOKC_VSCODE")
PATIENCE = 60  # seconds

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not FOLDER, reason="opt-in: run `make test-vscode`"),
]

PLAYBOOK = """\
use_case_id: comments
version: 1.0.0
input_context:
  - {field_name: text}
labels: [{label_id: REMOVE}, {label_id: ALLOW}]
decision_logic:
  unmatched: default
  default_label: ALLOW
  hard_rules:
    - rule_id: begging
      outcome: REMOVE
      condition: has_word(input.text, ['gift'])"""
FILES = {
    "comments.playbook.yaml": PLAYBOOK,
    "appeals.playbook.yaml": PLAYBOOK.replace("comments", "appeals"),
    "comments.tests.yaml": """\
tests:
  - name: a gift
    input: {text: a gift}
    expect: {label: REMOVE}
  - name: a prize
    input: {text: a prize}
    expect: {label: REMOVE}
""",
    "cases.csv": "text,expected_label\nClaim your gift now,REMOVE\n"
    "<b>What a gift</b> she has,ALLOW\nA gift for you,\nGood song,ALLOW\n",
    "playbookc.toml": 'cases = "cases.csv"\n',
    # The program notes each start, so that the test knows what ran.
    "program": f'#!/bin/sh\necho "$1 $$" >> "$0.log"\n'
    f'exec {shlex.quote(sys.executable)} -m playbookc "$@"\n',
    ".vscode/settings.json": '{"playbookc.path": "./program"}',
}
SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "files.autoSave": "off",
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "remote.autoForwardPorts": False,
    "security.workspace.trust.banner": "never",
    "security.workspace.trust.startupPrompt": "always",
    "workbench.editor.enablePreview": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state[:1] not in (b"", b"Z")


class Code:
    """A window on a project."""

    def __init__(self, page, project):
        self.page, self.project = page, project

    def started(self, command):
        log = self.project / "program.log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [int(line.split()[1]) for line in lines if line.startswith(command)]

    def pick(self, typed):
        self.page.keyboard.press("Control+p")
        self.page.locator(".quick-input-box input").fill(typed)
        name = typed.removeprefix(">")
        # Not a click, as the rows move while the list fills.
        self.sees(".quick-input-list .monaco-list-row.focused", name)
        self.page.keyboard.press("Enter")

    def open(self, name):
        self.pick(name)
        self.sees(".tab.active", name)

    def sees(self, selector, text):
        # The editor draws each space as one that does not break.
        pattern = re.compile(r"\s+".join(map(re.escape, text.split())))
        found = self.page.locator(f"{selector}:visible", has_text=pattern).first
        found.wait_for()
        return found

    def lens(self, title):
        return self.sees(".codelens-decoration a", title)

    def type_at_end(self, text):
        self.page.locator(".editor-instance .view-lines").first.click(position={"x": 400, "y": 30})
        self.page.keyboard.press("Control+End")
        self.page.keyboard.type(text, delay=30)

    def revert(self):
        self.pick(">File: Revert File")
        self.page.locator(".tab.active.dirty").wait_for(state="detached")

    def close_dialog(self):
        dialog = self.page.locator(".monaco-modal-editor-block")
        dialog.get_by_role("button", name=re.compile("^Close")).first.click()

    def shot(self, name):
        self.page.screenshot(path=Path(FOLDER, "screenshots", f"{name}.png"))


@pytest.fixture
def server(tmp_path):
    """Yield the address and password of a code-server that has the extension."""
    programs, password = Path(FOLDER, "server/bin").absolute(), secrets.token_hex()
    (tmp_path / "data/User").mkdir(parents=True)
    (tmp_path / "data/User/settings.json").write_text(json.dumps(SETTINGS))
    environment = {
        "PATH": f"{programs}{os.pathsep}{os.defpath}",
        "HOME": str(tmp_path),
        "PASSWORD": password,
        "EXTENSIONS_GALLERY": "{}",
    }
    command = [programs / "code-server", "--disable-telemetry", "--disable-update-check"]
    command += ["--user-data-dir", tmp_path / "data", "--extensions-dir", tmp_path / "extensions"]
    install = ["--install-extension", Path(FOLDER, "playbookc.vsix").absolute()]
    subprocess.run(command + install, env=environment, check=True)
    log, command = tmp_path / "server.log", [*command, "--bind-addr", "127.0.0.1:0"]
    with (
        log.open("w") as file,
        subprocess.Popen(
            command, env=environment, stdout=file, stderr=file, start_new_session=True
        ) as process,
    ):
        try:
            said = until(lambda: re.search(r"listening on (http://[\d.:]+)", log.read_text()))
            yield said[1], password
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@pytest.fixture
def code(server, tmp_path):
    from playwright.sync_api import sync_playwright

    (url, password), project = server, tmp_path / "project"
    for name, text in FILES.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    (project / "program").chmod(0o700)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        context = browser.new_context(
            viewport={"width": 1400, "height": 800}, service_workers="block"
        )
        context.set_default_timeout(PATIENCE * 1000)
        code = Code(context.new_page(), project)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.route(re.compile(f"^(?!{re.escape(url)}/)"), lambda route: route.abort())
        context.request.post(f"{url}/login", form={"password": password})
        code.page.goto(f"{url}/?folder={project}")
        yield code
        code.shot("last")  # which shows where a failure left it


def test_an_authors_day(code):
    trust_comes_first(code)
    hints_and_cases(code)
    running_tests(code)
    a_missing_program(code)
    the_workbench(code)


def trust_comes_first(code):
    code.page.get_by_role("button", name="No, I don't trust").click()
    code.open("comments.playbook.yaml")
    code.sees(".view-lines", "begging")
    code.pick(">Extensions: Show Installed Extensions")
    code.page.get_by_role("listitem", name=re.compile("^playbookc")).click()
    code.sees(".extension-editor", "A workspace can name the program to run")
    code.shot("untrusted")
    assert code.started("") == []
    code.pick(">Workspaces: Manage Workspace Trust")
    code.page.get_by_role("button", name="Trust", exact=True).click()
    until(lambda: code.started("lsp"))
    code.close_dialog()
    code.pick(">View: Show Explorer")
    code.open("comments.playbook.yaml")


def hints_and_cases(code):
    code.lens("Backtest for hits").click()
    code.lens("3 hits, 50.0% precision")
    code.lens("Matching cases").click()
    code.sees(".view-lines", "As REMOVE: 1 right, 1 wrong, 1 unlabelled")
    code.sees(".view-lines", "input.text = <b>What a gift</b>")
    code.shot("cases")
    code.type_at_end(" or has_word(input.text, ")
    code.sees(".parameter-hints-widget .parameter.active", "words")
    code.sees(".view-lines", "Stale: a file has been edited")
    code.lens("Stale, run again · 3 hits")
    code.shot("hints")
    code.page.keyboard.press("Escape")
    code.revert()
    code.pick(">View: Close Editors in Other Groups")


def running_tests(code):
    code.lens("Run tests").click()
    code.lens("2 tests, 1 passed, 1 failed")
    code.pick(">Problems: Focus on Problems View")
    code.sees(".markers-panel", "label: expected REMOVE, but got ALLOW")
    code.open("comments.tests.yaml")
    code.lens("Failed")
    code.shot("failure")
    code.open("comments.playbook.yaml")
    code.type_at_end(" or input.text contains 'prize'")
    code.sees(".markers-panel", "Stale, run again · label: expected REMOVE")
    code.lens("Stale, run again · 2 tests")
    code.shot("stale")
    code.pick(">playbookc: Run Tests")
    code.lens("2 tests, 2 passed, 0 failed")
    code.sees(".markers-panel", "No problems")
    code.open("comments.tests.yaml")
    code.lens("2 tests, 2 passed")
    code.type_at_end("  - expect: {rule: ")
    code.page.keyboard.press("Control+Space")
    code.sees(".suggest-widget", "begging")
    code.shot("completion")
    code.page.keyboard.press("Enter")
    code.sees(".view-lines", "{rule: begging}")
    code.revert()
    code.open("comments.playbook.yaml")


def a_missing_program(code):
    settings, [first] = code.project / ".vscode/settings.json", code.started("lsp")
    settings.write_text('{"playbookc.path": "./nowhere"}')
    code.sees(
        ".notification-toast", "was not found. Give its full path in the setting playbookc.path"
    )
    code.shot("not found")
    assert not is_running(first)
    code.page.get_by_role("button", name="Open Setting").click()
    code.sees(".settings-editor", "The playbookc program")
    code.shot("setting")
    code.close_dialog()
    settings.write_text("{}")  # and it is not on the PATH
    code.page.get_by_role("button", name="Open Setting").click()
    code.sees(".settings-editor .settings-tabs-widget .checked", "Remote")
    field = code.page.get_by_role("textbox", name="playbookc.path")
    field.fill(str(code.project / "program"))
    field.press("Tab")
    until(lambda: len(code.started("lsp")) == 2)
    code.close_dialog()
    code.lens("Backtest for hits")
    assert code.page.locator(".notification-toast .codicon-error").count() == 0


def the_workbench(code):
    def opened():
        """Return the page at the address offered. A desktop editor would open it by itself."""
        code.page.evaluate("navigator.clipboard.writeText('')")
        code.sees(".notification-toast", "The workbench is running")
        code.shot("workbench")
        code.page.get_by_role("button", name="Copy Address").click()
        url = until(lambda: code.page.evaluate("navigator.clipboard.readText()"))
        assert urlsplit(url).hostname == "127.0.0.1"
        return httpx.get(url, follow_redirects=True, trust_env=False, timeout=PATIENCE).text

    code.pick(">playbookc: Open Workbench")
    code.page.get_by_role("button", name="Save and Open").click()
    assert "· comments ·" in opened()
    assert "prize" in (code.project / "comments.playbook.yaml").read_text()
    code.open("appeals.playbook.yaml")
    code.pick(">playbookc: Open Workbench")
    assert "· appeals ·" in opened()
    [first] = code.started("workbench")
    code.pick(">playbookc: Stop Workbench")
    until(lambda: not is_running(first))

    code.pick(">playbookc: Open Workbench")
    opened()
    _, second = code.started("workbench")
    assert is_running(second)
    code.page.goto("about:blank")
    until(lambda: not is_running(second))
