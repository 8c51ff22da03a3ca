"""Go to definition, and find references."""

from pathlib import Path

from lsprotocol import types

from playbookc.author.lsp.editor import Editor

_NAMED = ("label", "definition", "input", "query", "column")


def definition(editor: Editor, path: Path, params: types.DefinitionParams) -> types.Location | None:
    """Return where the name under the cursor is declared."""
    index = editor.index(path)
    mention = index.at(editor.offset(path, params.position))
    place = index.declaration(mention.symbol) if mention else None
    return editor.location(place) if place else None


def references(
    editor: Editor, path: Path, params: types.ReferenceParams
) -> list[types.Location] | None:
    """Return the playbook's uses of the name under the cursor."""
    index = editor.index(path)
    mention = index.at(editor.offset(path, params.position))
    if mention is None or mention.symbol.kind not in _NAMED:
        return None
    places = [each.place for each in index.of(mention.symbol) if not each.declares]
    if params.context.include_declaration and (declared := index.declaration(mention.symbol)):
        places.insert(0, declared)
    return [editor.location(place) for place in places]
