"""Runs checks between messages, and proofs after a pause, so that typing waits for neither."""

import asyncio
import threading
from contextlib import suppress
from pathlib import Path

from playbook_compiler import Diagnostic
from playbook_compiler.pipeline import Analysis
from playbook_compiler.project import is_playbook, is_shared
from playbook_runtime import workers
from playbook_runtime.errors import PlaybookError
from playbookc.author.lsp.checks import check, subjects
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.publishing import Publisher
from playbookc.author.testing.discovery import is_test_file
from playbookc.project.workspace import is_catalog_file

# Long enough to read a message that is already waiting, so a burst of edits costs one check.
_PAUSE = 0.002
_PAUSE_BEFORE_PROVING = 0.3  # seconds


class Scheduler:
    """Checks one file at a time, the one last edited first."""

    def __init__(self, editor: Editor, publisher: Publisher) -> None:
        self._editor = editor
        self._publisher = publisher
        self._prover = Prover(publisher)
        self._subjects: list[Path] = []
        self._due: list[Path] = []
        self._timer: asyncio.TimerHandle | None = None

    def edited(self, path: Path) -> None:
        """Check a file again, and whatever may read it."""
        self._publisher.expire(path)
        tests = [each for each in self._subjects if is_test_file(each)]
        self._queue(
            [path, *(self._subjects if is_catalog_file(path) or is_shared(path) else tests)]
        )

    def rescan(self) -> None:
        """Check everything again, because files have come, gone or changed on disk."""
        before, self._subjects = self._subjects, subjects(self._editor)
        self._due.clear()
        for path in before:
            if path not in self._subjects:
                self._editor.forget(path)
                self._prover.cancel(path)
                self._publisher.publish(path, path, [])
        self._queue(self._subjects)

    def catch_up(self, path: Path) -> None:
        """Check a file now, if it is due."""
        if path in self._due:
            self._due.remove(path)
            self._publisher.publish(path, path, check(self._editor, path))
            if is_playbook(path):
                with suppress(PlaybookError):  # bad settings, which have just been reported
                    self._prover.start(path, self._editor.analysis(path))

    def _queue(self, paths: list[Path]) -> None:
        for path in paths:
            self._editor.forget(path)
            self._prover.cancel(path)
        self._due = list(dict.fromkeys(paths + self._due))
        self._wait()

    def _wait(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_PAUSE, self._step)

    def _step(self) -> None:
        if self._due:
            try:
                self.catch_up(self._due[0])
            finally:
                self._wait()


class Prover:
    """Runs one proof at a time, on a thread, and drops work that an edit overtakes."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._stale: dict[Path, threading.Event] = {}
        self._turn = threading.Lock()

    def cancel(self, path: Path) -> None:
        """Drop the findings and any proof under way for a playbook."""
        if stale := self._stale.pop(path, None):
            stale.set()
        self._publisher.withdraw(("proofs", path))

    def start(self, path: Path, analysis: Analysis) -> None:
        """Prove things about a playbook, unless it is edited first."""
        self.cancel(path)
        stale = self._stale[path] = threading.Event()
        loop = asyncio.get_running_loop()

        def publish(found: list[Diagnostic]) -> None:
            if found and not stale.is_set():
                self._publisher.publish(("proofs", path), path, found)

        def prove() -> None:
            report = analysis.report.sibling()
            with self._turn:
                if not stale.is_set():
                    analysis.prove(report, "all", stale.is_set)
            loop.call_soon_threadsafe(publish, report.sorted())

        loop.call_later(_PAUSE_BEFORE_PROVING, lambda: stale.is_set() or workers.start(prove))
