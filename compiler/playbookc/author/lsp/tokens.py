"""Semantic tokens, which colour what YAML sees as plain text."""

import re
from pathlib import Path

from lsprotocol import types

from playbook_compiler.source import Place
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.symbols import Kind

_TYPES: dict[Kind, str] = {
    "query": "namespace", "column": "property", "input": "parameter", "definition": "variable",
    "variable": "variable", "function": "function", "label": "enumMember", "keyword": "keyword",
    "string": "string", "number": "number", "operator": "operator", "history": "namespace",
}  # fmt: skip
LEGEND = types.SemanticTokensLegend(list(dict.fromkeys(_TYPES.values())), [])


def semantic_tokens(
    editor: Editor, path: Path, params: types.SemanticTokensParams
) -> types.SemanticTokens:
    """Return a token for each part of a condition, and for each other name."""
    data: list[int] = []
    last = types.Position(0, 0)
    for mention in editor.index(path).mentions:
        if mention.symbol.kind not in _TYPES:
            continue
        place, kind = mention.place, LEGEND.token_types.index(_TYPES[mention.symbol.kind])
        # Not every editor can show a token that spans lines.
        for part in re.finditer(r"\S[^\r\n]*", place.text):
            start, end = (place.start + offset for offset in part.span())
            span = editor.range(Place(place.source, start, end))
            down = span.start.line - last.line
            right = span.start.character - (0 if down else last.character)
            data += [down, right, span.end.character - span.start.character, kind, 0]
            last = span.start
    return types.SemanticTokens(data)
