"""What the lenses share."""

from lsprotocol import types

from playbook_compiler.documents.tree import Node, Scalar
from playbook_compiler.source import Place
from playbookc.author.lsp.editor import Editor


def lens_over(editor: Editor, node: Node, title: str, command: str, *more: str) -> types.CodeLens:
    """Return a lens whose command is given the URI of the node's file, and then `more`."""
    return types.CodeLens(
        editor.range(Place(node.source, node.start, node.start)),
        types.Command(title, command, arguments=[editor.uri(node.source.path), *more]),
    )


def text_at(node: Node, key: str) -> str | None:
    """Return the text under a key, if that is what it holds."""
    return value.text if isinstance(value := node.child(key), Scalar) else None
