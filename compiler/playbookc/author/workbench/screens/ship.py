"""Review and save: what the change does, and the change itself."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from nicegui import ui

from playbook_compiler import Diagnostic
from playbook_runtime.errors import PlaybookError
from playbookc.actions.review import (
    Proofs,
    error_lines,
    measure_change,
    overall_verdict,
    prove_change,
)
from playbookc.actions.tests import TestsReport
from playbookc.author.testing.discovery import is_test_file
from playbookc.author.workbench.faults import faults_of, link_to, show_fault
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.line_diff import changed_lines, line_diff
from playbookc.author.workbench.saving import place_of, save, warnings_of
from playbookc.author.workbench.screens import ship_findings as findings
from playbookc.author.workbench.screens.trial_tests import tests_panel
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    card,
    dialog,
    folded,
    live,
    markup,
    notice,
    pill,
    progress,
    say,
    text,
    title,
    watch,
)
from playbookc.author.workbench.wording import reworded
from playbookc.project.revisions import last_commit
from playbookc.project.settings import load_settings
from playbookc.reports.backtest import BacktestReport
from playbookc.reports.figures import counted
from playbookc.reports.shipping import Verdict

_MOST_ERRORS = 10
_MOST_WARNINGS = 100
_LONG = 30  # changed lines, past which a file other than the playbook is folded


class _Review:
    """The jobs that weigh a playbook. `about` is what they must have read to be shown."""

    def __init__(self, tab: Tab) -> None:
        self.tab = tab
        self.proving: Job[Proofs] = tab.bench.job("review proofs", tab.path, stays=True)
        self.measuring: Job[BacktestReport] = tab.bench.job("review cases", tab.path, stays=True)
        self.testing: Job[TestsReport] = tab.bench.job("tests", tab.path, stays=True)  # its panel's
        self.faults = faults_of(tab.bench, tab.path)
        self.about: object = None
        self.last: tuple[object, Verdict] | None = None  # a verdict, and what it was about
        self.has_cases = False
        self.problem: str | None = None

    def follow(self, again: bool = False) -> None:
        """Weigh the playbook as it stands, unless that has been asked for already."""
        tab, files = self.tab, self.tab.bench.files
        self.about = self.problem = None
        try:
            self.has_cases, stamp = bool(load_settings(tab.path).cases), tab.stamp
            if stamp is None or (checked := tab.analysis.checked) is None:
                return
            # The stamp leaves out the guarantees, and what only they read.
            read = (stamp, files.text(tab.path), hash(tuple(checked.conditions.values())))
            commit, earlier = last_commit(tab.path), tab.bench.earlier(tab.path)
            self.about = (read, commit, self._edited(), files.conflicts())
        except PlaybookError as error:
            self.problem = str(error)
            return
        jobs: list[tuple[Job[Any], Any]] = [(self.proving, prove_change)]
        if self.has_cases:
            jobs.append((self.measuring, measure_change))
        for job, work in jobs:
            if job.wanted != self.about or (again and not self.result(job)):
                job.start(partial(work, tab.path, files.unsaved, commit, earlier), self.about)

    def _edited(self) -> dict[Path, str | None]:
        """Return the text of each file that was ever changed here, which saving leaves the same."""
        bench, texts = self.tab.bench, {}
        paths = bench.kept("edited", None, set[Path])
        paths.update(bench.files.changes)
        for path in paths:
            with suppress(PlaybookError):  # the checker reports it, if the playbook reads it
                texts[path] = bench.files.text(path)
        return texts

    def warnings(self) -> list[Diagnostic]:
        return [] if self.problem else warnings_of(self.faults)

    def is_current(self, job: Job[Any]) -> bool:
        return self.about is not None and job.stamp == self.about and not job.is_running

    def result(self, job: Job[Any]) -> Any:
        return job.result if self.is_current(job) else None

    def state(self, job: Job[Any]) -> object:
        """Return what changes whenever a job's part must be drawn again."""
        return self.about, self.has_cases, job.is_running, self.is_current(job)


def show(tab: Tab) -> None:
    """Draw the screen."""
    changed, review = tab.bench.changed, _Review(tab)
    proving, measuring = review.proving, review.measuring
    review.follow()
    watch(review.follow, changed)
    title("Review and save")
    signals = (changed, proving.progressed, measuring.progressed)

    def all_states() -> object:
        errors = review.problem or error_lines(tab.analysis.diagnostics)
        return (
            review.state(proving),
            review.state(measuring),
            review.testing.is_running,
            review.faults.is_complete,
            review.warnings(),
            errors,
            tab.bench.touched(),
        )

    checks = (review.testing.progressed, review.faults.job.ended)
    live(lambda: _verdict(review), *signals, *checks, key=all_states)
    # Apart from the verdict, which is drawn again as each check ends, and would lose a click.
    live(lambda: _shadows(review), *signals, key=lambda: review.state(proving))
    live(lambda: _warnings(review), changed, review.faults.job.ended, key=review.warnings)
    with box("review"):
        with box("stack"):
            with card("Past cases"):
                progress(measuring)
                live(lambda: _cases(review), *signals, key=lambda: review.state(measuring))
            with card("What can change, on any case"):
                live(lambda: _differences(review), *signals, key=lambda: review.state(proving))
        with box("stack"):
            tests_panel(tab)
            with card("Guarantees"):
                progress(proving)
                live(lambda: _guarantees(review), *signals, key=lambda: review.state(proving))
            live(lambda: _changes(tab), changed, key=lambda: tab.bench.files.changes)


def _verdict(review: _Review) -> None:
    tab, proofs = review.tab, review.result(review.proving)
    errors = (
        [] if review.problem else [x for x in tab.analysis.diagnostics if x.severity == "error"]
    )
    is_busy = any(x.is_running for x in (review.proving, review.measuring, review.testing))
    is_busy = is_busy or not review.faults.is_complete
    verdict: Verdict | None = None
    if review.problem or errors:
        verdict = Verdict("bad", f"Do not ship: {counted(len(errors) or 1, 'error')}")
    elif proofs and not is_busy:
        summary, testing, unknown = review.result(review.measuring), review.testing, ""
        tests = testing.result if testing.stamp == testing.wanted else None
        if review.has_cases and not summary:
            unknown = "the past cases were not checked"
        elif tests is None or tests.faults:
            unknown = "the tests were not all run"
        elif review.faults.problem:
            unknown = "the search for warnings failed"
        failed = len(tests.failed) if tests else 0
        verdict = overall_verdict(proofs, summary, failed, unknown, len(review.warnings()))
        review.last = review.about, verdict
    elif proofs and review.last and review.last[0] == review.about:
        verdict = review.last[1]  # saving runs the quick checks again, on the same texts
    elif not is_busy:
        verdict = Verdict("warn", "Cannot tell: the proofs did not finish")
    others = set(tab.bench.touched()) - {tab.path}
    if verdict and verdict.tone == "good" and others:
        more = counted(len(others), "other playbook")
        verdict = Verdict("warn", f"{verdict.headline} here, but saving also changes {more}")
    with box(f"notice ship-verdict stack tight {verdict.tone if verdict else ''}").props(
        "role=status"
    ):
        say(verdict.headline if verdict else "Checking…", tag="h2")
        if review.problem:
            say(review.problem)
        for each, line in zip(errors[:_MOST_ERRORS], error_lines(errors), strict=False):
            with ui.link(target=place_of(tab, each)):
                say(line, tag="span")
        if proofs:
            say(proofs.against)


def _shadows(review: _Review) -> None:
    if proofs := review.result(review.proving):
        findings.shadows(review.tab, proofs)


def _warnings(review: _Review) -> None:
    if not (warnings := review.warnings()):
        return
    with card("Warnings"):
        for each in warnings[:_MOST_WARNINGS]:
            with show_fault(each):
                link_to(review.tab, each)
        if more := warnings[_MOST_WARNINGS:]:
            say(f"And {len(more):,} more.", "soft small")


def _has_result(review: _Review, job: Job[Any]) -> bool:
    """Say whether there is something to show. If not, tell the author why."""
    if review.about is None:
        say("This waits until the errors are mended.", "soft")
    elif not (job.is_running or review.result(job)):
        if review.is_current(job) and job.problem:
            notice(reworded(job.problem, review.tab.bench.root), "bad")
        else:
            say("This was cancelled.", "soft")
        with box("line"):
            button("Check again", lambda: review.follow(again=True))
    return review.result(job) is not None


def _cases(review: _Review) -> None:
    if not (review.has_cases or review.problem):
        say("There are none to try this on. `cases` in `playbookc.toml` names them.", "soft")
    elif _has_result(review, review.measuring):
        findings.past_cases(review.tab, review.result(review.measuring), review.measuring.warnings)


def _guarantees(review: _Review) -> None:
    if _has_result(review, review.proving):
        findings.guarantees(review.result(review.proving))


def _differences(review: _Review) -> None:
    if proofs := review.result(review.proving):
        findings.differences(proofs)
    else:
        say("This is not known yet.", "soft")


def _changes(tab: Tab) -> None:
    files = tab.bench.files
    with card("Changes to the files"):
        if not files.changes:
            say("Nothing is unsaved.", "soft")
            return
        touched = tab.bench.touched()
        for path in sorted(files.changes, key=lambda x: (x != tab.path, is_test_file(x), x)):
            change = files.changes[path]
            with box("stack tight"):
                with box("line"):
                    text(files.name(path), "mono")
                    if change.base is None:
                        pill("New", "good")
                _others(tab, [x for x, read in touched.items() if path in read and x != tab.path])
                count = changed_lines(change.base or "", change.text)
                is_folded = is_test_file(path) or (path != tab.path and count > _LONG)
                with folded(counted(count, "changed line")) if is_folded else box():
                    markup(line_diff(change.base or "", change.text))
        with box("line"):
            button("Save these changes", lambda: save(tab))
            button("Discard", lambda: _ask_to_discard(tab), "quiet")


def _others(tab: Tab, playbooks: list[Path]) -> None:
    if playbooks:
        with box("notice warn line"):
            say("This changes other playbooks. Review them too:")
            for name in map(tab.bench.files.name, playbooks):
                ui.link(name, tab.address("ship", playbook=name))


def _ask_to_discard(tab: Tab) -> None:
    files = tab.bench.files

    def discard() -> None:
        asking.close()
        files.replace("Discard the changes", {})

    with dialog(f"Discard the changes to {counted(len(files.changes), 'file')}?") as asking:
        say("Undo brings them back, until you save something else or stop the workbench.")
        with box("line"):
            button("Keep them", asking.close, "main").props("autofocus")
            button("Discard them", discard)
