"""Formatting, by the same code as `playbookc fmt`."""

from pathlib import Path

from lsprotocol import types

from playbook_compiler.source import Place
from playbook_runtime.errors import PlaybookError
from playbookc.actions.format import format_playbook
from playbookc.author.lsp.editor import Editor


def format_document(
    editor: Editor, path: Path, params: types.DocumentFormattingParams
) -> list[types.TextEdit] | None:
    """Return one edit, from the first change to the last."""
    source = editor.source(path)
    try:
        old, new = source.text, format_playbook(path, source.text)
    except PlaybookError:
        return None  # a diagnostic already says why, and saving should not nag
    if new == old:
        return []
    # An edit may not start or end in the middle of a CRLF.
    start = len(_shared_start(old, new).removesuffix("\r"))
    kept = len(_shared_start(old[start:][::-1], new[start:][::-1]).removesuffix("\n"))
    changed = Place(source, start, len(old) - kept)
    return [types.TextEdit(editor.range(changed), new[start : len(new) - kept])]


def _shared_start(first: str, second: str) -> str:
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return first[: next(differing, len(second))]
