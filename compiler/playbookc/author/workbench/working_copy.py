"""The project's files as the author has changed them, until that is saved or discarded."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from playbook_runtime.errors import PlaybookError
from playbook_runtime.files import write_atomically
from playbookc.author.workbench.signals import Signal
from playbookc.inputs.reading import parse_json, read_text
from playbookc.project.editing import rewrite

_MOST_STEPS = 200  # that can be undone


class Change(NamedTuple):
    """A file's new text, and the saved text that it was made from, which is None for a new file."""

    base: str | None
    text: str


class _Step(NamedTuple):
    """The changes as they were before something was done, and what that was."""

    what: str
    changes: dict[Path, Change]


class WorkingCopy:
    """All tabs share one. Its changes are also kept in `store`, so they outlive the program."""

    def __init__(self, root: Path, store: Path) -> None:
        self.root = root
        self.changed = Signal()
        self._store = store
        self._steps: list[_Step] = []
        kept = parse_json(read_text(store), store) if store.exists() else {}
        self.changes = {self.inside(root / name): Change(*each) for name, each in kept.items()}

    @property
    def unsaved(self) -> dict[Path, str]:
        return {path: change.text for path, change in self.changes.items()}

    @property
    def last_step(self) -> str | None:
        """What `undo` would take back."""
        return self._steps[-1].what if self._steps else None

    def inside(self, path: Path) -> Path:
        """Return a path in its plain form, unless it or a link on the way leaves the project."""
        if not Path(os.path.realpath(path)).is_relative_to(self.root):
            raise PlaybookError(f"{path} is outside this project, so it cannot be opened here")
        return Path(os.path.abspath(path))

    def name(self, path: Path) -> str:
        """Return a file's name as the author knows it."""
        return path.relative_to(self.root).as_posix()

    def on_disk(self, path: Path) -> str | None:
        """Return a file's saved text, or None if there is no such file."""
        return read_text(path) if self.inside(path).exists() else None

    def text(self, path: Path) -> str | None:
        """Return a file's text as it stands, or None if there is no such file."""
        change = self.changes.get(self.inside(path))
        return change.text if change else self.on_disk(path)

    def change(self, what: str, texts: Mapping[Path, str]) -> None:
        """Give some files new texts. Steps in a row with one `what` are undone together."""
        changes = dict(self.changes)
        for given, text in texts.items():
            path = self.inside(given)
            base = changes.pop(path).base if path in changes else self.on_disk(path)
            if text != base:
                changes[path] = Change(base, text)
        self.replace(what, changes)

    def replace(self, what: str, changes: dict[Path, Change]) -> None:
        """Put these in place of all the changes, as a step that can be undone."""
        if changes != self.changes:
            if what != self.last_step:
                self._steps = [*self._steps[-_MOST_STEPS:], _Step(what, self.changes)]
            self._keep(changes)

    def undo(self) -> None:
        """Take back the last step, if there is one."""
        if self._steps:
            self._keep(self._steps.pop().changes)

    def conflicts(self) -> list[Path]:
        """Return the changed files that something else has changed on disk meanwhile."""
        changes = self.changes.items()
        return [path for path, x in changes if self.on_disk(path) not in (x.base, x.text)]

    def save(self) -> None:
        """Write every changed file, or none if any is in conflict."""
        if conflicts := self.conflicts():
            raise PlaybookError(f"{self.name(conflicts[0])} has changed on disk; nothing was saved")
        left = dict(self.changes)
        try:
            for path, change in self.changes.items():
                if path.exists():
                    rewrite(path, change.text)
                else:
                    write_atomically(path, change.text.encode(), public=True)
                del left[path]
        finally:
            self._steps = []  # they were made from texts that are gone
            self._keep(left)

    def _keep(self, changes: dict[Path, Change]) -> None:
        self.changes = changes
        kept = {self.name(path): change for path, change in changes.items()}
        try:
            write_atomically(self._store, json.dumps(kept).encode())
        finally:
            self.changed.send()
