"""Ways around a playbook: go to definition, find references, and the outline."""

from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types
from lsprotocol.types import SymbolKind

from playbook_compiler.checker.definitions import SECTIONS
from playbook_compiler.documents.tree import Mapping, Node, Scalar, Sequence
from playbook_compiler.source import Place
from playbookc.author.lsp.editor import Editor

_NAMED = ("label", "definition", "input", "query", "history", "column")
# The key that names a list item, with the item's icon and the key shown beside the name.
_ITEMS = {
    "field_name": (SymbolKind.Field, "field_type"),
    "label_id": (SymbolKind.EnumMember, "severity"),
    "rule_id": (SymbolKind.Function, "outcome"),
    "tag_id": (SymbolKind.Key, ""),
    "module_id": (SymbolKind.Module, "display_name"),
    "evidence_id": (SymbolKind.Struct, "display_name"),
    "guidance_id": (SymbolKind.String, ""),
    "guarantee_id": (SymbolKind.Boolean, "label"),
}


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


def outline(
    editor: Editor, path: Path, params: types.DocumentSymbolParams
) -> list[types.DocumentSymbol]:
    """Return the top-level keys, each with the named items below it."""
    root = editor.index(path).root
    if not isinstance(root, Mapping):
        return []
    sections = []
    for name, value in root.values.items():
        section = _symbol(editor, root.keys[name], value, SymbolKind.Namespace)
        if name in (*SECTIONS, "history") and isinstance(value, Mapping):
            section.children = [
                _symbol(editor, key, value.values[each], SymbolKind.Variable)
                for each, key in value.keys.items()
            ]
        else:
            section.children = list(_items(editor, value))
        sections.append(section)
    return sections


def _items(editor: Editor, node: Node) -> Iterator[types.DocumentSymbol]:
    if isinstance(node, Mapping):
        for value in node.values.values():
            yield from _items(editor, value)
    if not isinstance(node, Sequence):
        return
    for item in node.items:
        for key, (kind, beside) in _ITEMS.items():
            if isinstance(name := item.child(key), Scalar):
                symbol, detail = _symbol(editor, name, item, kind), item.child(beside)
                symbol.detail = detail.text if isinstance(detail, Scalar) else None
                if fields := item.child("fields"):
                    symbol.children = list(_items(editor, fields))
                yield symbol


def _symbol(editor: Editor, name: Scalar, body: Node, kind: SymbolKind) -> types.DocumentSymbol:
    # Editors refuse a blank name, and a name outside its range, as an alias's may be.
    extent = Place(name.source, min(name.start, body.start), max(name.end, body.end))
    return types.DocumentSymbol(
        name.text.strip() or "?", kind, editor.range(extent), editor.range(name.place)
    )
