"""The playbook's tests, run on the working copy."""

import os
from functools import partial
from pathlib import Path

from nicegui import ui

from playbook_runtime.errors import PlaybookError
from playbookc.actions.tests import Tested, TestsReport, run_own_tests
from playbookc.author.testing.discovery import TESTS_ENDINGS
from playbookc.author.testing.editing import without_test
from playbookc.author.workbench.case_page import show_account
from playbookc.author.workbench.rerun import Rerun
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    card,
    complain,
    icon_button,
    notice,
    pill,
    say,
    sentence,
    text,
    watch,
)
from playbookc.project.workspace import find_files
from playbookc.reports.figures import counted

_MOST = 30  # failures, faults or uncovered rules that are spelt out
_MOST_RULES = 5  # for one failure
_MOST_PASSED = 200


def tests_panel(tab: Tab) -> ui.element:
    """Draw a card with the tests' results, which keeps itself up to date."""
    files, kept = tab.bench.files, dict[str, object]()

    def look() -> None:
        """Note what the tests read besides the playbook: their files, and events."""
        saved = find_files([tab.bench.root], (*TESTS_ENDINGS, ".json"))
        times = [(path, os.stat(path).st_mtime_ns) for path in saved if path.exists()]
        kept["read"] = times, {path: hash(x) for path, x in files.unsaved.items()}

    with card("Tests", "tests-panel") as panel:
        look()
        watch(look, tab.bench.changed)
        Rerun(
            tab,
            tab.bench.job("tests", tab.path, stays=True),
            lambda: partial(run_own_tests, *tab.snapshot),
            lambda: kept["read"],
            partial(_report, tab),
        ).show()
    return panel


def _report(tab: Tab, report: TestsReport) -> None:
    failed, passed = report.failed, [test for test in report.tests if not test.failures]
    if not (report.tests or report.faults):
        say("There are no tests yet. Try a case, and keep it as one.", "soft")
        return
    with box("line"):
        if failed:
            pill(f"{len(failed):,} failed", "bad")
        if passed:
            pill(f"{len(passed):,} passed", "good")
    if report.faults:
        notice("some tests cannot run until these errors are mended", "bad")
    for fault in report.faults[:_MOST]:
        with box("stack tight"):
            say(sentence(fault.message))
            _link(tab, f"{fault.path.name}, line {fault.line}", fault.path, fault.line)
    for test in failed[:_MOST]:
        with box("failed-test stack tight"):
            _test(tab, test)
            for failure in test.failures:
                say(sentence(failure), "failure")
            for account in test.rules[:_MOST_RULES]:
                show_account(tab, account)
            _more(len(test.rules) - _MOST_RULES, "more rule")
    _more(len(failed) - _MOST, "more failed test")
    if report.uncovered:
        with box("line small"):
            say("No test covers", "soft")
            for name in report.uncovered[:_MOST]:
                if name.startswith("tag:"):
                    text(name, "mono")
                else:
                    ui.link(name, tab.address("rules", rule=name)).classes("mono")
            _more(len(report.uncovered) - _MOST, "other")
    if passed:
        shown = tab.bench.kept("passed tests", tab.path, lambda: {"open": False})
        folded = ui.expansion("Passed tests", value=shown["open"]).props("dense")
        folded.on_value_change(lambda event: shown.update(open=bool(event.value)))
        with folded, box("passed-tests"):
            for test in passed[-_MOST_PASSED:]:
                _test(tab, test)
            _more(len(passed) - _MOST_PASSED, "earlier test")


def _test(tab: Tab, test: Tested) -> None:
    with box("line test"):
        with box("grow"):
            _link(tab, test.name, test.path, test.line)
        icon_button("o_delete", f"Remove the test {test.name}", partial(_remove, tab, test))


def _link(tab: Tab, words: str, path: Path, line: int) -> None:
    if not path.is_relative_to(tab.bench.root):
        text(words)
        return
    with ui.link(target=tab.address("files", file=tab.bench.files.name(path), line=str(line))):
        text(words)


def _more(count: int, noun: str) -> None:
    if count > 0:
        say(f"and {counted(count, noun)}", "soft small")


def _remove(tab: Tab, test: Tested) -> None:
    files, what = tab.bench.files, f"Remove the test {test.name}"
    try:
        left = without_test(test.path, files.text(test.path) or "", test.name)
        if left is not None:
            files.change(what, {test.path: left})
        elif files.on_disk(test.path) is None:
            files.replace(what, {k: x for k, x in files.changes.items() if k != test.path})
        else:
            complain(
                "a file of tests cannot be empty; keep another test before you remove this one"
            )
    except (PlaybookError, OSError) as error:
        complain(str(error))
