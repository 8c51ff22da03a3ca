"""Reads the files that a playbook names: those that it imports, and its lists."""

import os
from pathlib import Path
from typing import Any

from playbook_compiler.checker.list_files import read_entries
from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.checker.sites import parse_site
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.tree import Mapping, Node, Scalar, Sequence
from playbook_compiler.documents.validation import BROKEN, KeyPath, Validated
from playbook_compiler.project import Project
from playbook_compiler.shared import Shared
from playbook_compiler.source import Files, Source, UnreadableError
from playbook_runtime.errors import shorten

MAX_IMPORT_DEPTH = 16
MAX_ENTRIES = 200_000


class Reader:
    """Each method reports why a file cannot be used, at the place that names it."""

    def __init__(self, project: Project, files: Files, report: Report) -> None:
        self._project = project
        self._files = files
        self._report = report
        self.is_complete = True  # false once an import has been lost, and its names with it

    def with_imports(self, playbook: Validated[Any]) -> list[Validated[Shared]]:
        """Return each imported file once, and then the playbook."""
        done: dict[str, Validated[Shared]] = {}

        def visit(document: Validated[Shared], above: list[Path]) -> None:
            chain = [*above, document.root.source.path]
            self.is_complete &= document.is_sound("imports")
            for index, name in enumerate(document.value.imports):
                if name != BROKEN:
                    named = document.root.at("imports", index)
                    path = self._import_path(named, chain)
                    if path is None or os.path.realpath(path) not in done:
                        imported = self._document(named, path) if path else None
                        self.is_complete &= imported is not None
                        if imported is not None:
                            visit(imported, chain)
            done[os.path.realpath(chain[-1])] = document

        visit(playbook, [])
        return list(done.values())

    def lines(self, named: Node) -> Sequence | None:
        """Return the entries of a list file."""
        if (path := self._path(named)) is None or (source := self._read(named, path)) is None:
            return None
        if (entries := read_entries(source, self._report)) is None:
            return None
        if len(entries) > MAX_ENTRIES:
            message = f"this list passes the limit of {MAX_ENTRIES:,} entries"
            help = "keep it in the database, and look values up with a query"
            self._report.add("limit-exceeded", named.place, message, help)
            return None
        if not entries:
            message = f"{shorten(path.name)} has no entries, so nothing could be found in it"
            self._report.add("invalid-value", named.place, message, "put an entry on each line")
            return None
        return Sequence(source, 0, len(source.text), [*entries])

    def _import_path(self, named: Node, chain: list[Path]) -> Path | None:
        if (path := self._path(named)) is None:
            return None
        if os.path.realpath(path) in map(os.path.realpath, chain):
            route = " → ".join(f"`{each.name}`" for each in [*chain, path])
            help = "move what they share into a file of its own"
            self._report.add("definition-cycle", named.place, f"imports go round: {route}", help)
            return None
        if len(chain) > MAX_IMPORT_DEPTH:
            message = f"imports are nested past the limit of {MAX_IMPORT_DEPTH} levels"
            self._report.add("limit-exceeded", named.place, message, "import this one higher up")
            return None
        return path

    def _document(self, named: Node, path: Path) -> Validated[Shared] | None:
        source = self._read(named, path) and self._report.read(self._files, path)
        root = source and read_document(source, self._report)
        if isinstance(root, Mapping) and root.keys:
            return Validated(Shared, root, self._report)
        if root is not None:
            help = "it should hold `definitions`, `lists`, `tables`, `scores` or `imports`"
            message = f"{shorten(path.name)} has nothing to import"
            self._report.add("invalid-value", named.place, message, help)
        return None

    def _path(self, named: Node) -> Path | None:
        assert isinstance(named, Scalar)
        path = self._project.resolve(named.text, beside=named.source.path)
        if path is None:
            help = "move it inside; the project ends at `playbookc.toml`, or else at `.git`"
            message = f"{shorten(named.text)} is outside this project"
            self._report.add("invalid-value", named.place, message, help)
            return None
        return Path(os.path.normpath(path))

    def _read(self, named: Node, path: Path) -> Source | None:
        try:
            if not self._files.exists(path):  # nor a pipe or a device, which could never end
                raise UnreadableError("unreadable-file", "there is no such file")
            source = self._files.read(path)
            if "\0" in source.text:
                raise UnreadableError("unreadable-file", "it is not text; save it as UTF-8")
            return source
        except UnreadableError as error:
            help = f"the path is relative to {named.source.path.name}"
            self._report.add(error.code, named.place, f"{shorten(path, 200)}: {error}", help)
            return None


def parse_shared(path: Path, files: Files, report: Report) -> tuple[Node | None, list[Site]]:
    """Read a file of shared names by itself. Only a playbook can give its names a meaning."""
    source = report.read(files, path)
    root = read_document(source, report) if source else None
    if root is None:
        return None, []
    shared = Validated(Shared, root, report)
    texts: list[KeyPath] = [
        ("definitions", name) for name, x in shared.value.definitions.items() if isinstance(x, str)
    ]
    signals: list[KeyPath] = [
        ("scores", name, at, "when")
        for name, x in shared.value.scores.items()
        for at in range(len(x))
    ]
    nodes = [root.at(*each) for each in (*texts, *signals) if shared.is_sound(*each)]
    return root, [site for node in nodes if (site := parse_site(node, Scope(report)))]
