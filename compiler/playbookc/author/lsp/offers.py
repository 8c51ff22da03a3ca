"""What completion offers in playbooks and in their tests alike."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

from lsprotocol.types import CompletionItemKind as Icon

from playbook_compiler.documents.fields import Section
from playbook_compiler.documents.validation import BROKEN, KeyPath, fields_of, section_at
from playbookc.author.lsp.descriptions import describe
from playbookc.author.lsp.symbols import Index, Symbol


class Offer(NamedTuple):
    """One thing that may be typed."""

    label: str
    icon: Icon
    about: str | None = None


def offer_keys(model: type[Section], path: KeyPath) -> Iterator[Offer]:
    """Offer the keys of the mapping at `path`."""
    for name, field in fields_of(section_at(model, path)).items():
        yield Offer(name, Icon.Property, field.description)


def offer_choices(annotation: Any) -> Iterator[Offer]:
    """Offer the fixed values of a key."""
    if annotation is bool:
        yield from (Offer(choice, Icon.Value) for choice in ("true", "false"))
    elif get_origin(annotation) is Literal:
        yield from (Offer(choice, Icon.Value) for choice in get_args(annotation))
    else:
        for inner in get_args(annotation):
            yield from offer_choices(inner)


def offer_labels(index: Index) -> Iterator[Offer]:
    """Offer a playbook's labels."""
    document = index.analysis.document
    for label in document.value.labels if document else ():
        if label.label_id != BROKEN:
            yield offer_symbol(index, Symbol("label", label.label_id), Icon.EnumMember)


def offer_queries(index: Index) -> Iterator[Offer]:
    """Offer the queries, histories and lists of objects that a condition can read."""
    for query in index.scope.queries.values():
        yield offer_symbol(index, index.rows_called(query.id), Icon.Module)


def offer_members(index: Index, owner: str) -> Iterator[Offer]:
    """Offer what may follow `owner.` in a condition."""
    if owner == "input":
        for name, field in index.scope.inputs.items():
            if not (field and field.fields):  # which reads like a query
                yield offer_symbol(index, Symbol("input", name), Icon.Field)
    elif query := index.scope.queries.get(owner):
        for key, column in query.columns.items():
            yield Offer(column.name, Icon.Field, describe(index, Symbol("column", key, owner)))


def offer_symbol(index: Index, symbol: Symbol, icon: Icon) -> Offer:
    """Offer a name, with its description."""
    return Offer(symbol.name, icon, describe(index, symbol))
