"""Hover: the type and description of a name, or the meaning of a key."""

from pathlib import Path

from lsprotocol import types

from playbook_compiler.documents.tree import Mapping
from playbook_compiler.source import Place
from playbookc.author.lsp.descriptions import describe
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.roles import field_at, walk
from playbookc.author.lsp.symbols import Index


def hover(editor: Editor, path: Path, params: types.HoverParams) -> types.Hover | None:
    """Describe what is under the cursor."""
    index, offset = editor.index(path), editor.offset(path, params.position)
    mention = index.at(offset)
    found = (describe(index, mention.symbol), mention.place) if mention else _key(index, offset)
    if found is None or not found[0]:
        return None
    content = types.MarkupContent(types.MarkupKind.Markdown, found[0])
    return types.Hover(content, editor.range(found[1]))


def _key(index: Index, offset: int) -> tuple[str, Place] | None:
    if not index.root:
        return None
    for path, node in walk(index.root):
        if not isinstance(node, Mapping):
            continue
        for name, key in node.keys.items():
            if key.start <= offset <= key.end and (field := field_at((*path, name))):
                return f"`{name}`\n\n{field.description}", key.place
    return None
