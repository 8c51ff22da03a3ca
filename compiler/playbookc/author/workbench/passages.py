"""What a code editor holds: a whole file, or one condition with no YAML around it.

Offsets count the characters of the editor's text, in which every line ends with `\\n`.
"""

import os
import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lsprotocol import types

from playbook_compiler.documents.tree import Node, Scalar
from playbook_compiler.documents.validation import KeyPath
from playbook_compiler.project import is_playbook, is_shared
from playbook_compiler.source import Place, Source
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.lsp.completion import complete, offers_in_expression
from playbookc.author.lsp.descriptions import describe, hover
from playbookc.author.lsp.symbols import Index, Mention
from playbookc.author.testing.discovery import is_test_file
from playbookc.author.workbench.bench import Bench
from playbookc.project.document_edits import with_value
from playbookc.project.document_layout import newline_of
from playbookc.project.editing import Edit, apply_edits
from playbookc.project.rule_entries import Kind, entries_of

Span = tuple[int, int]


class Passage(ABC):
    """Each method looks at the working copy as it is now, and may raise PlaybookError."""

    what: str  # names an edit, for Undo

    def __init__(self, bench: Bench, path: Path) -> None:
        self.bench, self.path = bench, path

    @abstractmethod
    def text(self, typed: str = "") -> str:
        """Return the text to show. That is `typed`, if writing it would give what is there."""

    @abstractmethod
    def written(self, typed: str) -> str:
        """Return the file's text with this in it."""

    @abstractmethod
    def spans(self, typed: str) -> Callable[[Place], Span | None]:
        """Return what finds a place of the file in the editor, unless it is outside."""

    @abstractmethod
    def mentions(self) -> list[Mention]:
        """Return the parts to colour."""

    @abstractmethod
    def completions(self, typed: str, offset: int) -> tuple[int, list[types.CompletionItem]]:
        """Return where the word at the cursor begins, and all that may stand there."""

    @abstractmethod
    def about(self, typed: str, offset: int) -> tuple[Span, str] | None:
        """Return the name at an offset, and its description."""


class WholeFile(Passage):
    """A file, whose own line ends are kept."""

    def __init__(self, bench: Bench, path: Path) -> None:
        super().__init__(bench, path)
        self.what = f"Edit {bench.files.name(path)}"
        self._has_names = is_playbook(path) or is_shared(path)

    def text(self, typed: str = "") -> str:
        return re.sub(r"\r\n?", "\n", self._source().text)

    def written(self, typed: str) -> str:
        source, shown = self._source(), Source(self.path, self.text())
        start, end, new = difference(shown.text, typed)
        start, end = (source.offset(*shown.position(each)) for each in (start, end))
        return apply_edits(
            source.text, [Edit(start, end, new.replace("\n", newline_of(source.text)))]
        )

    def spans(self, typed: str) -> Callable[[Place], Span | None]:
        shown = Source(self.path, typed)

        def span(place: Place) -> Span | None:
            if not is_in(place, self.path):
                return None
            position = place.source.position
            return shown.offset(*position(place.start)), shown.offset(*position(place.end))

        return span

    def mentions(self) -> list[Mention]:
        return self.bench.editor(self.path).index(self.path).mentions if self._has_names else []

    def completions(self, typed: str, offset: int) -> tuple[int, list[types.CompletionItem]]:
        if not (self._has_names or is_test_file(self.path)):
            return offset, []
        editor, shown = self.bench.editor(self.path), Source(self.path, typed)
        positions, document = editor.positions(self.path), self._document()
        params = types.CompletionParams(document, positions.position(shown, offset))
        items = complete(editor, self.path, params)
        if items and isinstance(edit := items[0].text_edit, types.TextEdit):
            offset = positions.offset(shown, edit.range.start)
        return offset, items

    def about(self, typed: str, offset: int) -> tuple[Span, str] | None:
        if not self._has_names:
            return None
        editor, shown = self.bench.editor(self.path), Source(self.path, typed)
        positions, document = editor.positions(self.path), self._document()
        params = types.HoverParams(document, positions.position(shown, offset))
        found = hover(editor, self.path, params)
        if not (found and found.range and isinstance(found.contents, types.MarkupContent)):
            return None
        start, end = (positions.offset(shown, x) for x in (found.range.start, found.range.end))
        return (start, end), found.contents.value

    def _document(self) -> types.TextDocumentIdentifier:
        return types.TextDocumentIdentifier(self.path.as_uri())

    def _source(self) -> Source:
        if (text := self.bench.files.text(self.path)) is None:
            raise PlaybookError(f"{self.bench.files.name(self.path)} is no longer there")
        return Source(self.path, text)


class Condition(Passage):
    """The condition of a rule or a tag. White space at its ends stays out of the file."""

    def __init__(self, bench: Bench, path: Path, kind: Kind, name: str) -> None:
        super().__init__(bench, path)
        self.what = f"Edit the condition of {name}"
        self._kind, self._name = kind, name

    def text(self, typed: str = "") -> str:
        scalar = self._scalar()
        text = re.sub(r"\r\n?", "\n", scalar.text.strip()) if scalar else ""
        return typed if typed.strip() == text else text

    def written(self, typed: str) -> str:
        root, steps = self._find()
        is_same = self.text(typed) == typed
        return root.source.text if is_same else with_value(root, steps, typed.strip())

    def spans(self, typed: str) -> Callable[[Place], Span | None]:
        if (scalar := self._scalar()) is None:
            return lambda _: None
        # Quoting and folding keep all but white space in order, so those characters pair off.
        here = [at for at, each in enumerate(typed) if not each.isspace()]
        solid = (at for at, each in enumerate(scalar.text) if not each.isspace())
        there = [scalar.place_of(at, at + 1).start for at in solid]

        def span(place: Place) -> Span | None:
            is_inside = scalar.start <= place.start <= place.end <= scalar.end
            if not (is_inside and is_in(place, self.path)):
                return None
            covered = here[bisect_left(there, place.start) : bisect_left(there, place.end)]
            if covered:
                return covered[0], covered[-1] + 1
            before = here[: bisect_left(there, place.start)]
            return (before[-1] + 1,) * 2 if before else (0, 0)

        return span

    def mentions(self) -> list[Mention]:
        (root, steps), scalar = self._find(), self._scalar()
        return list(self._index().in_scalar(root, steps, scalar)) if scalar else []

    def completions(self, typed: str, offset: int) -> tuple[int, list[types.CompletionItem]]:
        before = typed[:offset]
        word = re.split(r"\W", before)[-1]
        index, steps = self._index(), self._find()[1]
        offers = list(offers_in_expression(index, steps, before))
        # An author knows a field's name, but not what must stand before it.
        fields = [
            each._replace(label=f"{owner.label}.{each.label}")
            for owner in offers
            if owner.icon is types.CompletionItemKind.Module
            for each in offers_in_expression(index, steps, f"{owner.label}.")
        ]
        markdown = partial(types.MarkupContent, types.MarkupKind.Markdown)
        return offset - len(word), [
            types.CompletionItem(x.label, kind=x.icon, documentation=markdown(x.about or ""))
            for x in fields + offers
        ]

    def about(self, typed: str, offset: int) -> tuple[Span, str] | None:
        span_of = self.spans(typed)
        for mention in reversed(self.mentions()):
            span = span_of(mention.place)
            is_there = span and span[0] <= offset <= span[1]
            if span and is_there and (said := describe(self._index(), mention.symbol)):
                return span, said
        return None

    def _index(self) -> Index:
        return Index(self.bench.analysis(self.path))

    def _scalar(self) -> Scalar | None:
        root, steps = self._find()
        node = root.at(*steps)
        return node if isinstance(node, Scalar) else None

    def _find(self) -> tuple[Node, KeyPath]:
        if document := self.bench.analysis(self.path).document:
            for entry in entries_of(document.root, self._kind):
                if entry.id == self._name:
                    return document.root, (*entry.steps, self._kind.condition_key)
        raise PlaybookError(f"there is no {self._kind.noun} {shorten(self._name)} any more")


def is_in(place: Place, path: Path) -> bool:
    """Say whether a place is in a file, however an import spelt its path."""
    return place.source.path == path or Path(os.path.abspath(place.source.path)) == path


def difference(old: str, new: str) -> Edit:
    """Return the shortest single edit that makes one text into another."""
    start = len(os.path.commonprefix([old, new]))  # noqa: RUF071 - they are not paths
    tail = len(os.path.commonprefix([old[start:][::-1], new[start:][::-1]]))  # noqa: RUF071
    return Edit(start, len(old) - tail, new[start : len(new) - tail])


def merged(base: str, typed: str, current: str) -> str | None:
    """Return a text with the changes of both that were made from `base`, unless they overlap."""
    if current in (base, typed):
        return typed
    first, second = sorted([difference(base, typed), difference(base, current)])
    return apply_edits(base, [first, second]) if first.end <= second.start else None
