"""The editor for conditions and files, with the language server's help.

The browser owns the text that is being typed. It sends each change, and takes one from here only
if nothing was typed meanwhile, so a slow answer can neither lose a key nor move the cursor.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from lsprotocol import types
from nicegui import ui
from nicegui.events import GenericEventArguments

from playbook_compiler.diagnostics import Diagnostic
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.workbench.faults import TONES, faults_of, link_to, show_fault
from playbookc.author.workbench.passages import Passage, Span, WholeFile, difference, merged
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import box, button, complain, live, notice, say, watch
from playbookc.project.editing import Edit, apply_edits
from playbookc.reports.pages.rendering import prose

ui.codemirror  # noqa: B018 - naming it makes NiceGUI serve the CodeMirror that our script imports

_Message = dict[str, Any]
_MOST_FAULTS = 20
_TYPES: dict[object, str] = {
    types.CompletionItemKind.Function: "function",
    types.CompletionItemKind.Keyword: "keyword",
}


class _View(ui.element, component="code_editor.js"):
    """The part that is in the browser."""


class CodeEditor:
    """Draws a passage with its faults below. `owns` picks the faults to write out there."""

    def __init__(
        self,
        tab: Tab,
        passage: Passage,
        label: str,
        owns: Callable[[Diagnostic], bool] = lambda _: True,
        *,
        read_only: bool = False,
        line: int = 0,
        focus: bool = False,
    ) -> None:
        self._tab, self._passage, self._owns, self._read_only = tab, passage, owns, read_only
        self._is_file = isinstance(passage, WholeFile)
        self.typed, self._version = passage.text(), 0  # as the browser has them
        self._opening: float | None = None  # tells each start of the browser's half from the last
        self._is_editing = False
        self._found: list[tuple[Diagnostic, Span | None]] = []
        self._faults = faults_of(tab.bench, passage.path)
        self.checked = Signal()
        self._view = _View().classes(f"code {'whole' if self._is_file else 'condition'}")
        self._view.props.update(
            text=self.typed,
            label=label,
            yaml=self._is_file and passage.path.suffix.lower() in (".yaml", ".yml", ".json"),
            hint="" if self._is_file else "Type a field's name, or press Ctrl+Space",
            locked=read_only,
            line=line,
            focus=focus,
        )
        handlers = {"edited": self._edited, "took": self._took, "asked": self._asked}
        for name, handler in {"opened": lambda _: self._follow(), **handlers}.items():
            self._view.on(name, partial(self._hear, handler))
        with box("faults").props("aria-live=polite aria-label=Problems role=region"):
            live(self._draw_faults, self.checked, key=self._fault_words)
        watch(self._follow, tab.bench.changed, self._faults.job.ended)

    def insert(self, before: str, after: str = "") -> None:
        """Put words at the cursor, and leave it between the two parts."""
        self._view.run_method("insert", before, after)

    def _hear(self, handler: Callable[[_Message], None], event: GenericEventArguments) -> None:
        if event.args["opening"] != self._opening:
            self._opening = event.args["opening"]
            self.typed, self._version = self._view.props["text"], 0
        handler(event.args)

    def _edited(self, change: _Message) -> None:
        base = self.typed
        if not self._take(change):
            return

        def new_texts() -> dict[Path, str]:
            text = merged(base, self.typed, self._passage.text(base))
            if text is None:
                raise PlaybookError("that text has just changed elsewhere; type your change again")
            return {self._passage.path: self._passage.written(text)}

        self._is_editing = True
        try:
            if not self._read_only:
                self._tab.edit(self._passage.what, new_texts)
        finally:
            self._is_editing = False
            self._follow()

    def _took(self, change: _Message) -> None:
        if self._take(change):
            self._follow()

    def _take(self, change: _Message) -> bool:
        """Do to our copy what was done in the browser, unless a message has gone missing."""
        if change["version"] != self._version + 1:
            complain("the connection was lost for a moment; check the last thing that you typed")
            self._view.props["text"] = self._passage.text()
            self._view.run_method("restart", self._view.props["text"])
            return False
        units = _Units(self.typed)
        edit = Edit(units.offset(change["from"]), units.offset(change["to"]), change["insert"])
        self.typed, self._version = apply_edits(self.typed, [edit]), change["version"]
        return True

    def _follow(self) -> None:
        """Send the browser the text as it stands if it has another, or else its marks."""
        if self._is_editing or self._view.is_deleted:
            return
        units, passage = _Units(self.typed), self._passage
        try:
            text = passage.text(self.typed)
        except PlaybookError:  # it has gone, which the screen around it says
            self._view.run_method("mark", self._version, [])
            return
        if text != self.typed:
            start, end, new = difference(self.typed, text)
            self._view.run_method("offer", self._version, *units.of((start, end)), new)
            return
        span_of = passage.spans(text)
        self._found = [(x, span_of(x.place)) for x in self._faults.found() if self._owns(x)]
        marks = [(span_of(x.place), f"is-{x.symbol.kind}") for x in passage.mentions()]
        marks += [(_in_view(at, text), f"at-{TONES[x.severity]}") for x, at in self._found if at]
        shown = [(*units.of(at), name) for at, name in marks if at and at[0] < at[1]]
        self._view.run_method("mark", self._version, shown)
        self.checked.send()

    def _asked(self, question: _Message) -> None:
        answer = None
        units, passage = _Units(self.typed), self._passage
        offset = units.offset(question["at"])
        try:
            if question["version"] != self._version:
                pass
            elif question["kind"] == "completions":
                start, items = passage.completions(self.typed, offset)
                answer = {"from": units.of((start, offset))[0], "options": [*map(_option, items)]}
            elif found := passage.about(self.typed, offset):
                start, end = units.of(found[0])
                answer = {"from": start, "to": end, "html": _html(found[1])}
        except PlaybookError:  # the passage has gone, so there is nothing to offer
            pass
        self._view.run_method("answer", question["number"], answer)

    def _fault_words(self) -> object:
        said = [(x.message, x.help, x.fix, self._is_file and x.line) for x, _ in self._found]
        return said, self._faults.problem, bool(self.typed.strip())

    def _draw_faults(self) -> None:
        if not (self._is_file or self.typed.strip()):
            say("Write when this should match. Until then, the playbook cannot run.", "soft small")
            return
        for number, (fault, span) in enumerate(self._found[:_MOST_FAULTS]):
            with show_fault(fault):
                if fault.fix and span and not self._read_only:
                    new = fault.fix.replacement
                    words = f"Change to {shorten(new).strip('`')}" if new else "Remove it"
                    words = words if fault.place.text else f"Add {shorten(new).strip('`')}"
                    button(words, partial(self._fix, number))
                if span is None:
                    link_to(self._tab, fault)
                elif self._is_file:
                    jump = partial(self._view.run_method, "goTo", fault.line)
                    button(f"Line {fault.line}", jump, "quiet")
        if (more := len(self._found) - _MOST_FAULTS) > 0:
            say(f"And {more:,} more.", "soft small")
        if self._faults.problem and not self._found:
            notice(f"Not everything could be checked: {self._faults.problem}")

    def _fix(self, number: int) -> None:
        def new_texts() -> dict[Path, str]:
            path, text = self._passage.path, self._tab.bench.files.text(self._passage.path)
            for fault, _ in self._found[number : number + 1]:
                if fault.fix and fault.place.source.text == text:
                    edit = Edit(fault.place.start, fault.place.end, fault.fix.replacement)
                    return {path: apply_edits(text, [edit])}
            raise PlaybookError("the text has changed since that was found")

        self._tab.edit("Apply a fix", new_texts)
        self._view.run_method("insert", "", "")


class _Units:
    """Converts offsets. A browser counts a character past U+FFFF, such as an emoji, as two."""

    def __init__(self, text: str) -> None:
        self._wide = [found.start() for found in re.finditer("[\U00010000-\U0010ffff]", text)]

    def of(self, span: Span) -> list[int]:
        return [at + bisect_left(self._wide, at) for at in span]

    def offset(self, units: int) -> int:
        return units - bisect_left([at + n for n, at in enumerate(self._wide)], units)


def _in_view(span: Span, text: str) -> Span:
    """Widen a place between two characters, as of something missing, so it can be underlined."""
    start, end = span
    if start < end:
        return span
    is_at_end = text[start : start + 1] in ("", "\n")
    return (max(0, start - 1), end) if is_at_end else (start, end + 1)


def _option(item: types.CompletionItem) -> dict[str, str]:
    about = item.documentation.value if isinstance(item.documentation, types.MarkupContent) else ""
    typed = re.match(r"`[^`\n]*`: ([^\n]*)", about)
    return {
        "label": item.label,
        "text": item.text_edit.new_text if item.text_edit else item.label,
        "type": _TYPES.get(item.kind, "name"),
        "detail": typed[1] if typed else "",
        "html": _html(about),
    }


def _html(description: str) -> str:
    """Return one of the language server's descriptions, escaped. Only its backticks are heeded."""
    parts = re.sub(r"(?m)^```\n?", "", description).split("\n\n")
    return "".join(f"<p>{prose(each.strip())}</p>" for each in parts if each.strip())
