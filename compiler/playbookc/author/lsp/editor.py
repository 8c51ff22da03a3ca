"""The files that the editor has open, and what the compiler has made of them."""

from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from playbook_compiler.diagnostics import Report
from playbook_compiler.pipeline import Analysis, analyse
from playbook_compiler.project import Project, is_shared
from playbook_compiler.source import Place, Source
from playbookc.author.lsp.mending import without_broken_lines
from playbookc.author.lsp.positions import BOM, Positions
from playbookc.author.lsp.symbols import Index
from playbookc.project.workspace import analyse_playbook, importers_of


@dataclass
class Buffer:
    """An open file."""

    uri: str
    version: int
    text: str


class Editor:
    """Analyses are made on demand, and kept until `forget` is told of a change."""

    def __init__(self) -> None:
        self.encoding = "utf-16"
        self.buffers: dict[Path, Buffer] = {}
        self._analyses: dict[Path, Analysis] = {}
        self._indexes: dict[Path, Index] = {}
        self._last_good: dict[Path, Analysis] = {}

    @property
    def unsaved(self) -> dict[Path, str]:
        return {path: buffer.text for path, buffer in self.buffers.items()}

    def close(self, path: Path) -> None:
        """Go back to what is on disk."""
        self.buffers.pop(path, None)
        self._last_good.pop(path, None)

    def forget(self, path: Path) -> None:
        """Drop what is known of a playbook."""
        self._analyses.pop(path, None)
        self._indexes.pop(path, None)

    def analysis(self, path: Path) -> Analysis:
        """Check a playbook as it stands. Raises PlaybookError if its settings are bad."""
        if path not in self._analyses:
            analysis = self._analyses[path] = analyse_playbook(path, self.unsaved, "none")
            if analysis.scope and path in self.buffers:
                self._last_good[path] = analysis
        return self._analyses[path]

    def index(self, path: Path) -> Index:
        """Return the names in an open file, less those on lines that are not valid YAML."""
        if is_shared(path):  # not kept, since an edit to any playbook may change it
            unsaved = self.unsaved | {path: without_broken_lines(self.source(path))}
            importers = importers_of(path, unsaved).values()
            return Index(next(iter(importers), Analysis(Project.around(path), Report())), path)
        if path not in self._indexes:
            analysis = self._analyses.get(path)
            if analysis is None or analysis.scope is None:
                text = without_broken_lines(self.source(path))
                # Past the settings, so that a fault in them does not take the features away.
                analysis = analyse(path, unsaved=self.unsaved | {path: text}, proofs="none")
            self._indexes[path] = Index(analysis)
        return self._indexes[path]

    def names(self, path: Path) -> Analysis:
        """Return the analysis that knows most of a playbook's names. Its places may be stale."""
        analysis = self.index(path).analysis
        return analysis if analysis.scope else self._last_good.get(path, analysis)

    def source(self, path: Path) -> Source:
        """Return the text of an open file."""
        return Source(path, self.buffers[path].text.removeprefix(BOM))

    def uri(self, path: Path) -> str:
        """Return a file's URI, spelt as the editor does."""
        return self.buffers[path].uri if path in self.buffers else path.as_uri()

    def positions(self, path: Path) -> Positions:
        """Return how the editor counts in a file."""
        buffer = self.buffers.get(path)
        return Positions(self.encoding, buffer is not None and buffer.text.startswith(BOM))

    def offset(self, path: Path, position: types.Position) -> int:
        """Return the offset of a position in an open file."""
        return self.positions(path).offset(self.source(path), position)

    def range(self, place: Place) -> types.Range:
        """Return the range of a place in any file."""
        return self.positions(place.source.path).range(place)

    def location(self, place: Place) -> types.Location:
        """Return the file and range of a place."""
        return types.Location(self.uri(place.source.path), self.range(place))


def path_of(uri: str) -> Path | None:
    """Return the file that a URI names. An old revision shown in a diff is no file."""
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path else None
