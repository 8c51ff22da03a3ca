"""Builds a document from events: anchors, merge keys, repeated keys and limits."""

from collections.abc import Iterable
from dataclasses import dataclass

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.events import (
    MAX_DEPTH,
    TOO_DEEP,
    DocumentError,
    Event,
    json_events,
    yaml_events,
)
from playbook_compiler.documents.tree import Mapping, Node, Scalar, Sequence
from playbook_compiler.source import Place, Source
from playbook_runtime.errors import shorten

_MAX_ALIASED_NODES = 1_000_000
_MAX_ALIASED_CHARACTERS = 64 * 2**20


@dataclass(slots=True)
class _Built:
    """A node, with what it would measure if every alias in it were written out."""

    node: Node
    anchor: str | None = None
    size: int = 1
    characters: int = 0
    depth: int = 0
    key: Scalar | None = None  # of a mapping, while it waits for the value


def read_document(source: Source, report: Report) -> Node | None:
    """Parse YAML, or JSON if the name says so. None means that a fault was reported."""
    events = json_events if source.path.suffix.lower() == ".json" else yaml_events
    try:
        return _build(source, events(source.text), report)
    except DocumentError as error:
        start = min(error.start, len(source.text.rstrip()))
        place = Place(source, start, min(start + 1, len(source.text)))
        report.add(error.code, place, str(error), error.help)
        return None


def _build(source: Source, events: Iterable[Event], report: Report) -> Node:
    root = Sequence(source, 0, 0)
    stack = [_Built(root)]
    anchors: dict[str | None, _Built] = {}
    aliased_nodes = aliased_characters = 0
    for kind, start, end, text, style, anchor in events:
        if kind == "scalar":
            # Databases refuse it, and validation uses it to mark a fault already reported.
            if "\0" in text:
                raise DocumentError("this text holds the character U+0000", start, "delete it")
            built = _Built(Scalar(source, start, end, text, style), anchor, 1, len(text))
        elif kind == "end":
            built = stack.pop()
            _close(built.node, start, end, report)
        elif kind == "alias":
            if anchor not in anchors:
                help = f"if this is text, put it in quotes; otherwise define `&{anchor}` above"
                raise DocumentError(
                    f"`*` repeats an earlier value, but none is marked `&{anchor}`", start, help
                )
            built = anchors[anchor]
            aliased_nodes += built.size
            aliased_characters += built.characters
            if aliased_nodes > _MAX_ALIASED_NODES or aliased_characters > _MAX_ALIASED_CHARACTERS:
                message = "aliases expand past the limit of 1,000,000 values or 64 MiB"
                raise DocumentError(message, start, "use `*` to repeat less", "limit-exceeded")
        else:
            built = _Built((Mapping if kind == "mapping" else Sequence)(source, start, end), anchor)
        if len(stack) + built.depth > MAX_DEPTH + 1:
            raise DocumentError(TOO_DEEP, start, code="limit-exceeded")
        if kind == "mapping" or kind == "sequence":
            stack.append(built)
            continue
        if built.anchor is not None and kind != "alias":
            anchors[built.anchor] = built
        _attach(stack[-1], built, report)
    return root.items[0] if root.items else Scalar(source, 0, 0, "")


def _attach(parent: _Built, child: _Built, report: Report) -> None:
    parent.size += child.size
    parent.characters += child.characters
    if child.depth >= parent.depth:
        parent.depth = child.depth + 1
    holder, node = parent.node, child.node
    if isinstance(holder, Sequence):
        holder.items.append(node)
    elif parent.key is None:
        if not isinstance(node, Scalar):
            raise DocumentError(
                "this bracket is read as the start of a key",
                node.start,
                "put the whole value in quotes",
            )
        parent.key = node
    elif isinstance(holder, Mapping):
        key, parent.key = parent.key, None
        if key.text in holder.keys:
            help = f"it is also on line {holder.keys[key.text].place.line}; keep one of the two"
            report.add("duplicate-key", key.place, f"the key {shorten(key.text)} is repeated", help)
        else:
            holder.keys[key.text], holder.values[key.text] = key, node


def _close(node: Node, start: int, end: int, report: Report) -> None:
    assert isinstance(node, Sequence | Mapping)
    inside = node.items if isinstance(node, Sequence) else node.values.values()
    # A block collection has no closing mark, and its end event stands at whatever comes next.
    node.end = end if end > start else max([node.end, *(item.end for item in inside)])
    if isinstance(node, Mapping) and "<<" in node.keys and not node.keys["<<"].style:
        key, merged = node.keys.pop("<<"), node.values.pop("<<")
        for other in merged.items if isinstance(merged, Sequence) else [merged]:
            if not isinstance(other, Mapping):
                message = "`<<` can only merge keys and their values"
                help = "write `<<: *name`, where `&name` marks a block of keys above"
                report.add("invalid-value", key.place, message, help)
                continue
            for name, value in other.values.items():
                if name not in node.keys:
                    node.keys[name], node.values[name] = other.keys[name], value
