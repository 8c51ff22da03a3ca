"""Completion. The context comes from the text, and the names from the best analysis at hand."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from lsprotocol import types
from lsprotocol.types import CompletionItemKind as Icon

from playbook_compiler.checker.functions import FUNCTIONS
from playbook_compiler.documents.validation import KeyPath
from playbook_compiler.playbook import Playbook
from playbook_compiler.project import is_shared
from playbook_compiler.shared import Shared
from playbook_compiler.source import Place
from playbookc.author.lsp.completion_in_tests import offers_in_tests
from playbookc.author.lsp.cursor import CLOSED_TEXT, cursor_after
from playbookc.author.lsp.descriptions import VARIABLES, describe
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.offers import (
    Offer,
    offer_choices,
    offer_keys,
    offer_labels,
    offer_members,
    offer_queries,
    offer_symbol,
)
from playbookc.author.lsp.symbols import WORDS, Index, Role, Symbol, field_at, role_of
from playbookc.author.testing.discovery import is_test_file

TRIGGERS = [".", "@"]
_LISTED = ("reference", "history key")  # roles whose list items are plain text


def complete(
    editor: Editor, path: Path, params: types.CompletionParams
) -> list[types.CompletionItem]:
    """Return all that may stand at the cursor. The editor filters by what has been typed."""
    source, offset = editor.source(path), editor.offset(path, params.position)
    before = source.text[:offset]
    cursor = cursor_after(before)
    typed, role = cursor.typed.removeprefix(cursor.quote), role_of(cursor.path)
    is_key, is_test = False, is_test_file(path)
    offers: Iterable[Offer]
    if not is_test and (expression := cursor.expression()) is not None:
        offers = offers_in_expression(Index(editor.names(path)), cursor.path, expression)
        typed = re.split(r"\W", typed)[-1]
    elif cursor.is_in_comment or "\n" in typed or "\r" in typed:
        return []
    elif is_test:
        offers, is_key = offers_in_tests(editor, path, cursor)
    elif role == "notice":
        return []
    elif role == "history key" and cursor.may_be_key and cursor.path[-1] == "same":
        offers = offer_members(Index(editor.names(path)), str(cursor.path[1]))
    elif cursor.may_be_key and not (role in _LISTED and _is_after_dash(source.text, offset)):
        offers, is_key = offer_keys(Shared if is_shared(path) else Playbook, cursor.path), True
    else:
        offers = _values(Index(editor.names(path)), cursor.path, role, before)
    has_colon = re.compile(r"\w*[ \t]*:").match(source.text, offset)
    suffix = ": " if is_key and not (cursor.quote or has_colon) else ""
    replaced = editor.range(Place(source, offset - len(typed), offset))
    return [
        types.CompletionItem(
            offer.label,
            kind=offer.icon,
            documentation=types.MarkupContent(types.MarkupKind.Markdown, offer.about or ""),
            sort_text=f"{rank:05}",
            text_edit=types.TextEdit(replaced, offer.label + suffix),
        )
        for rank, offer in enumerate(offers)
    ]


def _is_after_dash(text: str, offset: int) -> bool:
    """Tell the short form of a reference from a key of the long one."""
    return bool(re.search(r"""-[ \t]+["']?[\w@.]*\Z""", text[max(0, offset - 200) : offset]))


def _values(index: Index, path: KeyPath, role: Role | None, before: str) -> Iterator[Offer]:
    catalog = index.analysis.catalog
    entries = catalog.entries if catalog else {}
    match role:
        case "label":
            yield from offer_labels(index)
        case "reference" | "history source":
            for name, versions in entries.items():
                for version, entry in versions.items():
                    if entry.is_history == (role == "history source"):
                        about = describe(index, Symbol("query", name, version))
                        yield Offer(f"{name}@{version}", Icon.Module, about)
            if role == "history source":
                yield Offer("decisions", Icon.Keyword, "This playbook's own stored decisions.")
        case "catalog id":
            yield from (Offer(name, Icon.Module) for name in entries)
        case "catalog version":
            versions = entries.get(_latest("catalog_id", before), {})
            yield from (Offer(version, Icon.Value) for version in versions)
        case "input" | "history key":
            yield from offer_members(index, "input")
        case "query":
            yield from offer_queries(index)
        case "column":
            yield from offer_members(index, _latest("query", before))
        case None if field := field_at(path):
            yield from offer_choices(field.annotation)


def offers_in_expression(index: Index, path: KeyPath, typed: str) -> Iterator[Offer]:
    """Yield all that may follow what has been typed of the expression at a path."""
    code = CLOSED_TEXT.sub(" ", typed)
    if "'" in code or '"' in code:
        return
    if member := re.search(r"\b(\w+)\.\w*\Z", code):
        yield from offer_members(index, member[1])
        return
    yield from offer_queries(index)
    is_a_condition = role_of(path) != "never stored"
    for name in index.scope.definitions if is_a_condition else ():
        if path[1:2] != (name,):
            yield offer_symbol(index, Symbol("definition", name), Icon.Variable)
    if index.scope.inputs:
        yield Offer("input", Icon.Module, "The values that each case supplies.")
    if not is_a_condition:
        return
    for name in VARIABLES if path == ("confidence_computation", "formula") else ["now"]:
        yield offer_symbol(index, Symbol("variable", name), Icon.Constant)
    yield from (offer_symbol(index, Symbol("function", name), Icon.Function) for name in FUNCTIONS)
    yield from (Offer(word, Icon.Keyword) for word in sorted(WORDS))


def _latest(key: str, text: str) -> str:
    """Return the value last given to a key."""
    values: list[str] = re.findall(rf"""\b{key}["']?\s*:\s*["']?(\w+)""", text)
    return values[-1] if values else ""
