"""Sends diagnostics, each under the file that it is in, and offers their quick fixes."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from lsprotocol import types

from playbook_compiler.diagnostics import Diagnostic, in_order
from playbook_runtime.errors import shorten
from playbookc.author.lsp.editor import Editor

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


class Publisher:
    """Several checks may report on one file, so what each found is kept apart and merged."""

    def __init__(
        self, editor: Editor, send: Callable[[types.PublishDiagnosticsParams], None]
    ) -> None:
        self._editor = editor
        self._send = send
        self._found: dict[Path, dict[Hashable, list[Diagnostic]]] = {}  # by file, then check

    def publish(self, check: Hashable, subject: Path, diagnostics: list[Diagnostic]) -> None:
        """Replace all that a check found before. Its subject is always answered, and last."""
        old = {path: found.pop(check) for path, found in self._found.items() if check in found}
        new: dict[Path, list[Diagnostic]] = {}
        for each in diagnostics:
            new.setdefault(Path(each.path), []).append(each)
        for path, found in new.items():
            self._found.setdefault(path, {})[check] = found
        for path in (*sorted((old.keys() | new.keys()) - {subject}), subject):
            buffer = self._editor.buffers.get(path)
            shown = [to_protocol(self._editor, each) for each in self.found_in(path)]
            version = buffer.version if buffer else None
            self._send(types.PublishDiagnosticsParams(self._editor.uri(path), shown, version))

    def withdraw(self, check: Hashable) -> None:
        """Drop what a check found, ahead of a publication that would show it again."""
        for found in self._found.values():
            found.pop(check, None)

    def expire(self, path: Path) -> None:
        """Drop what was found in a file whose text has changed, as its places are now wrong."""
        self._found.pop(path, None)

    def found_in(self, path: Path) -> list[Diagnostic]:
        """Return what all checks have found in a file."""
        return in_order(each for found in self._found.get(path, {}).values() for each in found)


def to_protocol(editor: Editor, diagnostic: Diagnostic) -> types.Diagnostic:
    """Return a diagnostic as an editor takes it."""
    return types.Diagnostic(
        editor.range(diagnostic.place),
        diagnostic.message + (f"\nhelp: {diagnostic.help}" if diagnostic.help else ""),
        _SEVERITIES[diagnostic.severity],
        diagnostic.code,
        source="playbookc",
    )


def quick_fixes(
    editor: Editor, diagnostics: Iterable[Diagnostic], params: types.CodeActionParams
) -> list[types.CodeAction]:
    """Return the fix of each diagnostic on the lines asked about."""
    first, last = params.range.start.line + 1, params.range.end.line + 1
    actions = []
    for found in diagnostics:
        if found.fix is None or found.end_line < first or found.line > last:
            continue
        shown, old, new = to_protocol(editor, found), found.place.text, found.fix.replacement
        if old and new:
            title = f"Change {shorten(old)} to {shorten(new)}"
        else:
            title = f"Insert {shorten(new)}" if new else f"Remove {shorten(old)}"
        changes = {params.text_document.uri: [types.TextEdit(shown.range, new)]}
        actions.append(
            types.CodeAction(
                title,
                types.CodeActionKind.QuickFix,
                diagnostics=[shown],
                is_preferred=found.fix.safe,
                edit=types.WorkspaceEdit(changes=changes),
            )
        )
    return actions
