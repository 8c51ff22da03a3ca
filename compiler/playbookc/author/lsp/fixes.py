"""Quick fixes."""

from collections.abc import Iterable

from lsprotocol import types

from playbook_compiler.diagnostics import Diagnostic
from playbook_runtime.errors import shorten
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.publishing import to_protocol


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
