"""Runs tests on request, and shows how each went: in its lens, and as a problem if it failed."""

import asyncio
from functools import partial
from pathlib import Path

from lsprotocol import types

from playbook_compiler.diagnostics import Diagnostic, Report
from playbook_compiler.documents.tree import Mapping, Node
from playbook_compiler.project import Project
from playbook_compiler.source import Files, UnreadableError
from playbook_runtime.errors import PlaybookError
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.jobs import Jobs
from playbookc.author.lsp.lenses import lens_over, text_at
from playbookc.author.lsp.mending import mended_root
from playbookc.author.lsp.publishing import Publisher
from playbookc.author.lsp.work import Tested, run_test_files, stamp_of_tests
from playbookc.author.testing.discovery import TESTS_ENDINGS, is_test_file, tests_of
from playbookc.author.testing.loading import load_test_file
from playbookc.author.testing.suite import items
from playbookc.reports.figures import counted

TEST = "playbookc.test"
_STALE = "Stale, run again · "
_PAUSE = 0.15  # seconds, so that typing does not wait while tests files are read


class RunsOfTests:
    """Keeps the last run of each tests file, and whether that is of the files as they stand."""

    def __init__(self, jobs: Jobs, editor: Editor, publisher: Publisher) -> None:
        self._jobs = jobs
        self._editor = editor
        self._publisher = publisher
        self._last: dict[Path, Tested] = {}
        self._stale: set[Path] = set()
        self._files_of: dict[Path, list[Path]] = {}  # by the playbook or file that was run
        self._timer: asyncio.TimerHandle | None = None

    async def run(self, path: Path) -> None:
        """Run a tests file, or all those of a playbook, as they stand."""
        tell, unsaved = self._jobs.tell, self._editor.unsaved
        if self._is_running(path):
            tell(types.MessageType.Info, f"The tests of {path.name} are already running")
            return
        try:
            files = self._files_of[path] = [path] if is_test_file(path) else tests_of(path, unsaved)
            if not files:
                name = Project.around(path).stem + TESTS_ENDINGS[0]
                raise PlaybookError(f"it has none; they go in {name} beside it")
            work = partial(run_test_files, files, unsaved)
            done = await self._jobs.run((TEST, path), f"Testing {path.name}", work)
        except PlaybookError as error:
            tell(types.MessageType.Error, f"Cannot run the tests of {path.name}: {error}")
            return
        if done is None:  # stopped, so the last results stand
            return
        results, _ = done
        ran = {file: each for file, each in results.items() if isinstance(each, Tested)}
        self._last |= ran
        self._review_now()
        for file in results.keys() - ran.keys():
            tell(types.MessageType.Error, f"Cannot run the tests of {file.name}: {results[file]}")
        if ran:
            failed = any(lines for each in ran.values() for lines in each.failures.values())
            kind = types.MessageType.Warning if failed else types.MessageType.Info
            tell(kind, f"{', '.join(file.name for file in ran)}: {self._tally(list(ran))}")

    def review(self) -> None:
        """Hear that some file has changed, which may be one that a run read."""
        if self._timer:
            self._timer.cancel()
        if self._last:
            self._timer = asyncio.get_running_loop().call_later(_PAUSE, self._review_now)

    def lenses_in_tests(self, path: Path) -> list[types.CodeLens]:
        """Return a lens that runs the file, and one over each test that has been run."""
        root = self._root(path)
        if not isinstance(root, Mapping) or "tests" not in root.keys:
            return []
        lenses = [lens_over(self._editor, root.keys["tests"], self._title(path, [path]), TEST)]
        if path in self._last and not self._is_running(path):
            failures, stale = self._last[path].failures, _STALE if path in self._stale else ""
            for test in items(root.child("tests")):
                if (name := text_at(test, "name")) in failures:
                    title = stale + ("Failed" if failures[name] else "Passed")
                    lenses.append(lens_over(self._editor, test, title, TEST))
        return lenses

    def lenses_in_playbook(self, path: Path) -> list[types.CodeLens]:
        """Return a lens that runs all its tests, if some are beside it or have been run."""
        exists, stem = Files(self._editor.unsaved).exists, Project.around(path).stem
        beside = [path.with_name(stem + ending) for ending in TESTS_ENDINGS]
        files = list(filter(exists, dict.fromkeys(self._files_of.get(path, []) + beside)))
        if not files or (root := self._editor.index(path).root) is None:
            return []
        return [lens_over(self._editor, root, self._title(path, files), TEST)]

    def _is_running(self, path: Path) -> bool:
        running = [each for each in self._files_of if (TEST, each) in self._jobs.running]
        return any(path == each or path in self._files_of[each] for each in running)

    def _title(self, path: Path, files: list[Path]) -> str:
        if self._is_running(path):
            return "Testing…"
        # A count of some of the files would pass for a count of them all.
        is_known = path in self._files_of or is_test_file(path)
        if not is_known or any(file not in self._last for file in files):
            return "Run tests"
        return self._tally(files)

    def _tally(self, files: list[Path]) -> str:
        tests = [lines for file in files for lines in self._last[file].failures.values()]
        failed = sum(map(bool, tests))
        tally = f"{counted(len(tests), 'test')}, {len(tests) - failed:,} passed, {failed:,} failed"
        return _STALE + tally if self._stale.intersection(files) else tally

    def _review_now(self) -> None:
        self._stale = {path for path in self._last if not self._is_fresh(path)}
        for path in self._last:
            self._publisher.publish((TEST, path), path, self._problems(path))
        self._jobs.refresh_lenses()

    def _is_fresh(self, path: Path) -> bool:
        unsaved, run = self._editor.unsaved, self._last[path]
        try:
            # First, as it is quick, and settles it while someone types in either file.
            if any(Files(unsaved).read(each).text != text for each, text in run.texts.items()):
                return False
            suite = load_test_file(path, unsaved).suite
            return suite is not None and stamp_of_tests(suite) == run.stamp
        except (PlaybookError, UnreadableError):  # something that the run read is gone or broken
            return False

    def _problems(self, path: Path) -> list[Diagnostic]:
        """Place each failure at the test of that name, wherever it is now."""
        root, is_stale, found = self._root(path), path in self._stale, []
        for test in items(root and root.child("tests")):
            if lines := self._last[path].failures.get(text_at(test, "name") or ""):
                place = test.at("name").place
                where = (*place.source.position(place.start), *place.source.position(place.end))
                message = (_STALE if is_stale else "") + "\n".join(lines)
                found.append(
                    Diagnostic(
                        "test-failed", "note" if is_stale else "error", message, None,
                        str(path), *where, None, place,
                    )
                )  # fmt: skip
        return found

    def _root(self, path: Path) -> Node | None:
        source = Report().read(Files(self._editor.unsaved), path)
        return None if source is None else mended_root(source)
