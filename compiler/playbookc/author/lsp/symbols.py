"""Finds each name in a playbook, and what it refers to."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic.fields import FieldInfo

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_compiler.catalog.headers import Entry
from playbook_compiler.checker.definitions import KEYWORDS, SECTIONS
from playbook_compiler.checker.functions import FUNCTIONS
from playbook_compiler.checker.notices import value_spans
from playbook_compiler.checker.scope import Scope
from playbook_compiler.documents.tree import Mapping, Node, Scalar, Sequence
from playbook_compiler.documents.validation import KeyPath, fields_of, section_at
from playbook_compiler.pipeline import Analysis
from playbook_compiler.playbook import Playbook
from playbook_compiler.source import Place
from playbook_runtime.expressions.tree import FORMULA_VARIABLES

Kind = Literal[
    "label", "definition", "input", "query", "history", "column", "function", "variable",
    "unknown", "keyword", "string", "number", "operator",
]  # fmt: skip
CLAUSE_WORDS = ("then", "no", "per", "within")
WORDS = KEYWORDS | {"true", "false", "null", *CLAUSE_WORDS}

# Lexemes and not syntax trees, so that a half-typed condition still has its names.
_LEXEME = re.compile(
    r"""(?P<string>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)
    |(?P<number>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+|[smhd])?(?![\w.]))
    |(?P<owner>\w+)\.(?P<member>\w*)
    |(?P<word>\w+)(?=(?P<call>\s*\()?)
    |(?P<operator>[=!<>]=?|&&|\|\||[-+*/])""",
    re.VERBOSE | re.DOTALL,
)
Role = Literal[
    "condition", "formula", "label", "new label", "input", "new input",
    "reference", "catalog id", "catalog version", "query", "column",
    "notice", "new field", "history source", "history key", "never stored",
]  # fmt: skip
_REFERENCE_LISTS = ("baseline_catalog_refs", "allowed_catalog_refs", "query_refs")


class Symbol(NamedTuple):
    """What a name means. `within` is the owner of a column, or the version of a query.

    A list of objects is an input, and its fields are columns.
    """

    kind: Kind
    name: str
    within: str = ""


class Mention(NamedTuple):
    """One appearance of a symbol."""

    symbol: Symbol
    place: Place
    scalar: Scalar
    declares: bool = False


class Index:
    """The mentions in one analysis of a playbook, seen from it or from a file that it imports."""

    def __init__(self, analysis: Analysis, imported: Path | None = None) -> None:
        self.analysis = analysis
        self.scope = analysis.scope or Scope(analysis.report)
        self._roots = [analysis.document.root, *self.scope.imported] if analysis.document else []
        own = (
            r for r in self._roots if not imported or r.source.path.resolve() == imported.resolve()
        )
        self.root = next(own, None)

    @cached_property
    def mentions(self) -> list[Mention]:
        """Every mention in this file, in order. An alias shares those of its anchor."""
        return [] if self.root is None else self._mentions_in(self.root)

    @cached_property
    def _everywhere(self) -> list[Mention]:
        others = [root for root in self._roots if root is not self.root]
        return self.mentions + [mention for root in others for mention in self._mentions_in(root)]

    def _mentions_in(self, root: Node) -> list[Mention]:
        notes = [d.place for d in self.analysis.diagnostics if d.code == "prose-condition"]
        prose = [place.start for place in notes if place.source is root.source]
        found: list[Mention] = []
        for path, node in walk(root):
            if len(path) == 1 and path[0] in SECTIONS and isinstance(node, Mapping):
                keys = node.keys.values()
                found += [whole(Symbol("definition", key.text), key, True) for key in keys]
            elif path == ("history",) and isinstance(node, Mapping):
                found += [whole(Symbol("history", x.text), x, True) for x in node.keys.values()]
            elif role_of(path) == "history key" and isinstance(node, Mapping):
                keys = node.keys.values()
                found += [whole(Symbol("column", x.text.lower(), str(path[1])), x) for x in keys]
            elif isinstance(node, Scalar) and not any(node.start <= at < node.end for at in prose):
                found += self.in_scalar(root, path, node)
        once = {m.place.start: m for m in sorted(found, key=lambda m: m.declares)}
        return [once[start] for start in sorted(once)]

    def at(self, offset: int) -> Mention | None:
        """Return the name that the cursor is in, or just after."""
        touched = [m for m in self.mentions if m.place.start <= offset <= m.place.end]
        return next((m for m in reversed(touched) if m.symbol.kind != "operator"), None)

    def of(self, symbol: Symbol) -> list[Mention]:
        """Return every mention of a symbol, in the playbook and in what it imports."""
        return [mention for mention in self._everywhere if mention.symbol == symbol]

    def entry(self, query: Symbol) -> Entry | None:
        """Return a query's entry in the catalog."""
        catalog = self.analysis.catalog
        return catalog.entries.get(query.name, {}).get(query.within) if catalog else None

    def column(self, column: Symbol) -> ColumnInfo | None:
        """Return what is known of a column."""
        query = self.scope.queries.get(column.within)
        return query.columns.get(column.name) if query else None

    def declaration(self, symbol: Symbol) -> Place | None:
        """Return where a symbol is declared, which may be in an SQL file."""
        if symbol.kind == "query":
            return entry.place if (entry := self.entry(symbol)) else None
        if symbol.kind == "column":
            owner = self.scope.queries.get(symbol.within)
            is_stored_input = owner and owner.origin == "decisions" and self.column(symbol)
            for name in self.scope.inputs if is_stored_input else ():
                if name.lower() == symbol.name:
                    return self.declaration(Symbol("input", name))
            return column.place if (column := self.column(symbol)) else None
        return next((mention.place for mention in self.of(symbol) if mention.declares), None)

    def in_scalar(self, root: Node, path: KeyPath, scalar: Scalar) -> Iterator[Mention]:
        """Yield the mentions in the scalar at a path."""
        role, text = role_of(path), scalar.text.strip()
        if role is None or not text:
            return

        def sibling(key: str) -> str:
            node = root.at(*path[:-1]).child(key)
            return node.text if isinstance(node, Scalar) else ""

        match role:
            case "condition" | "formula" | "never stored" | "notice":
                parts = value_spans(scalar.text) if role == "notice" else [(0, len(scalar.text))]
                for start, end in parts:
                    # Spaces keep each position as it is in the scalar.
                    for symbol, span in self._in_expression(scalar.text[start:end].rjust(end)):
                        yield Mention(symbol, scalar.place_of(*span), scalar)
            case "new field":
                if isinstance(owner := root.at(*path[:2]).child("field_name"), Scalar):
                    yield whole(Symbol("column", text.lower(), owner.text), scalar, True)
            case "history key":
                name = text.removeprefix("input.")
                place = scalar.place_of(len(text) - len(name), len(text))
                yield Mention(Symbol("input", name), place, scalar)
            case "history source" if text == "decisions":
                yield whole(Symbol("keyword", text), scalar)
            case "label" | "new label":
                yield whole(Symbol("label", text), scalar, role == "new label")
            case "input" | "new input":
                yield whole(Symbol("input", text), scalar, role == "new input")
            case "reference" | "history source":
                name, _, version = text.partition("@")
                yield whole(Symbol("query", name, version), scalar)
            case "catalog id":
                yield whole(Symbol("query", text, sibling("version")), scalar)
            case "query":
                yield whole(self.rows_called(text), scalar)
            case "column":
                yield whole(Symbol("column", text.lower(), sibling("query")), scalar)

    def _in_expression(self, text: str) -> Iterator[tuple[Symbol, tuple[int, int]]]:
        for lexeme in _LEXEME.finditer(text):
            if owner := lexeme["owner"]:
                member, is_input = lexeme["member"], owner == "input"
                first = Symbol("keyword", owner) if is_input else self.rows_called(owner)
                yield first, lexeme.span("owner")
                if member and is_input:
                    yield Symbol("input", member), lexeme.span("member")
                elif member:
                    yield Symbol("column", member.lower(), owner), lexeme.span("member")
            elif word := lexeme["word"]:
                # After a value, these are keywords even if something has their name.
                is_clause = word.lower() in CLAUSE_WORDS and _is_clause(lexeme)
                symbol = (
                    Symbol("keyword", word) if is_clause else self._word(word, bool(lexeme["call"]))
                )
                yield symbol, lexeme.span()
            else:
                kind: Kind = "string" if lexeme["string"] else "number"
                yield Symbol("operator" if lexeme["operator"] else kind, lexeme[0]), lexeme.span()

    def _word(self, word: str, called: bool) -> Symbol:
        if called and word.lower() in FUNCTIONS:
            return Symbol("function", word.lower())
        if word in self.scope.definitions:
            return Symbol("definition", word)
        if word in self.scope.queries and not called:
            return self.rows_called(word)
        if word.lower() == "now" or word in FORMULA_VARIABLES:
            return Symbol("variable", word.lower())
        return Symbol("keyword" if word.lower() in WORDS else "unknown", word)

    def rows_called(self, name: str) -> Symbol:
        """Return the query, history or list of objects that a condition means by a name."""
        listed = self.scope.queries.get(name)
        if listed and (listed.is_history or listed.origin == "event"):
            return Symbol("history" if listed.is_history else "input", name)
        return Symbol("query", name, listed.version if listed else "")


def _is_clause(word: re.Match[str]) -> bool:
    before, after = word.string[: word.start()].lower(), word.string[word.end() :].lower()
    previous = re.findall(r"\w+|\S", before[-200:])[-1:] or ["("]
    if word[0].lower() == "no":
        return previous == ["then"] and not re.match(r"\s*(\)|(then|per|within)\b)", after)
    is_value = re.match(r"""[\w)\]'"]""", previous[0]) and previous[0] not in KEYWORDS
    return bool(is_value) and previous[0] not in CLAUSE_WORDS


def whole(symbol: Symbol, scalar: Scalar, declares: bool = False) -> Mention:
    """Return the mention that is all of a scalar, less its quotes and anchor."""
    return Mention(symbol, scalar.place_of(0, len(scalar.text.rstrip())), scalar, declares)


def role_of(path: KeyPath) -> Role | None:
    """Return the role of the text at `path`, if it holds names."""
    match path:
        case (
            ("decision_logic", "hard_rules", _, "condition")
            | ("evidence_request_policy", "trigger_deep_dive_if" | "stop_investigation_if")
            | ("deep_dive_modules", _, _, _, "expression")
            | ("guarantees" | "tags", _, "when")
            | ("scores", _, _, "when")
        ):
            return "condition"
        case (
            ("definitions", _)
            | ("confidence_computation", "formula")
            | ("confidence_computation", "factors", _)
        ):
            return "formula"
        case (
            ("decision_logic", "hard_rules", _, "outcome")
            | ("decision_logic", "default_label")
            | ("guarantees", _, "label", *_)
            | ("output_contract", "schema", "properties", "verdict", "enum" | "const", *_)
        ):
            return "label"
        case ("decision_logic", "hard_rules", _, "rollout", "by"):
            return "input"
        case ("labels", _, "notice") | ("decision_logic", "hard_rules", _, "notice"):
            return "notice"
        case ("history", _, "of"):
            return "history source"
        case ("history", _, "same", *_):
            return "history key"
        case ("never_store", _):
            return "never stored"
        case ("input_context", _, "fields", _, "field_name"):
            return "new field"
        case ("labels", _, "label_id"):
            return "new label"
        case ("input_context", _, "field_name"):
            return "new input"
        case ("evidence_ontology", *_, "sources", _, key):
            return "query" if key == "query" else "column"
        case (*_, key, int()) if key in _REFERENCE_LISTS:
            return "reference"
        case (*_, key, int(), "catalog_id" | "version" as part) if key in _REFERENCE_LISTS:
            return "catalog id" if part == "catalog_id" else "catalog version"
    return None


def field_at(path: KeyPath) -> FieldInfo | None:
    """Return the field of the playbook format that a path ends in."""
    return fields_of(section_at(Playbook, path[:-1])).get(str(path[-1])) if path else None


def walk(node: Node, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Node]]:
    """Yield a node and all below it, each with its path."""
    yield path, node
    if isinstance(node, Mapping):
        for key, value in node.values.items():
            yield from walk(value, (*path, key))
    elif isinstance(node, Sequence):
        for index, item in enumerate(node.items):
            yield from walk(item, (*path, index))
