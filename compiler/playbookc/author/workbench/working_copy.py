"""The project's files as the author has changed them, until that is saved or discarded."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.project import is_playbook, is_shared
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.files import decode, write_atomically
from playbookc.author.testing.discovery import is_test_file
from playbookc.author.workbench.own_folder import cause_of, set_aside
from playbookc.author.workbench.signals import Signal
from playbookc.project.editing import rewrite
from playbookc.project.workspace import files_named_in

_MOST_STEPS = 200  # that can be undone
_NOT_FOR_AUTHORS = (".sql", ".toml", ".lock")  # they say what is run, and on which database


class Change(NamedTuple):
    """A file's new text, and the saved text that it was made from, which is None for a new file."""

    base: str | None
    text: str


class Conflict(NamedTuple):
    """A changed file that has changed on disk too. `disk` is None if it was deleted."""

    path: Path
    mine: Change
    disk: str | None

    @property
    def is_text(self) -> bool:
        """Whether there is a version on disk, and it can be read."""
        return self.disk is not None and _problem_with(self.disk) is None


class _Step(NamedTuple):
    """The changes as they were before something was done, and what that was."""

    what: str
    changes: dict[Path, Change]


class WorkingCopy:
    """All tabs share one. Its changes are also kept in `store`, so they outlive the program.

    `notices` are for the author to read once. `problem` says why the changes could not be kept.
    """

    def __init__(self, root: Path, store: Path) -> None:
        self.root = root
        self.changed = Signal()
        self.changes: dict[Path, Change] = {}
        self.notices: list[str] = []
        self.problem: str | None = None
        self._store = store
        self._steps: list[_Step] = []
        self._shown: dict[Path, str | None] = {}  # since the tabs last heard of the disk
        if os.path.lexists(store):
            self._restore()

    @property
    def unsaved(self) -> dict[Path, str]:
        return {path: change.text for path, change in self.changes.items()}

    @property
    def last_step(self) -> str | None:
        """What `undo` would take back."""
        return self._steps[-1].what if self._steps else None

    def inside(self, path: Path) -> Path:
        """Return a path in its plain form, unless it is hidden or leads out of the project."""
        plain = Path(os.path.abspath(path))
        if _problem_with(str(plain)) or "\0" in str(plain):
            raise PlaybookError("that is not the name of a file")
        for each in (plain, Path(os.path.realpath(plain))):
            if not each.is_relative_to(self.root):
                raise PlaybookError(f"{path} is outside this project, so it cannot be opened here")
            if any(part.startswith(".") for part in each.relative_to(self.root).parts):
                raise PlaybookError(f"{self.name(plain)} is hidden, so it cannot be opened here")
        return plain

    def name(self, path: Path) -> str:
        """Return a file's name as the author knows it."""
        return Path(os.path.relpath(path, self.root)).as_posix()

    def on_disk(self, path: Path) -> str | None:
        """Return a file's saved text, or None if there is no such file."""
        found = self._version(path := self.inside(path))
        if problem := _problem_with(found or ""):
            raise PlaybookError(f"{self.name(path)}: {problem}")
        self._shown.setdefault(path, found)
        return found

    def text(self, path: Path) -> str | None:
        """Return a file's text as it stands, or None if there is no such file."""
        change = self.changes.get(self.inside(path))
        return change.text if change else self.on_disk(path)

    def change(self, what: str, texts: Mapping[Path, str]) -> None:
        """Give some files new texts. Steps in a row with one `what` are undone together."""
        changes = dict(self.changes)
        for given, text in texts.items():
            path = self._editable(given, text)
            if path in changes:
                base = changes.pop(path).base
            else:
                # The disk may have changed a moment ago, and this text not be made from that.
                self.on_disk(path)
                base = self._shown[path]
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

    def follow_disk(self) -> None:
        """Tell the tabs that the disk has changed. A change that it now holds counts as saved."""
        self._shown.clear()
        saved = {path for path, disk in self._versions().items() if disk == self.changes[path].text}
        if saved:
            self._steps = []
            self._keep({path: x for path, x in self.changes.items() if path not in saved})
        else:
            self.changed.send()

    def conflicts(self) -> list[Conflict]:
        """Return the changed files that something else has changed on disk meanwhile."""
        found = [Conflict(path, self.changes[path], x) for path, x in self._versions().items()]
        return [each for each in found if each.disk not in (each.mine.base, each.mine.text)]

    def settle(self, conflict: Conflict, text: str | None) -> None:
        """End a conflict with this text, which is not yet saved, or with None, with the disk's."""
        path, name = conflict.path, self.name(conflict.path)
        if conflict not in self.conflicts():
            self.follow_disk()
            raise PlaybookError(f"{name} has changed again; look at it once more")
        changes = {each: change for each, change in self.changes.items() if each != path}
        if text is not None and text != conflict.disk:
            changes[path] = Change(conflict.disk, text)
        self._shown.pop(path, None)
        self.replace(f"Choose a version of {name}", changes)

    def save(self) -> None:
        """Write every changed file, or none if any is in conflict."""
        for path in self.changes:
            self._require_writable(path)
        left = dict(self.changes)
        try:
            # Playbooks are last, so that none is left naming a list that could not be written.
            for path in sorted(self.changes, key=is_playbook):
                self._require_writable(path)  # again, as two names may lead to one file
                self._write(path, left[path].text)
                self._shown.pop(path, None)
                del left[path]
        finally:
            if left != self.changes:
                self._steps = []  # they were made from texts that are gone
                self._keep(left)

    def _require_writable(self, path: Path) -> None:
        change = self.changes[path]
        if self._version(self._editable(path, change.text)) not in (change.base, change.text):
            self.follow_disk()
            raise PlaybookError(f"{self.name(path)} has changed on disk, so it was not saved")
        if path.exists() and not os.access(path, os.W_OK):
            raise PlaybookError(f"{self.name(path)} is read-only, so it was not saved")

    def _write(self, path: Path, text: str) -> None:
        try:
            if path.exists():
                rewrite(path, text)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, text.encode(), public=True)
        except OSError as error:
            raise PlaybookError(
                f"{self.name(path)} was not saved: {cause_of(error)}. Your changes are still here"
            ) from None

    def _editable(self, given: Path, text: str) -> Path:
        path = self.inside(given)
        if any(x.lower().endswith(_NOT_FOR_AUTHORS) for x in (path.name, os.path.realpath(path))):
            raise PlaybookError(f"{self.name(path)} is SQL or settings, which are not edited here")
        if _problem_with(text):
            raise PlaybookError("this holds a broken character; delete what was last put in")
        return path

    def _version(self, path: Path) -> str | None:
        """Return what is on disk, even if it is not UTF-8, to tell two versions apart."""
        try:
            if path.exists() and not path.is_file():  # a pipe would never end
                raise PlaybookError(f"{self.name(path)} is not a file")
            return path.read_bytes().decode("utf-8-sig", "surrogateescape")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise PlaybookError(f"{self.name(path)} cannot be read: {cause_of(error)}") from None

    def _versions(self) -> dict[Path, str | None]:
        found = {}
        for path in self.changes:
            with suppress(PlaybookError):  # `save` refuses such a file, and says why
                found[path] = self._version(self.inside(path))
        return found

    def _keep(self, changes: dict[Path, Change]) -> None:
        self.changes, self.problem = changes, None
        kept = {self.name(path): change for path, change in changes.items()}
        try:
            if os.path.realpath(self._store) != str(self._store):
                raise OSError("it has become a link")
            if kept:
                write_atomically(self._store, json.dumps(kept).encode())
            else:
                self._store.unlink(missing_ok=True)
        except OSError as error:
            self.problem = (
                f"`{self.name(self._store)}` cannot be written: {cause_of(error)}. "
                "Unsaved changes would be lost if the workbench stopped"
            )
        self.changed.send()

    def _restore(self) -> None:
        try:
            self.changes = self._stored()
        except (PlaybookError, OSError, ValueError, RecursionError) as error:
            why = error if isinstance(error, PlaybookError) else "it is damaged"
            self.notices.append(
                f"the unsaved work that was found here cannot be used: {why}. "
                f"It is set aside as `{self.name(set_aside(self._store))}`"
            )
        self.follow_disk()

    def _stored(self) -> dict[Path, Change]:
        if self._store.is_symlink() or not self._store.is_file():
            raise PlaybookError("it is not a plain file")
        kept, changes = json.loads(self._store.read_bytes()), {}
        if not isinstance(kept, dict):
            raise ValueError(kept)
        for name, each in kept.items():
            match each:
                case [str() | None as base, str() as text]:
                    changes[self._editable(self.root / name, text)] = Change(base, text)
                case _:
                    raise ValueError(each)
        unsaved = {path: change.text for path, change in changes.items()}
        others = {x for x in changes if not _is_for_authors(x)}
        for texts in ({}, unsaved):
            if others:
                others -= files_named_in(self.root, texts)
        if others:
            raise PlaybookError(f"no playbook reads {shorten(self.name(min(others)))}")
        return changes


def _is_for_authors(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    return (
        is_playbook(real) or is_shared(real) or is_test_file(real) or real.suffix.lower() == ".txt"
    )


def _problem_with(text: str) -> str | None:
    """Say why this could not be read from a UTF-8 file, if it could not."""
    try:
        decode(text.encode(errors="surrogatepass"))
    except ValueError as error:
        return str(error)
    return None
