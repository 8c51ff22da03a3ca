"""Source files, and places in them."""

import os
import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from playbook_runtime.files import decode

MAX_FILE_BYTES = 8 * 2**20


class Source:
    """The text of a file, with its line ends as saved and no byte-order mark."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text

    def position(self, offset: int) -> tuple[int, int]:
        """Return the line and column, both from 1, of a character."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def offset(self, line: int, column: int) -> int:
        """Return the offset of a line and column, both from 1."""
        line = min(max(line, 1), len(self._line_starts))
        return self._line_starts[line - 1] + min(column - 1, len(self.line(line)))

    def line(self, number: int) -> str:
        """Return a line, without its end."""
        start, *after = self._line_starts[number - 1 : number + 1]
        return self.text[start : after[0] if after else None].rstrip("\r\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(end.end() for end in re.finditer(r"\r\n?|\n", self.text))]


@dataclass(frozen=True, slots=True)
class Place:
    """A range of characters in a source; `end` is exclusive."""

    source: Source
    start: int = 0
    end: int = 0

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]


class UnreadableError(Exception):
    """A file that cannot become a Source. `code` is that of the diagnostic."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Files:
    """The compiler's view of the disk. An editor's unsaved text stands in for the saved file."""

    def __init__(self, unsaved: Mapping[Path, str] | None = None) -> None:
        self._unsaved = {Path(os.path.abspath(p)): text for p, text in (unsaved or {}).items()}

    def exists(self, path: Path) -> bool:
        """Say whether there is a file, saved or not."""
        return Path(os.path.abspath(path)) in self._unsaved or os.path.isfile(path)

    def under(self, folder: Path, ending: str) -> list[Path]:
        """List the files with this ending in and below a folder, leaving out hidden ones."""
        base = Path(os.path.abspath(folder))
        found = {folder / p.relative_to(base) for p in self._unsaved if p.is_relative_to(base)}
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found.update(Path(parent, name) for name in names)
        wanted = [p for p in found if p.name.lower().endswith(ending) and p.name[0] != "."]
        return sorted(wanted, key=Path.as_posix)

    def read(self, path: Path) -> Source:
        """Return a file's text, or raise UnreadableError."""
        text = self._unsaved.get(Path(os.path.abspath(path)))
        if text is not None:
            data = text.encode(errors="replace")
        else:
            try:
                with open(path, "rb") as file:
                    data = file.read(MAX_FILE_BYTES + 1)
            except OSError as error:
                message = f"this file cannot be read: {(error.strerror or '').lower()}"
                raise UnreadableError("unreadable-file", message) from None
        if len(data) > MAX_FILE_BYTES:
            raise UnreadableError("limit-exceeded", "this file is larger than the limit of 8 MiB")
        try:
            return Source(path, decode(data))
        except ValueError as error:
            raise UnreadableError("unreadable-file", str(error)) from None
