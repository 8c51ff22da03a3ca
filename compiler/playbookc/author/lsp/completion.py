"""Completion. The context comes from the text, and the names from the best analysis at hand."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from lsprotocol import types
from lsprotocol.types import CompletionItemKind as Icon

from playbook_compiler.checker.functions import FUNCTIONS
from playbook_compiler.checker.notices import value_spans
from playbook_compiler.documents.validation import BROKEN, KeyPath, fields_of, section_at
from playbook_compiler.playbook import Playbook
from playbook_compiler.project import is_shared
from playbook_compiler.shared import Shared
from playbook_compiler.source import Place
from playbookc.author.lsp.descriptions import VARIABLES, describe
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.symbols import WORDS, Index, Role, Symbol, field_at, role_of

TRIGGERS = [".", "@"]
_LISTED = ("reference", "history key")  # roles whose list items are plain text
_CLOSED_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_LINE = re.compile(r"(?:\A|\r\n?|\n)( *)([^\r\n]*)")
_DASH = re.compile(r"-[ \t]+|-(?=[\r\n])")
_KEY = re.compile(r"""(["']?)([\w.<-]+)\1[ \t]*:(?:[ \t]+|(?=[\r\n])|\Z)""")
_ANCHOR = re.compile(r"&\S+[ \t]*")
_FLOW = re.compile(
    r"""\#[^\r\n]*|&[\w-]+|[\[\]{},:]|"(?:[^"\\\r\n]|\\.)*"?|'(?:[^'\r\n]|'')*'?
    |\S(?:[^\[\]{},:\r\n]|:(?=\S))*""",
    re.VERBOSE,
)


class _Cursor(NamedTuple):
    """`typed` is the scalar so far, with its opening quote. Each list index in `path` is 0."""

    path: KeyPath
    typed: str
    may_be_key: bool


class _Offer(NamedTuple):
    label: str
    icon: Icon
    about: str | None = None
    suffix: str = ""


def complete(
    editor: Editor, path: Path, params: types.CompletionParams
) -> list[types.CompletionItem]:
    """Return all that may stand at the cursor. The editor filters by what has been typed."""
    source, offset = editor.source(path), editor.offset(path, params.position)
    cursor, index = _cursor_after(source.text[:offset]), Index(editor.names(path))
    quote = cursor.typed[:1] if cursor.typed[:1] in ("'", '"') else ""
    typed, role = cursor.typed.removeprefix(quote), role_of(cursor.path)
    if not quote and typed[:1] not in ("|", ">") and re.search(r"(?:^|\s)#.*\Z", typed):
        return []
    if role in ("condition", "formula", "notice", "never stored"):
        expression = typed.replace("''" if quote == "'" else '\\"', quote) if quote else typed
        if role == "notice":
            start, end = (value_spans(expression) or [(0, -1)])[-1]
            if end < len(expression):
                return []  # outside any `{{`
            expression = expression[start:]
        offers = list(_in_expression(index, cursor.path, expression))
        typed = re.split(r"\W", typed)[-1]
    elif "\n" in typed or "\r" in typed:
        return []
    elif role == "history key" and cursor.may_be_key and cursor.path[-1] == "same":
        offers = list(_members(index, str(cursor.path[1])))
    elif cursor.may_be_key and not (role in _LISTED and _is_after_dash(source.text, offset)):
        has_colon = re.compile(r"\w*[ \t]*:").match(source.text, offset)
        model = Shared if is_shared(path) else Playbook
        offers = list(_keys(model, cursor, "" if quote or has_colon else ": "))
    else:
        offers = list(_values(index, cursor.path, role, source.text[:offset]))
    replaced = editor.range(Place(source, offset - len(typed), offset))
    return [
        types.CompletionItem(
            offer.label,
            kind=offer.icon,
            documentation=types.MarkupContent(types.MarkupKind.Markdown, offer.about or ""),
            sort_text=f"{rank:05}",
            text_edit=types.TextEdit(replaced, offer.label + offer.suffix),
        )
        for rank, offer in enumerate(offers)
    ]


def _is_after_dash(text: str, offset: int) -> bool:
    """Tell the short form of a reference from a key of the long one."""
    return bool(re.search(r"""-[ \t]+["']?[\w@.]*\Z""", text[max(0, offset - 200) : offset]))


def _keys(model: type[Shared], cursor: _Cursor, suffix: str) -> Iterator[_Offer]:
    for name, field in fields_of(section_at(model, cursor.path)).items():
        yield _Offer(name, Icon.Property, field.description, suffix)


def _values(index: Index, path: KeyPath, role: Role | None, before: str) -> Iterator[_Offer]:
    document, catalog = index.analysis.document, index.analysis.catalog
    entries = catalog.entries if catalog else {}
    match role:
        case "label" if document:
            for label in document.value.labels:
                if label.label_id != BROKEN:
                    yield _offer(index, Symbol("label", label.label_id), Icon.EnumMember)
        case "reference" | "history source":
            for name, versions in entries.items():
                for version, entry in versions.items():
                    if entry.is_history == (role == "history source"):
                        about = describe(index, Symbol("query", name, version))
                        yield _Offer(f"{name}@{version}", Icon.Module, about)
            if role == "history source":
                yield _Offer("decisions", Icon.Keyword, "This playbook's own stored decisions.")
        case "catalog id":
            yield from (_Offer(name, Icon.Module) for name in entries)
        case "catalog version":
            versions = entries.get(_latest("catalog_id", before), {})
            yield from (_Offer(version, Icon.Value) for version in versions)
        case "input" | "history key":
            yield from _members(index, "input")
        case "query":
            yield from _queries(index)
        case "column":
            yield from _members(index, _latest("query", before))
        case None if field := field_at(path):
            yield from (_Offer(choice, Icon.Value) for choice in _choices(field.annotation))


def _in_expression(index: Index, path: KeyPath, typed: str) -> Iterator[_Offer]:
    code = _CLOSED_TEXT.sub(" ", typed)
    if "'" in code or '"' in code:
        return
    if member := re.search(r"\b(\w+)\.\w*\Z", code):
        yield from _members(index, member[1])
        return
    yield from _queries(index)
    is_a_condition = role_of(path) != "never stored"
    for name in index.scope.definitions if is_a_condition else ():
        if path[1:2] != (name,):
            yield _offer(index, Symbol("definition", name), Icon.Variable)
    if index.scope.inputs:
        yield _Offer("input", Icon.Module, "The values that each case supplies.")
    if not is_a_condition:
        return
    for name in VARIABLES if path == ("confidence_computation", "formula") else ["now"]:
        yield _offer(index, Symbol("variable", name), Icon.Constant)
    yield from (_offer(index, Symbol("function", name), Icon.Function) for name in FUNCTIONS)
    yield from (_Offer(word, Icon.Keyword) for word in sorted(WORDS))


def _queries(index: Index) -> Iterator[_Offer]:
    for query in index.scope.queries.values():
        yield _offer(index, index.rows_called(query.id), Icon.Module)


def _members(index: Index, owner: str) -> Iterator[_Offer]:
    if owner == "input":
        for name, field in index.scope.inputs.items():
            if not (field and field.fields):  # which reads like a query
                yield _offer(index, Symbol("input", name), Icon.Field)
    elif query := index.scope.queries.get(owner):
        for key, column in query.columns.items():
            yield _Offer(column.name, Icon.Field, describe(index, Symbol("column", key, owner)))


def _offer(index: Index, symbol: Symbol, icon: Icon) -> _Offer:
    return _Offer(symbol.name, icon, describe(index, symbol))


def _latest(key: str, text: str) -> str:
    """Return the value last given to a key."""
    values: list[str] = re.findall(rf"""\b{key}["']?\s*:\s*["']?(\w+)""", text)
    return values[-1] if values else ""


def _choices(annotation: Any) -> list[str]:
    if annotation is bool:
        return ["true", "false"]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _cursor_after(text: str) -> _Cursor:
    """Return the cursor at the end of `text`, which need not be valid YAML."""
    stack: list[tuple[int, str | int]] = []  # the column of each open key or dash
    value: int | None = None  # where the innermost one's value starts
    may_be_key = True
    for line in _LINE.finditer(text):
        indent, at, is_last = len(line[1]), line.start(2), line.end() == len(text)
        if (not is_last and line[2].strip()[:1] in ("", "#")) or line[2].rstrip() == "---":
            continue
        if value is not None and indent > _owner(stack, text[value]):
            may_be_key = False
            continue
        # A list may stand level with its key.
        reach = indent + bool(_DASH.match(text, at))
        while stack and (stack[-1][0] >= reach or stack[-1] == (indent, 0)):
            stack.pop()
        while dash := _DASH.match(text, at):
            stack.append((at - line.start(1), 0))
            at = dash.end()
        if key := _KEY.match(text, at):
            stack.append((at - line.start(1), key[2]))
            at = key.end()
        if anchor := _ANCHOR.match(text, at):
            at = anchor.end()
        may_be_key = key is None
        value = at if at < line.end() and (is_last or text[at] != "#") else None
    path, typed = tuple(step for _, step in stack), "" if value is None else text[value:]
    return _in_flow(path, typed) if typed[:1] in ("[", "{") else _Cursor(path, typed, may_be_key)


def _owner(stack: list[tuple[int, str | int]], first: str) -> int:
    """Return the column that a line must pass to continue a value."""
    if stack:
        return stack[-1][0]
    return -1 if first == "{" else 2**31  # all of a JSON file, or else a stray word


def _in_flow(path: KeyPath, text: str) -> _Cursor:
    steps: list[str | int | None] = []  # None is a mapping that waits for a key
    scalar = None
    for token in _FLOW.finditer(text):
        mark = token[0]
        if mark in ("[", "{"):
            steps.append(0 if mark == "[" else None)
        elif mark in ("]", "}"):
            del steps[-1:]
        elif steps and steps[-1] != 0 and mark in (",", ":"):
            steps[-1] = scalar[0].strip(" \"'") if scalar and mark == ":" else None
        scalar = None if mark in ("[", "]", "{", "}", ",", ":") else token
    typed = scalar[0] if scalar and scalar.end() == len(text) else ""
    inner = tuple(step for step in steps if step is not None)
    return _Cursor(path + inner, typed, steps[-1:] == [None])
