"""What is wrong with a file: the checker's word at once, and the prover's a little later."""

import asyncio
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from nicegui import ui

from playbook_compiler.diagnostics import Diagnostic, in_order
from playbook_compiler.project import is_playbook, is_shared
from playbook_runtime.errors import PlaybookError
from playbookc.author.lsp.checks import check
from playbookc.author.testing.discovery import is_test_file
from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.slow_checks import check_fully
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import box, say, sentence

TONES = {"error": "bad", "warning": "warn", "note": "note"}
_ICONS = {"error": "o_error", "warning": "o_warning_amber", "note": "o_info"}
_PAUSE = 0.5  # seconds without a change, before the slow checks start


class Faults:
    """All tabs share one for each file. `job.ended` is sent when the slow checks have answered."""

    def __init__(self, bench: Bench, path: Path) -> None:
        self._bench, self._path = bench, path
        self.job: Job[list[Diagnostic]] = bench.job("checks", stays=True)
        self._slow: list[Diagnostic] = []
        self._problem: str | None = None
        self._parts: list[ui.element] = []
        self._timer: asyncio.TimerHandle | None = None
        self._changes, self._checked = 0, -1
        bench.changed.add(self._changed)
        self.job.ended.add(self._ended)

    @property
    def is_complete(self) -> bool:
        """Whether the slow checks have seen the files as they stand."""
        return self._checked == self._changes

    @property
    def problem(self) -> str | None:
        """Why the slow checks failed, if they did."""
        return self._problem if self.is_complete else None

    def follow(self) -> None:
        """Keep the slow checks going while the part that is being drawn is on the screen."""
        self._parts.append(box(tag="template"))
        self._ask_soon()

    def found(self) -> list[Diagnostic]:
        """Return the faults of the file and of those that it reads."""
        path, quick = self._path, []
        if is_playbook(path) or is_shared(path):
            quick = check(self._bench.editor(path), path)
        # Until the next answer, the last one stands for the files whose text is the same.
        texts = {
            each.path: self._text_of(each) for each in {x.path: x for x in self._slow}.values()
        }
        slow = [x for x in self._slow if self.is_complete or texts[x.path] == x.place.source.text]
        if not (is_playbook(path) or is_test_file(path)):
            slow = [each for each in slow if file_of(each) == path]
        return in_order([*quick, *slow])

    def _text_of(self, fault: Diagnostic) -> str | None:
        with suppress(PlaybookError):
            return self._bench.files.text(file_of(fault))
        return None

    def _changed(self) -> bool:
        self._changes += 1
        self._ask_soon()
        return True

    def _ended(self) -> bool:
        if self.job.stamp == (self._path, self._changes):
            self._slow, self._problem = self.job.result or [], self.job.problem
            self._checked = self._changes
        elif not self.job.is_running:  # another file had the job's turn
            self._ask_soon()
        return True

    def _ask_soon(self) -> None:
        self._parts = [each for each in self._parts if not each.is_deleted]
        if self._timer:
            self._timer.cancel()
        if self._parts and not self.is_complete:
            self._timer = asyncio.get_running_loop().call_later(_PAUSE, self._ask)

    def _ask(self) -> None:
        bench, wanted = self._bench, (self._path, self._changes)
        if not (self.is_complete or (self.job.is_running and self.job.wanted == wanted)):
            work = partial(check_fully, self._path, bench.playbooks(), bench.files.unsaved)
            self.job.start(work, wanted, patient=True)


def faults_of(bench: Bench, path: Path) -> Faults:
    """Return a file's faults, which stay up to date for the part that is being drawn."""
    faults = bench.kept("faults", path, partial(Faults, bench, path))
    faults.follow()
    return faults


def file_of(fault: Diagnostic) -> Path:
    """Return the file that a fault is in."""
    return Path(os.path.abspath(fault.path))


def show_fault(fault: Diagnostic) -> ui.element:
    """Write out a fault with its help. Return its row, to which a button or a link can be added."""
    with box(f"fault {TONES[fault.severity]}") as row:
        ui.icon(_ICONS[fault.severity]).props(f"aria-hidden=false aria-label={fault.severity}")
        with box("grow"):
            say(sentence(fault.message))
            if fault.help:
                say(sentence(fault.help), "soft small help")
    return row


def link_to(tab: Tab, fault: Diagnostic) -> None:
    """Link to a fault's line on the Files screen."""
    path = file_of(fault)
    words = f"Line {fault.line} of {path.name}"
    if path.is_relative_to(tab.bench.root):
        address = tab.address("files", file=tab.bench.files.name(path), line=str(fault.line))
        ui.link(words, address).classes("small")
    else:
        ui.label(words).classes("soft small")
