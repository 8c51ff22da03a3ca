"""What all tabs share: the working copy, what the compiler makes of it, and the long work."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import watchfiles

from playbook_compiler.pipeline import Analysis
from playbook_compiler.project import PLAYBOOK_ENDINGS, is_playbook
from playbook_runtime.errors import PlaybookError
from playbookc.actions.matches import data_files
from playbookc.actions.review import Earlier, texts_of
from playbookc.author.lsp.editor import Buffer, Editor
from playbookc.author.lsp.stamps import stamp
from playbookc.author.testing.discovery import is_test_file
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.working_copy import WorkingCopy
from playbookc.project.services import Services
from playbookc.project.workspace import files_named, find_files

_T = TypeVar("_T")


class Snapshot(NamedTuple):
    """A playbook as it stands, for work in another process."""

    path: Path
    unsaved: dict[Path, str]


class Bench:
    """`changed` is sent at every edit, here or on disk. `own` is a folder that git ignores."""

    def __init__(self, root: Path, own: Path, first: Path | None = None) -> None:
        self.root, self.own, self.first = root, own, first
        self.files = WorkingCopy(root, own / "unsaved.json")
        self.changed = self.files.changed
        self.reloads = 0
        self._editor = Editor()
        self._stamps: dict[Path, str | None] = {}
        self._jobs: dict[tuple[str, Path | None], Job[Any]] = {}
        self._kept: dict[tuple[str, Path | None], Any] = {}
        self._closing = asyncio.Event()
        self.changed.add(self._forget)
        self._earlier = {
            path: Earlier(texts_of(path), "this workbench started") for path in self.playbooks()
        }

    def playbooks(self) -> list[Path]:
        """Return the project's playbooks, less any that is a link to somewhere else."""
        saved = find_files([self.root], PLAYBOOK_ENDINGS) if self.root.is_dir() else []
        found = dict.fromkeys([*saved, *filter(is_playbook, self.files.changes)])
        return [x for x in found if Path(os.path.realpath(x)).is_relative_to(self.root)]

    def earlier(self, path: Path) -> Earlier:
        """Return a playbook as it was first seen on disk. Saving does not change this."""
        if path not in self._earlier or path not in self._earlier[path].texts:
            self._earlier[path] = Earlier(texts_of(path), "it was first opened here")
        return self._earlier[path]

    def touched(self) -> dict[Path, list[Path]]:
        """Return each playbook that has unsaved changes, with those of its files that have them."""
        changed = {os.path.realpath(path): path for path in self.files.changes}
        may_be_shared = any(not (is_playbook(x) or is_test_file(x)) for x in changed.values())
        found = {}
        for playbook in self.playbooks():
            read = [playbook]
            if may_be_shared:
                with suppress(PlaybookError):  # with bad settings, nothing is read
                    read += sorted(files_named(self.analysis(playbook)))
            if files := [changed[x] for x in map(os.path.realpath, read) if x in changed]:
                found[playbook] = files
        return found

    def editor(self, path: Path) -> Editor:
        """Return the language server's view of the working copy, with this file open."""
        buffers = self._editor.buffers
        if path not in buffers:
            texts = self.files.unsaved | {path: self.files.text(path) or ""}
            buffers |= {each: Buffer(each.as_uri(), 0, text) for each, text in texts.items()}
        return self._editor

    def analysis(self, path: Path) -> Analysis:
        """Check a playbook as it stands, but for its proofs. Bad settings raise PlaybookError."""
        return self.editor(path).analysis(path)

    def stamp(self, path: Path) -> str | None:
        """Sum up all that a backtest of a playbook reads. One with errors has no stamp."""
        if path not in self._stamps:
            self._stamps[path] = self._fresh_stamp(path)
        return self._stamps[path]

    def follow_data(self, path: Path) -> None:
        """Tell the tabs if a data file has changed. Those outside the project are not watched."""
        with suppress(PlaybookError):  # bad settings, which each screen shows
            if path in self._stamps and self._stamps[path] != self._fresh_stamp(path):
                self.changed.send()

    def reload_data(self) -> None:
        """Count all that was read from a database as out of date."""
        self.reloads += 1
        self.changed.send()

    def snapshot(self, path: Path) -> Snapshot:
        """Return a playbook as it stands."""
        return Snapshot(path, self.files.unsaved)

    def job(self, name: str, path: Path | None = None, *, stays: bool = False) -> Job[Any]:
        """Return a playbook's job of this name."""
        if (name, path) not in self._jobs:
            self._jobs[name, path] = Job(stays)
        return self._jobs[name, path]

    def kept(self, name: str, path: Path | None, make: Callable[[], _T]) -> _T:
        """Return something that must survive a reload, such as what was typed into a form."""
        if (name, path) not in self._kept:
            self._kept[name, path] = make()
        found: _T = self._kept[name, path]
        return found

    async def watch_disk(self) -> None:
        """Tell the tabs whenever another program changes a file of the project."""

        def is_visible(_: object, path: str) -> bool:
            return not any(x.startswith(".") for x in Path(path).relative_to(self.root).parts)

        # The system can watch only so many folders. Past that, they are looked at in turn.
        for polling in (None, True):
            with suppress(OSError, RuntimeError):
                async for _ in watchfiles.awatch(
                    self.root, watch_filter=is_visible, ignore_permission_denied=True,
                    stop_event=self._closing, force_polling=polling,
                ):  # fmt: skip
                    self.files.follow_disk()
                return

    async def close(self) -> None:
        """Stop all long work, and the watch on the disk."""
        self._closing.set()
        await asyncio.gather(*[job.close() for job in self._jobs.values()])

    def _fresh_stamp(self, path: Path) -> str | None:
        own = stamp(self.analysis(path), services := Services(path))
        return own and f"{own} {hash((self.reloads, *data_files(services.settings)))}"

    def _forget(self) -> bool:
        for path in self._editor.buffers:
            self._editor.forget(path)
        self._editor.buffers.clear()
        self._stamps.clear()
        return True
